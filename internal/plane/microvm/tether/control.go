package tether

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/microvm/protocol"
)

// refusal is the guest's reason for failing a call.
type refusal string

func (r refusal) Error() string { return string(r) }

var errFrozen = errors.New("the guest is frozen")

var kinds = map[protocol.Kind]plane.EventKind{
	protocol.Held: plane.Held, protocol.Started: plane.Started, protocol.Exited: plane.Exited,
	protocol.Dropped: plane.Dropped, protocol.Reaped: plane.Reaped, protocol.Inherited: plane.Inherited,
}

// control makes calls on the control port, and passes on the events that come from it.
type control struct {
	life   context.Context
	port   io.ReadWriter
	epoch  string
	began  time.Time
	events func([]plane.ProcessEvent)
	queue  chan []byte

	mu      sync.Mutex
	last    uint64 // random at first, since the guest may still answer an earlier host
	waiting map[uint64]chan protocol.Report
	frozen  chan struct{} // closed while the guest is
	usage   protocol.Usage
	// The latest gates that the guest has told of since it was last frozen, and those before.
	told, behind gates
}

// gates are where a start and an exit wait. Zero is none.
type gates struct{ start, exit uint64 }

func newControl(life context.Context, port io.ReadWriter, epoch string, events func([]plane.ProcessEvent)) *control {
	c := &control{
		life: life, port: port, epoch: epoch, began: time.Now(), events: events, queue: make(chan []byte, 1024),
		last: rand.Uint64() >> 1, waiting: map[uint64]chan protocol.Report{}, frozen: make(chan struct{}),
	}
	c.queue <- []byte("\n")
	return c
}

func (c *control) write() error {
	for {
		select {
		case line := <-c.queue:
			if _, err := c.port.Write(line); err != nil {
				return err
			}
		case <-c.life.Done():
			return nil
		}
	}
}

func (c *control) read() error {
	begun := false
	return protocol.ReadLines(c.port, func(r protocol.Report) {
		if begun = begun || r.Epoch == c.epoch; !begun {
			return
		}
		c.tell(r.Events[:min(len(r.Events), protocol.MaxEvents)])
		c.mu.Lock()
		defer c.mu.Unlock()
		if answer := c.waiting[r.ID]; answer != nil {
			delete(c.waiting, r.ID)
			if r.Usage != nil {
				c.usage = *r.Usage
			}
			answer <- r
		}
	})
}

func (c *control) tell(reported []protocol.Event) {
	var events []plane.ProcessEvent
	for _, e := range reported {
		if kinds[e.Kind] == 0 {
			continue
		}
		c.mu.Lock()
		switch e.Kind {
		case protocol.Held:
			c.told.start = e.Gate
		case protocol.Reaped:
			c.told.exit = e.Gate
		}
		c.mu.Unlock()
		if e.At.Before(c.began) { // the guest's root can set its clock, and the node refuses only the future
			e.At = time.Now()
		}
		events = append(events, plane.ProcessEvent{
			Kind: kinds[e.Kind], At: e.At, PID: e.PID, Parent: e.Parent, Argv: plane.CutArgv(e.Argv, plane.MaxArgv),
			ExitCode: e.ExitCode, CPU: max(e.CPU, 0), PeakMemory: max(e.PeakMemory, 0),
		})
	}
	if len(events) > 0 && c.events != nil {
		c.events(events)
	}
}

// post sends a call without waiting. One with no ID gets no answer.
func (c *control) post(call protocol.Call) error {
	select {
	case c.queue <- protocol.Line(call):
		return context.Cause(c.life)
	default:
		return errors.New("the guest has stopped taking calls")
	}
}

// call waits for the answer, or until the guest is frozen.
func (c *control) call(ctx context.Context, call protocol.Call) (r protocol.Report, err error) {
	answer := make(chan protocol.Report, 1)
	c.mu.Lock()
	c.last++
	call.ID, c.waiting[c.last] = c.last, answer
	frozen := c.frozen
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, call.ID)
	}()
	if err := c.post(call); err != nil {
		return r, err
	}
	select {
	case r = <-answer:
		if r.Error != "" {
			err = refusal(plane.CutText(r.Error, 500))
		}
	case <-frozen:
		err = errFrozen
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-c.life.Done():
		err = context.Cause(c.life)
	}
	return r, err
}

// ask is call for a question, which is not worth sending to a frozen guest.
func (c *control) ask(ctx context.Context, call protocol.Call) (protocol.Report, error) {
	c.mu.Lock()
	frozen := c.frozen
	c.mu.Unlock()
	select {
	case <-frozen:
		return protocol.Report{}, errFrozen
	default:
		return c.call(ctx, call)
	}
}

func (c *control) freeze() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.frozen)
	c.told, c.behind = gates{}, c.told
}

// thaw lets those go on who waited for the freeze: an exit in any case, and a start if
// it was captured. If the call is lost they do so after plane.MaxHold.
func (c *control) thaw(captured bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen = make(chan struct{}); !captured {
		c.told.start, c.behind.start = cmp.Or(c.told.start, c.behind.start), 0
	}
	for _, gate := range []uint64{c.behind.start, c.behind.exit} {
		if gate != 0 {
			_ = c.post(protocol.Call{Release: gate})
		}
	}
}

func (c *control) lastUsage() protocol.Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usage
}

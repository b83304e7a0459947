package modelproxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/numinous-sandbox/numinous/internal/gateway/outage"
	"github.com/numinous-sandbox/numinous/internal/wake"
)

const (
	// quickRetry is the first pause between attempts that are made while the sandbox runs.
	quickRetry = 200 * time.Millisecond
	// unreachableAttempts are made before the client is told.
	unreachableAttempts = 3
	// unclaimedFor is how long an answer waits for its guest to repeat the call.
	unclaimedFor = 5 * time.Minute
)

// flight makes a call until it has an answer for the guest.
type flight struct {
	call    *Call
	started time.Time
	ctx     context.Context
	cancel  context.CancelFunc

	watched atomic.Bool   // by a session
	poke    chan struct{} // cuts a wait short
	waits   bool          // it has had its sandbox suspended, and has a place at its gate

	done   chan struct{}
	answer *answer // nil if it was given up
}

func (s *Sandbox) newFlight(c *Call) *flight {
	f := &flight{call: c, started: time.Now(), poke: make(chan struct{}, 1), done: make(chan struct{})}
	f.ctx, f.cancel = context.WithCancel(s.ctx)
	return f
}

// ask returns the answer to a call, or nil if the session ends first. The first
// attempt, unless nil, stands for the usual one.
func (s *session) ask(c *Call, first func(context.Context) *answer) *answer {
	for s.conn.Settle(); s.Sandbox.ctx.Err() == nil && s.ctx.Err() == nil; {
		f := s.claim(c)
		if f == nil {
			f = s.newFlight(c)
			f.watched.Store(true)
			s.launch(f, first)
		}
		select {
		case <-f.done:
			if f.cancel(); f.answer != nil {
				return f.answer
			}
			first = nil
		case <-s.ctx.Done():
			if s.lost() {
				s.orphan(f)
			} else {
				f.abandon()
			}
			return nil
		}
	}
	<-s.ctx.Done() // if the server is stopping, the next will be asked
	return nil
}

// Rejoin takes up the calls for which an earlier server suspended the sandbox.
func (s *Sandbox) Rejoin(calls []*Call) {
	s.waiting = len(calls)
	if len(calls) == 0 { // it will repeat its call if it runs
		s.background(func() { s.control.Release(s.org, s.id) })
	}
	for _, c := range calls {
		f := s.newFlight(c)
		f.waits = true
		s.orphan(f)
		s.launch(f, nil)
	}
}

func (s *Sandbox) launch(f *flight, first func(context.Context) *answer) {
	launched := s.background(func() {
		var turn *place
		if f.waits {
			turn = s.gates.join(s.gateKey(f.call))
		}
		f.answer, turn = s.fly(f, first, turn)
		close(f.done)
		if f.waits {
			turn.leave(f.answer != nil)
			s.land(f)
		}
	})
	if !launched {
		close(f.done)
	}
}

func (s *Sandbox) gateKey(c *Call) string {
	return strings.Join(append(c.credentials(), s.org, c.Origin.String()), " ")
}

// fly makes attempts until one is not an outage. It returns no answer if nobody wants one.
func (s *Sandbox) fly(f *flight, first func(context.Context) *answer, turn *place) (*answer, *place) {
	var reset time.Time
	for failures := 1; ; failures++ {
		if turn != nil {
			turn.wait(f.ctx, reset, f.poke)
			if !f.watched.Load() && !s.control.Holds(s.org, s.id, f.call.Origin) {
				return nil, turn
			}
		}
		a := s.attempt(f, first)
		rule := s.settings.rules.Match(a.failure)
		again := rule != nil || a.unreachable && (f.waits || failures < unreachableAttempts)
		if !again && f.ctx.Err() == nil {
			return a, turn
		}
		a.close()
		if first, reset = nil, (time.Time{}); f.ctx.Err() != nil {
			return nil, turn
		}
		if !f.waits && (rule == nil || failures < rule.After) {
			select {
			case <-time.After(quickRetry << (failures - 1)):
			case <-f.ctx.Done():
			}
			continue
		}
		if rule != nil {
			reset = a.failure.Reset(time.Now())
			s.suspend(f, rule, a.failure)
		}
		if turn == nil {
			turn = s.gates.join(s.gateKey(f.call))
		}
	}
}

func (s *Sandbox) attempt(f *flight, first func(context.Context) *answer) *answer {
	defer s.control.Await(s.org, s.id)()
	if first != nil {
		if a := first(f.ctx); a != nil {
			return a
		}
	}
	if f.call.Socket {
		return s.openSocket(f.ctx, f.call)
	}
	a := s.send(f.ctx, f.call, bytes.NewReader(f.call.Body), int64(len(f.call.Body)))
	a.judge(f.ctx)
	return a
}

// suspend has the sandbox wait for a flight, unless it does already.
func (s *Sandbox) suspend(f *flight, rule *outage.Rule, failure *outage.Failure) {
	s.holding.Lock()
	defer s.holding.Unlock()
	if !f.waits {
		f.waits, f.call.ID = true, rand.Text()
		s.waiting++
		s.record(f.call, nil, nil, f.started)
	} else if !f.watched.Load() {
		return
	}
	message := []byte(failure.Message)
	for _, credential := range f.call.credentials() {
		message = secret(credential).blank(message)
	}
	s.control.Hold(s.org, s.id, f.call, fmt.Sprintf("%s refused a call (%s): %.200q", f.call.Origin.Host(), rule.Name, message))
}

// land ends a flight's wait, and with the last of them the sandbox's.
func (s *Sandbox) land(f *flight) {
	s.holding.Lock()
	defer s.holding.Unlock()
	if s.waiting--; s.waiting == 0 && s.ctx.Err() == nil {
		s.control.Release(s.org, s.id)
	}
	if s.Proxy.ctx.Err() == nil {
		s.control.Forget(f.call)
	}
}

func (f *flight) abandon() {
	f.cancel()
	go func() {
		if <-f.done; f.answer != nil {
			f.answer.close()
		}
	}()
}

// orphan keeps a flight whose session has ended with its machine.
func (s *Sandbox) orphan(f *flight) {
	f.watched.Store(false)
	kept := s.newTab()
	if !kept.afford(len(f.call.Body) + maxHeld) {
		f.abandon()
		return
	}
	claimed := make(chan struct{})
	s.orphans.Store(f, claimed)
	go func() {
		defer kept.settle()
		select {
		case <-claimed:
			return
		case <-f.done:
		}
		if f.answer != nil {
			select {
			case <-claimed:
			case <-time.After(unclaimedFor):
			case <-s.ctx.Done():
			}
		}
		if s.orphans.CompareAndDelete(f, claimed) {
			f.abandon()
		}
	}()
}

func (s *Sandbox) hasOrphans() bool {
	for range s.orphans.Range {
		return true
	}
	return false
}

// claim returns the orphan that is making a call, if there is one. If that still waits, then
// a user has resumed the sandbox, and it tries again at once.
func (s *Sandbox) claim(c *Call) *flight {
	for key, claimed := range s.orphans.Range {
		if f := key.(*flight); f.call.same(c) && s.orphans.CompareAndDelete(f, claimed) {
			close(claimed.(chan struct{}))
			f.watched.Store(true)
			wake.Up(f.poke)
			return f
		}
	}
	return nil
}

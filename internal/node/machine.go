package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// startTimeout bounds a start, since a guest can leave a checkpoint that hangs.
const startTimeout = 2 * time.Minute

// machine is a machine whose agent has answered.
type machine struct {
	plane.Machine
	agent  *guest.Client
	events relay
	// ctx ends, with the reason, when the machine is taken out of use.
	ctx    context.Context
	retire context.CancelCauseFunc

	device  plane.Device              // nil without cards
	gpuBusy time.Duration             // at the last reading
	evicted atomic.Pointer[api.Error] // why it was ended for the sake of its card

	// These are unset while the machine is in the pool.
	link    *gateway.Attachment
	onOOM   atomic.Pointer[func(process string)]
	claimed chan struct{} // closed once its keeper has tried to claim it
}

// maxEarlyEvents bounds what a relay keeps for its listener.
const maxEarlyEvents = 1024

// relay passes on a machine's process events, also those from before it had a
// sandbox: a restored guest runs at once.
type relay struct {
	mu    sync.Mutex
	early []plane.ProcessEvent
	to    func([]plane.ProcessEvent)
}

func (r *relay) pass(events []plane.ProcessEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to != nil {
		r.to(events)
	} else if len(r.early) < maxEarlyEvents {
		r.early = append(r.early, events...)
	}
}

func (r *relay) listen(to func([]plane.ProcessEvent)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to = to; len(r.early) > 0 {
		to(r.early)
	}
	r.early = nil
}

// launcher starts machines, a few at a time.
type launcher struct {
	plane   plane.Plane
	microVM plane.Plane
	history *history.Store
	slots   chan struct{}
}

// launch returns a running machine, in which the commands in keep can be attached to.
func (l *launcher) launch(ctx context.Context, from *history.Manifest, shape plane.Shape, keep []string) (*machine, error) {
	return l.launchOn(ctx, from, shape, nil, keep)
}

// launchOn is launch for a machine that may have cards.
func (l *launcher) launchOn(ctx context.Context, from *history.Manifest, shape plane.Shape, gpu *plane.GPU, keep []string) (*machine, error) {
	defer l.history.Hold(from)()
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := checkFree(footprint(from)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	m := new(machine)
	p, err := l.planeOf(from)
	if err != nil {
		return nil, explain(err)
	}
	m.Machine, err = p.Start(ctx, plane.Spec{Shape: shape, From: from, GPU: gpu, OnProcesses: m.events.pass, OnOOM: func(process string) {
		if report := m.onOOM.Load(); report != nil {
			(*report)(process)
		}
	}})
	if err != nil {
		return nil, explain(err)
	}
	if gpu != nil {
		m.device = m.Machine.(plane.Device)
	}
	m.ctx, m.retire = context.WithCancelCause(context.Background())
	m.agent = guest.NewClient(m.dial)
	if err := m.agent.Hello(ctx, keep...); err != nil {
		if m.Err() != nil {
			err = m.Err()
		}
		m.discard()
		return nil, explain(err)
	}
	return m, nil
}

// shelve readies a machine for its first command, and pauses it.
func (m *machine) shelve(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := m.agent.Rehearse(ctx); err != nil {
		return err
	}
	return m.Pause(ctx)
}

// footprint estimates the memory that a machine holds once started, should it change all that it shares.
func footprint(from *history.Manifest) int64 {
	const kernel = 16 << 20
	return kernel + from.Resident
}

// dial opens a stream that closes when the machine is taken out of use, which a
// paused one may be long before it is destroyed.
func (m *machine) dial(ctx context.Context) (net.Conn, error) {
	conn, err := m.Dial(ctx)
	if err != nil {
		return nil, err
	}
	return &stream{Conn: conn, unwatch: context.AfterFunc(m.ctx, func() { conn.Close() })}, nil
}

type stream struct {
	net.Conn
	unwatch func() bool
}

func (s *stream) Close() error {
	s.unwatch()
	return s.Conn.Close()
}

// awaitClaim holds back work that a crash of the server would otherwise lose.
func (m *machine) awaitClaim(ctx context.Context) {
	select {
	case <-m.claimed:
	case <-m.ctx.Done():
	case <-ctx.Done():
	}
}

// unclaimTimeout is how long a machine may take to hear that it is not to be salvaged.
const unclaimTimeout = time.Second

// unclaim keeps the next server from taking the machine for its sandbox's.
func (m *machine) unclaim() {
	defer time.AfterFunc(unclaimTimeout, m.kill).Stop()
	if m.Claim("") != nil {
		m.kill()
	}
}

// kill stops a machine that does not answer. Whoever has it still destroys it.
func (m *machine) kill() { _, _ = m.tearDown() }

// teardownTimeout bounds the wait for the host to let go of a machine. It may never,
// if a process is stuck on a device.
const teardownTimeout = 20 * time.Second

// tearDown reports what is left after teardownTimeout, and goes on trying.
func (m *machine) tearDown() (plane.Residue, error) {
	ctx, cancel := context.WithTimeout(context.Background(), teardownTimeout)
	defer cancel()
	left, err := m.Destroy(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		time.AfterFunc(time.Second, m.kill)
	}
	return left, err
}

func (m *machine) alive() bool {
	select {
	case <-m.Done():
		return false
	default:
		return true
	}
}

// destroy ends the machine, and may be called again.
func (m *machine) destroy() (plane.Residue, error) {
	m.retire(nil)
	if m.link != nil {
		m.link.Close()
	}
	return m.tearDown()
}

// discard destroys a machine that nobody is waiting for, and reports whether it is gone.
func (m *machine) discard() bool {
	residue, err := m.destroy()
	gone := err == nil && residue.Empty()
	if !gone {
		slog.Error("a machine was not fully destroyed", "residue", residue, "error", err)
	}
	return gone
}

// explain types the errors of a plane, and of the data under it.
func explain(err error) error {
	var e *api.Error
	switch {
	case err == nil:
		return nil
	case errors.Is(err, plane.ErrOutOfMemory):
		return api.Errorf(api.UserOOM, "the sandbox ran out of memory; give it more, or fork its last snapshot").Wrap(err)
	case pack.NoSpace(err):
		return api.Errorf(api.ProviderCapacity, "the server's disk is full; lower your sandboxes' retention, or ask its operator to free space").Wrap(err)
	case errors.Is(err, plane.ErrMountPoint):
		return api.Errorf(api.Validation, "%.500v; choose another path", err).Wrap(err)
	case errors.Is(err, plane.ErrUnavailable):
		return api.Errorf(api.Unsupported, "%v", err).Wrap(err)
	case errors.Is(err, pack.ErrDamaged):
		e = api.Errorf(api.ProviderInfra, "the checkpoint's stored data is damaged; use another snapshot, template or image")
	case errors.Is(err, plane.ErrIncompatible):
		e = api.Errorf(api.ProviderInfra, "the checkpoint was taken by another runtime, or on another CPU or GPU; pack the template again")
	default:
		return api.AsError(err)
	}
	e.Retryable = false
	return e.Wrap(err)
}

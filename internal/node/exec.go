package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node/spool"
)

const (
	// maxExecs bounds the commands that run at once in one sandbox.
	maxExecs = 1024
	// killGrace is how long the agent has to end a command that has timed out or
	// is cancelled, before the node ends it unconfirmed.
	killGrace = 10 * time.Second
	// deathNotice is how long after its streams break a machine may be found dead.
	deathNotice = 2 * time.Second

	exitKilled = 128 + 9
)

// Result is how a command ended.
type Result struct {
	ExitCode int // -1 if it has none
	// Err says why the command was killed, was lost or could not start.
	Err *api.Error
	// By guest.Stream: how many bytes are kept, and whether more were written.
	Size [2]int64
	Cut  [2]bool

	guest.Usage
}

// RunningExec is what a node needs to know of a command that has started.
type RunningExec struct {
	ID      string
	Timeout time.Duration
	// These describe its step.
	Line    string
	Argv    []string
	Started time.Time

	to [2]io.Writer // by guest.Stream, in place of the spool
}

// Exec is a command in a sandbox. It runs whether or not anyone waits for it.
type Exec struct {
	RunningExec
	ctx     context.Context // ends, with an *api.Error, when the command is lost
	abort   context.CancelCauseFunc
	cancel  func()
	streams [2]*spool.Writer

	attached chan struct{} // closed once the agent is known to have it
	done     chan struct{}
	result   Result
}

// Exec starts a command in a running sandbox, and returns at once.
func (n *Node) Exec(sandbox, exec string, cmd guest.Command) (*Exec, error) {
	return n.ExecTo(sandbox, exec, cmd, nil, nil)
}

// ExecTo is Exec for output that must not be stored. The command waits for the
// writers, and cannot be followed into another machine.
func (n *Node) ExecTo(sandbox, exec string, cmd guest.Command, stdout, stderr io.Writer) (*Exec, error) {
	if err := cmd.Check(); err != nil {
		return nil, err
	}
	if err := checkIDs(exec); err != nil {
		return nil, err
	}
	s, err := n.find(sandbox)
	if err != nil {
		return nil, err
	}
	if err := s.checkExclusive(&cmd); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.machine == nil:
		return nil, errNotRunning
	case s.execs[exec] != nil:
		return nil, api.Errorf(api.WrongState, "command %s is running already", exec)
	case len(s.execs) >= maxExecs:
		return nil, api.Errorf(api.UserProcessLimit, "the sandbox is running %d commands; wait for some, or cancel them", maxExecs)
	}
	return n.follow(s, RunningExec{ID: exec, Timeout: cmd.Timeout, Line: cmd.Line, Argv: cmd.Argv, to: [2]io.Writer{stdout, stderr}}, &cmd), nil
}

// follow sees a command through to its end. It starts cmd first, unless that is
// nil. The caller holds s.mu.
func (n *Node) follow(s *sandbox, r RunningExec, cmd *guest.Command) *Exec {
	c := s.keeper.expect(r, cmd == nil)
	e := &Exec{RunningExec: c.RunningExec, attached: make(chan struct{}), done: make(chan struct{})}
	e.ctx, e.abort = context.WithCancelCause(context.Background())
	s.execs[e.ID] = e

	session := &guest.Session{ID: guestID(e.ID), Command: cmd, Replay: cmd == nil}
	session.Cancel, e.cancel = context.WithCancel(context.Background())
	endLull := n.lull.hold()
	for i := range e.streams {
		e.streams[i] = n.spool.Append(spoolKey(s.id, e.ID, guest.Stream(i)))
		session.Output[i] = noticed{paced{e.streams[i], n.lull, endLull}, s.keeper}
		if r.to[i] != nil {
			session.Output[i] = inOrder{r.to[i]}
		}
	}
	s.endLull()

	n.tasks.Go(func() {
		defer endLull()
		defer e.abort(nil)
		defer n.gpus.keepCard(e.ctx, s, session)()
		if session.Command != nil {
			s.keeper.admit(e.ctx, c)
		}
		ooms := s.ooms.Load()
		exit, err := e.attach(s, session, c)
		e.result = resultOf(exit, err, s.ooms.Load() > ooms)
		for i, w := range e.streams {
			e.result.Size[i], e.result.Cut[i] = w.Size()
		}
		s.keeper.ended(c, e.result)
		if e.result.Err != errClosed {
			n.observer.ExecEnded(s.id, e.ID, e.result)
		}
		// Only now, so that whoever sees the output end can learn the result.
		for _, w := range e.streams {
			w.Close()
		}
		s.mu.Lock()
		delete(s.execs, e.ID)
		s.mu.Unlock()
		close(e.done)
	})
	return e
}

var (
	errTimedOut  = api.Errorf(api.UserTimeout, "the command ran past its timeout and was killed; raise timeout_sec")
	errCancelled = api.Errorf(api.UserCancelled, "the command was cancelled")
)

func resultOf(exit guest.Exit, err error, sawOOM bool) Result {
	r := Result{ExitCode: int(exit.Code), Usage: exit.Usage}
	switch {
	case err != nil:
		r.ExitCode, r.Err = -1, api.AsError(err)
	case exit.TimedOut:
		r.Err = errTimedOut
	case exit.Cancelled:
		r.Err = errCancelled
	case exit.Code == exitKilled && sawOOM:
		r.Err = api.Errorf(api.UserOOM, "the command ran out of memory and was killed; give the sandbox more")
	}
	return r
}

// attach stays with the command through each machine that the sandbox resumes in.
func (e *Exec) attach(s *sandbox, session *guest.Session, c *command) (guest.Exit, error) {
	attached := sync.OnceFunc(func() { close(e.attached) })
	for left := e.Timeout + killGrace; e.ctx.Err() == nil; {
		m, resumed := s.current()
		if m == nil {
			select {
			case <-resumed:
			case <-e.ctx.Done():
			}
			continue
		}
		if m.awaitClaim(e.ctx); e.ctx.Err() != nil { // m may be from after a rewind
			break
		}
		began, backstop := time.Now(), time.AfterFunc(left, func() { e.abort(errTimedOut) })
		if e.Timeout == 0 {
			backstop.Stop()
		}
		session.OnAttached = func(pid int, written [2]int64) {
			for i, w := range e.streams {
				w.Truncate(written[i]) // the rest is from a machine that was lost
			}
			s.keeper.started(c, m, pid)
			attached()
		}
		exit, err := m.agent.Attach(e.ctx, session)
		backstop.Stop()
		left -= time.Since(began)
		if !errors.Is(err, guest.ErrDisconnected) || !m.retired() {
			return exit, err
		}
		// The next machine may be from an older checkpoint.
		if session.Replay = true; m.Err() != nil {
			session.Command = nil // it may have had effects, so it must not start again
		}
	}
	return guest.Exit{}, context.Cause(e.ctx)
}

// retired reports whether a stream broke because its machine went out of use.
func (m *machine) retired() bool {
	select {
	case <-m.ctx.Done():
	case <-m.Done():
		<-m.ctx.Done()
	case <-time.After(deathNotice):
		return false
	}
	return true
}

// Wait returns the command's result. It fails if the context ends, or if the
// node closes with the command suspended; the command is then unaffected.
func (e *Exec) Wait(ctx context.Context) (Result, error) {
	select {
	case <-e.done:
		if e.result.Err == errClosed {
			return Result{}, errClosed
		}
		return e.result, nil
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	}
}

// Cancel kills every process of a command, and waits for its end. A command
// that has ended is left as it is.
func (n *Node) Cancel(ctx context.Context, sandbox, exec string) error {
	s, err := n.find(sandbox)
	if errors.Is(err, errEnded) {
		return nil
	}
	s.mu.Lock()
	e, m := s.execs[exec], s.machine
	s.mu.Unlock()
	if e == nil {
		return nil
	} else if m == nil {
		return errNotRunning
	}
	e.cancel()
	select {
	case <-e.done:
		return nil
	case <-m.ctx.Done():
		return nil // if it was suspended, the command is killed as it resumes
	case <-time.After(killGrace):
		e.abort(errCancelled)
		<-e.done
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// execIDs names the commands and connections that a resumed agent is to keep.
func (s *sandbox) execIDs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []string
	for id := range s.execs {
		ids = append(ids, guestID(id))
	}
	for _, c := range s.conns {
		ids = append(ids, c.request.ID)
	}
	return ids
}

// syncOutput keeps a crash of the host from leaving output behind a checkpoint.
func (s *sandbox) syncOutput() {
	s.mu.Lock()
	execs := slices.Collect(maps.Values(s.execs))
	s.mu.Unlock()
	for _, e := range execs {
		if err := errors.Join(e.streams[guest.Stdout].Sync(), e.streams[guest.Stderr].Sync()); err != nil {
			slog.Warn("a command's output is not durable", "exec", e.ID, "error", err)
		}
	}
}

// abortExecs ends the commands, and resets the connections.
func (s *sandbox) abortExecs(why *api.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.execs {
		e.abort(why)
	}
	s.resetConns()
}

// Package steps finds the tool calls among a guest's processes, and the
// checkpoints on either side of each. It has no clock, and takes no lock.
//
// A tool call is one of these, unless a known build tool, test runner or package
// manager is among its ancestors:
//   - a shell with -c that a program started, as agents do;
//   - a command or a pipeline fed to a shell that reads its input;
//   - a child of a script or a program that starts them at a pace, as a loop does.
//
// Invariant: the events are the guest's own word, so what is kept of them is
// bounded, and so is the rate of calls.
package steps

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

const (
	// maxTracked bounds the processes whose exits are awaited, since some are lost.
	maxTracked = 4096
	// maxUnbound is how many children of the agent wait for Bind after their exit.
	maxUnbound = 64
	// maxStrangers bounds the processes that one tracker asks about.
	maxStrangers = 64
)

// process is a live process. One that is older than the tracker has no start time.
type process struct {
	record *Process // of its present program
	role   role
	call   *Call // the innermost that it belongs to
	staged bool  // it is a stage of that call
	inner  bool  // it is inside a tool call
	sealed bool  // it is a builder, or descends from one

	// As a parent.
	lastChild time.Time
	lastCall  *Call
	usesShell bool // so its other children are helpers
	limiter   limiter
}

// hold is the last start that was held.
type hold struct {
	pid    int
	at     time.Time
	before *Mark // the checkpoint that let it go
	call   *Call // once it has started
}

// Tracker follows the processes of one sandbox.
type Tracker struct {
	live    map[int]*process
	unbound []*process
	limiter limiter
	hold    hold

	strangers []int
	asked     int // of strangers

	first, previous, latest *Mark
	ended                   []*Call
}

// New returns the tracker of a machine that started from a checkpoint.
func New(from *Mark) *Tracker {
	return &Tracker{live: map[int]*process{}, first: from, latest: from}
}

// Latest returns the last checkpoint.
func (t *Tracker) Latest() *Mark { return t.latest }

// Bind returns the call of a command, whose first process may or may not have
// been reported yet.
func (t *Tracker) Bind(exec string, pid int) *Call {
	p := t.live[pid]
	if i := slices.IndexFunc(t.unbound, func(p *process) bool { return p.record.PID == pid }); p == nil && i >= 0 {
		p = t.unbound[i]
		t.unbound = slices.Delete(t.unbound, i, i+1)
	} else if p == nil && pid > plane.AgentPID {
		p = t.track(pid)
	}
	if p == nil || p.call != nil && p.call.Tool {
		return &Call{exec: exec}
	}
	if !p.staged {
		p.stage(new(Call), pid, "")
	}
	p.call.exec = exec
	return p.call
}

func (p *process) stage(c *Call, pid int, command string) {
	p.call, p.staged = c, true
	c.addStage(pid, command)
}

func (t *Tracker) track(pid int) *process {
	if len(t.live) >= maxTracked {
		for _, p := range t.newest()[:maxTracked/2] { // the oldest are the drivers
			delete(t.live, p.record.PID)
		}
	}
	p := &process{record: &Process{PID: pid}}
	t.live[pid] = p
	return p
}

func (t *Tracker) newest() []*process {
	return slices.SortedFunc(maps.Values(t.live), func(a, b *process) int { return b.record.Started.Compare(a.record.Started) })
}

// Running returns the command lines of up to n live processes, newest first.
func (t *Tracker) Running(n int) (lines []string) {
	for _, p := range t.newest() {
		if len(p.record.Argv) > 0 && len(lines) < n {
			lines = append(lines, Quote(p.record.Argv))
		}
	}
	return lines
}

// parent finds a process. An unknown one came with the checkpoint, and is taken
// to be part of the command that did too, if only one did.
func (t *Tracker) parent(pid int) *process {
	p := t.live[pid]
	if (p == nil || p.record.Started.IsZero()) && len(t.strangers) < maxStrangers && !slices.Contains(t.strangers, pid) {
		t.strangers = append(t.strangers, pid)
	}
	if p != nil {
		return p
	}
	var commands []*Call
	for _, p := range t.live {
		if p.staged && p.call.exec != "" && p.call.Started.IsZero() {
			commands = append(commands, p.call)
		}
	}
	if p = t.track(pid); len(commands) == 1 {
		p.call = commands[0]
	}
	return p
}

// Strangers returns, once each, the parents that are older than the tracker.
func (t *Tracker) Strangers() []int {
	pids := t.strangers[t.asked:]
	t.asked = len(t.strangers)
	return pids
}

// HasStrangers reports whether Strangers would return any.
func (t *Tracker) HasStrangers() bool { return t.asked < len(t.strangers) }

// Identify says what a stranger runs.
func (t *Tracker) Identify(pid int, argv []string) {
	if p := t.live[pid]; p != nil && p.record.Started.IsZero() {
		p.record.Argv = plane.CutArgv(argv, maxListedArgv)
		p.role, _ = classify(argv)
		p.sealed = p.sealed || p.role == builder
	}
}

// Inherited takes the event of a process that came with the checkpoint. If it is
// plainly a tool call, what is left of it becomes one.
func (t *Tracker) Inherited(e plane.ProcessEvent) {
	if p := t.live[e.PID]; p != nil && !p.record.Started.IsZero() {
		return
	}
	p := t.parent(e.PID)
	if t.Identify(e.PID, e.Argv); e.Parent == plane.AgentPID || p.staged {
		return
	}
	parent := t.parent(e.Parent)
	kind, text := classify(e.Argv)
	p.record.Parent, p.call = e.Parent, cmp.Or(parent.call, p.call)
	p.sealed, p.inner = p.sealed || parent.sealed, parent.inner
	called := kind == line && parent.role == other || kind != session && parent.role == session
	if !called || parent.sealed || parent.inner || !t.admits(parent, e.At) {
		return
	}
	t.limiter.count(machineRate, e.At)
	c := &Call{Tool: true, Started: e.At, Before: t.first, outer: p.call}
	if c.outer != nil {
		c.depth = c.outer.depth + 1
	}
	p.record.Started, p.inner = e.At, true
	p.stage(c, e.PID, cmp.Or(text, Quote(e.Argv)))
	c.list(p.record)
}

// Held takes the event of a start that is being held. It returns the command if
// that begins a tool call, and no checkpoint has let the same process go already.
func (t *Tracker) Held(e plane.ProcessEvent) (command string) {
	if e.Parent == plane.AgentPID || t.live[e.PID] != nil || t.hold.pid == e.PID && t.hold.before != nil {
		return ""
	}
	kind, text := classify(e.Argv)
	parent := t.parent(e.Parent)
	if v := parent.judge(kind, e.At); v != tool && v != loose || !t.admits(parent, e.At) {
		return ""
	}
	t.hold = hold{pid: e.PID, at: e.At}
	return cmp.Or(text, Quote(e.Argv))
}

func (t *Tracker) admits(parent *process, at time.Time) bool {
	return parent.limiter.passes(driverRate, at) && t.limiter.passes(machineRate, at)
}

// Started takes the event of a program's start. It returns an earlier tool call
// that has ended, if this one shows it to be one.
func (t *Tracker) Started(e plane.ProcessEvent) (ended *Call) {
	kind, text := classify(e.Argv)
	p := t.live[e.PID]
	switch {
	case p != nil:
		p.record.Ended = e.At
	case e.Parent == plane.AgentPID:
		p = t.track(e.PID)
		p.stage(new(Call), e.PID, "")
	default:
		parent := t.parent(e.Parent)
		p = t.track(e.PID)
		ended = t.place(p, parent, e, kind, text)
	}
	if p.staged && p.call.Started.IsZero() {
		p.call.Started = e.At
	}
	p.record = &Process{PID: e.PID, Parent: e.Parent, Argv: plane.CutArgv(e.Argv, maxListedArgv), Started: e.At}
	p.role, p.sealed = kind, p.sealed || kind == builder
	p.call.list(p.record)
	return ended
}

// place puts a new process in a call, which may be a new one.
func (t *Tracker) place(p, parent *process, e plane.ProcessEvent, kind role, text string) (ended *Call) {
	v := parent.judge(kind, e.At)
	if v == tool || v == loose {
		if t.admits(parent, e.At) {
			t.limiter.count(machineRate, e.At)
		} else {
			v = plain
			p.sealed = true
		}
		parent.limiter.count(driverRate, e.At)
	}
	if kind != sleeper {
		parent.lastChild = e.At
	}
	p.call, p.sealed = parent.call, p.sealed || parent.sealed
	p.inner = parent.inner || v == tool || parent.role == session
	if v == plain {
		return nil
	}
	if text == "" {
		text = Quote(e.Argv)
	}
	last := parent.lastCall
	if v == piped {
		p.stage(last, e.PID, text)
		return nil
	}

	parent.usesShell = parent.usesShell || kind == line && parent.role == other
	if last != nil && last.tentative && !parent.usesShell {
		if last.tentative = false; last.running == 0 {
			ended = t.End(last)
		}
	}
	c := &Call{Tool: true, Before: t.latest, outer: parent.call, tentative: v == tentative}
	if c.outer != nil {
		c.depth = c.outer.depth + 1
	}
	if t.latest.Ended.After(e.At) {
		c.Before = t.previous
	}
	if h := &t.hold; h.pid == e.PID && e.At.Sub(h.at) < plane.MaxHold {
		h.call, c.Before = c, cmp.Or(h.before, c.Before)
	} else if h.pid == e.PID {
		*h = hold{} // it did not wait for the checkpoint
	}
	p.stage(c, e.PID, text)
	parent.lastCall = c
	return ended
}

// Exited takes the event of a process's exit, and returns the tool call that
// has ended with it, if any.
func (t *Tracker) Exited(e plane.ProcessEvent) (ended *Call) {
	p := t.live[e.PID]
	if p == nil {
		return nil
	}
	delete(t.live, e.PID)
	r := p.record
	r.Ended, r.ExitCode, r.CPU, r.PeakMemory = e.At, e.ExitCode, e.CPU, e.PeakMemory
	switch c := p.call; {
	case !p.staged || !c.endStage(r):
	case c.Tool && !c.tentative:
		return t.End(c)
	case !c.Tool && c.exec == "":
		t.unbound = append(t.unbound[max(0, len(t.unbound)-maxUnbound+1):], p)
	}
	return nil
}

// End has a call wait for its checkpoint. The caller does that for a command's.
func (t *Tracker) End(c *Call) *Call {
	t.ended = append(t.ended, c)
	return c
}

// Checkpointed takes a new checkpoint, after the events that came before it.
func (t *Tracker) Checkpointed(m *Mark) {
	t.previous, t.latest = t.latest, m
	h := &t.hold
	if h.pid == 0 || h.before != nil || h.at.After(m.Ended) || h.call != nil && h.call.Started.Before(m.Begun) {
		return
	}
	if h.before = m; h.call != nil {
		h.call.Before = m
	}
}

// Take returns, in order, the calls that have ended and have their checkpoint.
// With all, it returns those that lack one too.
func (t *Tracker) Take(all bool) (calls []*Call) {
	for ; len(t.ended) > 0; t.ended = t.ended[1:] {
		c := t.ended[0]
		for _, m := range []*Mark{t.latest, t.previous} {
			if m != nil && !m.Begun.Before(c.Ended) {
				c.After = m
			}
		}
		if c.After == nil && !all {
			break
		}
		calls, t.ended[0] = append(calls, c), nil
	}
	return calls
}

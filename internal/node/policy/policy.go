// Package policy decides when one machine is checkpointed unasked. It has no
// clock and does nothing itself: it is told what happened, and asked what is due.
//
// Invariants: a machine in which nothing changes is never due. A command's
// checkpoint is due at once, unless it left no trace and came in a burst. Every
// other kind is rationed by what it costs.
package policy

import (
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// Policy says how much is checkpointed. Any other value is Manual.
type Policy string

// The policies. Each does all that the one before does.
const (
	Manual     Policy = "manual"
	PerExec    Policy = "per_exec"   // after each command
	PerTool    Policy = "per_tool"   // around the tool calls inside a command
	Continuous Policy = "continuous" // at other process events, and on a timer
)

// Commands reports whether commands are checkpointed.
func (p Policy) Commands() bool { return p == PerExec || p.tools() }

func (p Policy) tools() bool { return p == PerTool || p == Continuous }

// Kind says what a checkpoint was taken for.
type Kind string

// The kinds.
const (
	Boot     Kind = "boot"      // the machine has booted from a disk
	PreExec  Kind = "pre_exec"  // before a tool call, or a command that follows an upload
	PostExec Kind = "post_exec" // after a command or a tool call
	Process  Kind = "process"   // another process started or ended
	Timer    Kind = "timer"
)

// Reason is why a checkpoint is wanted.
type Reason struct {
	Kind    Kind
	Command string
}

const (
	// A capture takes about as long again afterwards, to seal it and in the
	// guest's first writes to the pages that it stored.
	aftermath = 2
	// A guest runs this many times as long as its checkpoints cost. One that is
	// calm, using under a tenth of a core, hardly notices them.
	busyRest, calmRest = 50, 10

	// Commands are in a burst once they are commandBurst ahead of one each commandGap.
	// One that leaves no trace then shares a checkpoint that is younger than maxShared.
	commandGap   = 250 * time.Millisecond
	commandBurst = 8 * commandGap
	maxShared    = time.Second

	// Checkpoints before tool calls may run this far ahead of their rest.
	preBurst = 100 * time.Second
	// Those after them are not left out, but merged: beyond a burst, they are
	// postGap apart, or postRest times as long as they take.
	postBurst = 30 * time.Second
	postGap   = 700 * time.Millisecond
	postRest  = 4

	// Process events are merged until they pause for settle, or for maxMerge. A
	// command that ends within minGap has only its own checkpoint.
	settle   = 100 * time.Millisecond
	maxMerge = time.Second
	minGap   = 500 * time.Millisecond

	// The timer slows down while processes only wake and go back to sleep.
	minTimer, maxTimer = 5 * time.Second, time.Minute

	minBackoff, maxBackoff = time.Second, time.Minute
)

// want is a reason, with the first and the last event that gave it.
type want struct {
	Reason
	first, last time.Time
}

func (w *want) set() bool { return !w.first.IsZero() }

// State is the schedule of one sandbox.
type State struct {
	policy                        Policy
	command, tool, process, timer want
	holds                         holds

	begun, ended time.Time     // the last capture, or the machine's start
	cost         time.Duration // of that capture
	commandBegun time.Time
	// When the checkpoints of commands, and those around tool calls, have been paid for.
	commands, pre, post time.Time
	interval            time.Duration

	base, seen plane.Usage // at the last capture, and at seenAt
	seenAt     time.Time
	based      bool // base describes the last checkpoint

	backoff  time.Duration
	retry    time.Time
	rationed time.Time // see Ration
}

// New returns the schedule of a machine that has just started.
func New(p Policy, now time.Time) *State {
	s := &State{policy: p, interval: minTimer}
	s.Resumed(now)
	s.based = true
	return s
}

// Resumed says that the sandbox goes on in a new machine, whose counters start anew.
func (s *State) Resumed(now time.Time) {
	s.begun, s.ended, s.seenAt, s.cost, s.based = now, now, now, 0, false
	s.base, s.seen, s.holds = plane.Usage{}, plane.Usage{}, holds{spare: spareAfterTool}
}

// note wants a checkpoint of an event, unless the last one holds it.
func (s *State) note(w *want, at time.Time, r Reason) {
	if at.Before(s.begun) {
		return
	}
	if !w.set() {
		w.first = at
	}
	w.Reason, w.last = r, at
}

// Demand wants a checkpoint at once, as after a command.
func (s *State) Demand(now time.Time, r Reason) {
	if s.policy.Commands() {
		s.note(&s.command, now, r)
	}
}

// InBurst reports whether a command that ends now may share the last checkpoint.
func (s *State) InBurst(now time.Time) bool {
	return s.commands.Sub(now) > commandBurst-commandGap && now.Sub(s.ended) < maxShared
}

// Traceless reports whether a checkpoint is demanded only for commands which, by
// the last reading, have changed nothing.
func (s *State) Traceless() bool {
	return s.based && s.command.Kind == PostExec && !s.tool.set() && s.retry.IsZero() &&
		s.seen.Effects == s.base.Effects && s.seen.DiskChanges == s.base.DiskChanges && s.seen.Processes == s.base.Processes
}

// Share says that the last checkpoint will do for the commands that are Traceless.
func (s *State) Share() {
	if s.command = (want{}); s.seen.Processes == 0 {
		s.process, s.timer = want{}, want{}
	}
}

// CommandBegun says that a command is starting.
func (s *State) CommandBegun(now time.Time) { s.commandBegun = now }

// ToolEnded says that a tool call has ended.
func (s *State) ToolEnded(at time.Time, command string) {
	if s.policy.tools() {
		s.note(&s.tool, at, Reason{PostExec, command})
		s.holds.spare = spareAfterTool
	}
}

// ProcessEvent says that any process has started or ended.
func (s *State) ProcessEvent(at time.Time) {
	s.holds.lastEvent = at
	if s.policy == Continuous {
		s.note(&s.process, at, Reason{Kind: Process})
	}
}

// Observe takes a reading of the machine. One precedes each capture.
func (s *State) Observe(now time.Time, u plane.Usage) {
	if s.policy == Continuous && (u.Wakes != s.seen.Wakes || u.DiskChanges != s.seen.DiskChanges) {
		s.note(&s.timer, now, Reason{Kind: Timer})
	}
	s.seen, s.seenAt = u, now
}

// usesUnder reports whether the guest has used less than a share of a core since the last capture.
func (s *State) usesUnder(share float64) bool {
	return float64(s.seen.CPU-s.base.CPU) <= share*float64(s.seenAt.Sub(s.begun))
}

func (s *State) calm() bool { return s.usesUnder(0.1) }

func (s *State) faint() bool { return s.seen.DiskChanges == s.base.DiskChanges && s.usesUnder(0.01) }

// rest is how long the guest must run to pay for a capture.
func (s *State) rest(cost time.Duration) time.Duration {
	if s.calm() {
		return cost * aftermath * calmRest
	}
	return cost * aftermath * busyRest
}

// Next returns the checkpoint that is wanted first and when, or a zero time.
func (s *State) Next() (r Reason, due time.Time) {
	consider := func(w *want, notBefore ...time.Time) {
		if at := latest(w.first, latest(s.retry, notBefore...)); w.set() && (due.IsZero() || at.Before(due)) {
			r, due = w.Reason, at
		}
	}
	if consider(&s.command); s.command.set() {
		return r, due
	}
	if consider(&s.tool, s.post.Add(-postBurst)); s.tool.set() {
		return r, due
	}
	rested := s.ended.Add(s.rest(s.cost))
	gap, interval := minGap, minTimer
	if !s.calm() {
		gap = minTimer
	} else if s.faint() {
		interval = s.interval
	}
	merged := s.process.first.Add(min(s.process.last.Sub(s.process.first)+settle, maxMerge))
	consider(&s.process, rested, merged, latest(s.ended, s.commandBegun).Add(gap))
	consider(&s.timer, rested, s.timer.first.Add(interval))
	return r, due
}

// Owes reports whether the steps that have ended should wait for a checkpoint.
func (s *State) Owes(now time.Time) bool {
	return (s.command.set() || s.tool.set()) && !now.Before(s.retry)
}

// BeforeTool reports whether a tool call that is being held gets a checkpoint.
// It does if the one after the last call is due anyway.
func (s *State) BeforeTool(now time.Time) bool {
	return s.policy.tools() && !now.Before(s.retry) && (s.pre.Sub(now) < preBurst || s.postDue(now))
}

func (s *State) postDue(now time.Time) bool { return s.tool.set() && s.post.Sub(now) <= postBurst }

// Took says that a capture, asked for or not, ran from begun to ended.
func (s *State) Took(kind Kind, begun, ended time.Time) {
	cost := ended.Sub(begun)
	switch s.cost = cost; {
	case s.command.set():
		s.cost = 0 // the guest was between commands
		s.commands = begun.Add(min(max(s.commands.Sub(begun), 0)+commandGap, commandBurst))
	case s.postDue(begun):
		s.post = latest(s.post, begun).Add(max(postGap, cost*postRest))
	case kind == PreExec:
		s.pre = latest(s.pre, begun).Add(s.rest(cost))
	}
	if kind == Timer && s.faint() {
		s.interval = min(2*s.interval, maxTimer)
	} else {
		s.interval = minTimer
	}
	for _, w := range []*want{&s.command, &s.tool, &s.process, &s.timer} {
		if w.last.After(begun) {
			w.first = latest(w.first, begun)
		} else {
			*w = want{}
		}
	}
	s.begun, s.ended, s.base, s.seenAt, s.based = begun, ended, s.seen, begun, true
}

// Stored says that a checkpoint has become durable.
func (s *State) Stored() { s.backoff, s.retry = 0, s.rationed }

// Failed says that a checkpoint was not captured, or not stored. It is tried
// again, later each time.
func (s *State) Failed(now time.Time, r Reason) {
	s.backoff = min(max(2*s.backoff, minBackoff), maxBackoff)
	s.retry = now.Add(s.backoff)
	if !s.command.set() {
		s.note(&s.command, now, r)
	}
}

// Postpone says that no checkpoint can be tried now.
func (s *State) Postpone(now time.Time) { s.retry = now.Add(minBackoff) }

func latest(t time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(t) {
			t = other
		}
	}
	return t
}

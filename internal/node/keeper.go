package node

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node/policy"
	"github.com/numinous-sandbox/numinous/internal/node/steps"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// answerFirst lets a command's result reach its client before the checkpoint
// that follows takes a core.
const answerFirst = 2 * time.Millisecond

// keeper keeps one sandbox's history: it watches each machine in turn, takes the
// checkpoints that the policy wants, and reports them with the steps. It works in
// rounds, which a timer or a waiting command starts. It never takes the turn.
type keeper struct {
	n       *Node
	s       *sandbox
	policy  Policy
	journal journal
	storing chan struct{} // a slot for each checkpoint that is not yet durable

	// shutter is held through each round, and while the machine changes.
	shutter sync.Mutex

	mu       sync.Mutex // never held during a call to the machine, which delivers events
	m        *machine   // changing it takes the shutter as well
	schedule *policy.State
	tracker  *steps.Tracker
	vitals   vitals
	timer    *time.Timer
	ticking  bool
	spare    context.CancelFunc // gives up a capture that nobody needs

	claimed, armed bool
	held           bool   // a start waits
	heldTool       string // its command, if it is a tool call

	finished []*command               // have ended, and their processes' events may be on the way
	waiting  map[*steps.Call]*command // for their checkpoints
	uploaded bool                     // since the last checkpoint
	// A round pays all that was asked before it began. Until then commands wait.
	asked, paid uint64
	askedAt     time.Time
}

func newKeeper(n *Node, s *sandbox, p Policy) *keeper {
	if n.config.OnCheckpoint == nil {
		p = Manual
	}
	k := &keeper{
		n: n, s: s, policy: p, journal: journal{tasks: &n.tasks}, storing: make(chan struct{}, maxStoring),
		spare: func() {}, waiting: map[*steps.Call]*command{}, tracker: steps.New(new(steps.Mark)),
	}
	k.vitals.begin(time.Now(), s.traffic.Totals())
	return k
}

// attach begins to watch a machine. It continues the last one, unless that was
// not suspended at from. The caller holds the shutter.
func (k *keeper) attach(m *machine, from *history.Manifest, continues bool) {
	now := time.Now()
	k.mu.Lock()
	if continues && k.schedule != nil {
		k.schedule.Resumed(now)
	} else {
		k.schedule, k.tracker, k.uploaded = policy.New(k.policy, now), steps.New(&steps.Mark{ID: from.ID}), false
	}
	k.m, k.claimed, k.armed, k.held, k.heldTool = m, false, false, false, ""
	k.vitals.begin(now, k.s.traffic.Totals())
	if from.Memory == nil {
		k.demand(now, policy.Reason{Kind: policy.Boot})
	}
	k.plan()
	k.mu.Unlock()

	m.agent.OnTransfer = k.transfer
	m.events.listen(func(events []plane.ProcessEvent) { k.take(m, events) })
}

// detach stops watching the machine, if there is one, and reports the steps that
// will now get no checkpoint. The caller holds the shutter.
func (k *keeper) detach() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.m == nil {
		return
	}
	if k.m = nil; k.timer != nil {
		k.timer.Stop()
	}
	k.collect(k.finished)
	k.reportSteps(true)
	k.reportStall(time.Now())
	k.paid = k.asked
}

// halt takes the shutter, which the caller must release, and the checkpoint that
// any step still waits for. It returns once all has been reported.
func (k *keeper) halt() {
	k.mu.Lock()
	k.spare()
	k.mu.Unlock()
	k.shutter.Lock()
	k.round(lastRound)
	k.journal.drain()
}

// haltToDiscard is halt for a machine that is about to go, and so may be ended
// if it does not answer.
func (k *keeper) haltToDiscard(m *machine) {
	if m != nil {
		defer time.AfterFunc(lastDiskTimeout, m.kill).Stop()
	}
	k.halt()
}

// demand wants a checkpoint before the next command. The caller holds k.mu.
func (k *keeper) demand(now time.Time, r policy.Reason) {
	k.schedule.Demand(now, r)
	if k.asked++; k.asked == k.paid+1 {
		k.askedAt = now
	}
}

// catchUp returns once what has been demanded is captured, or the context ends.
func (k *keeper) catchUp(ctx context.Context) {
	k.mu.Lock()
	asked, paid := k.asked, k.paid
	k.mu.Unlock()
	if paid == asked {
		return
	}
	await(ctx, func() {
		k.shutter.Lock()
		defer k.shutter.Unlock()
		if k.paid < asked { // which changes only under the shutter
			k.round(urgentRound)
		}
	})
}

// await returns when f has, or the context ends.
func await(ctx context.Context, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// take follows a machine's process events.
func (k *keeper) take(m *machine, events []plane.ProcessEvent) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.m != m {
		return
	}
	now := time.Now()
	for _, e := range events {
		if e.At.After(now) {
			e.At = now
		}
		var ended *steps.Call
		switch e.Kind {
		case plane.Held:
			k.armed, k.held, k.heldTool = false, true, k.tracker.Held(e)
			k.schedule.Held(e.At, k.heldTool != "")
			continue
		case plane.Started:
			ended = k.tracker.Started(e)
		case plane.Exited:
			ended = k.tracker.Exited(e)
		}
		k.schedule.ProcessEvent(e.At)
		if ended != nil {
			k.schedule.ToolEnded(ended.Ended, toolPrefix+ended.Command)
		}
	}
	k.vitals.process = now
	k.vitals.stir()
	k.reportSteps(false)
	k.plan()
}

// plan sets the timer for the next round. The caller holds k.mu.
func (k *keeper) plan() {
	if k.m == nil || k.ticking {
		return
	}
	now := time.Now()
	next := k.vitals.nextReading(k.n.config.SampleEvery)
	sooner := func(t time.Time) {
		if !t.IsZero() && t.Before(next) {
			next = t
		}
	}
	if _, due := k.schedule.Next(); k.asked == k.paid {
		sooner(due)
	} else {
		sooner(k.askedAt.Add(answerFirst))
	}
	if !k.armed {
		sooner(k.schedule.NextHold())
	}
	if k.held || !k.claimed {
		sooner(now)
	}
	if k.timer == nil {
		k.timer = time.AfterFunc(next.Sub(now), k.tick)
	} else {
		k.timer.Reset(next.Sub(now))
	}
}

func (k *keeper) tick() {
	k.mu.Lock()
	already := k.ticking
	k.ticking = true
	k.mu.Unlock()
	if already {
		return
	}
	k.shutter.Lock()
	k.round(timedRound)
	k.shutter.Unlock()

	k.mu.Lock()
	defer k.mu.Unlock()
	k.ticking = false
	k.plan()
}

// roundKind says which checkpoints a round takes.
type roundKind int

const (
	timedRound  roundKind = iota // whatever is due
	urgentRound                  // what has been demanded, at once
	lastRound                    // what any step waits for, at once, and no other
)

// round does what is due. Calls to the machine fail only if it has died, which
// the node hears of otherwise. The caller holds the shutter.
func (k *keeper) round(kind roundKind) {
	m := k.m
	if m == nil {
		return
	}
	if !k.claimed && kind != lastRound {
		if err := m.Claim(k.s.id); err != nil && m.alive() {
			slog.Warn("a sandbox would not outlive a crash of the server", "sandbox", k.s.id, "error", err)
		}
		k.locked(func() { k.claimed = true })
	}

	if kind == timedRound {
		k.identify(m)
	}

	k.mu.Lock()
	now := time.Now()
	asked, finished := k.asked, k.finished
	_, wanted := k.wanted(kind, now)
	read := wanted || !now.Before(k.vitals.nextReading(k.n.config.SampleEvery))
	if asked > k.paid && kind == timedRound && !wanted && now.Before(k.askedAt.Add(answerFirst)) {
		asked, finished = k.paid, nil
	}
	k.mu.Unlock()

	if read || len(finished) > 0 {
		k.read(m)
		k.locked(func() { k.collect(finished) })
		k.checkpointIfWanted(m, kind)
	}
	k.arm(m)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.paid = asked
	k.reportSteps(false)
	k.plan()
}

// wanted returns the checkpoint that a round should take. The caller holds k.mu.
func (k *keeper) wanted(kind roundKind, now time.Time) (policy.Reason, bool) {
	r, due := k.schedule.Next()
	demanded := k.asked > k.paid && k.schedule.Owes(now)
	switch {
	case kind == lastRound:
		return r, k.schedule.Owes(now)
	case k.heldTool != "" && k.schedule.BeforeTool(now):
		if !demanded {
			r = policy.Reason{Kind: policy.PreExec, Command: toolPrefix + k.heldTool}
		}
		return r, true
	case demanded && kind == timedRound && now.Before(k.askedAt.Add(answerFirst)):
		return r, false
	}
	return r, !due.IsZero() && !now.Before(due) && (demanded || kind == timedRound)
}

// arm lets a held start go, and has the next one held if the policy wants that.
func (k *keeper) arm(m *machine) {
	k.mu.Lock()
	now := time.Now()
	from := k.schedule.NextHold()
	hold := !from.IsZero() && !now.Before(from)
	// A tool call that was held during this round gets the next.
	change := k.held && (k.heldTool == "" || !k.schedule.BeforeTool(now)) || !k.held && hold && !k.armed
	if change {
		k.armed, k.held, k.heldTool = hold, false, ""
	}
	k.mu.Unlock()
	if change {
		_ = m.HoldNextStart(hold)
	}
}

func (k *keeper) locked(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
}

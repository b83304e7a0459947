package node

import (
	"context"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node/policy"
	"github.com/numinous-sandbox/numinous/internal/node/steps"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// lookAgain is how often a checkpoint that waits for a lull looks for one.
const lookAgain = 2 * minLull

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
	claimFailed    bool                // so each round tries again, though none is called for that
	held           *plane.ProcessEvent // a start that waits
	heldTool       string              // its command, if it is a tool call
	// A parent waits, having reaped a tool call. A round that takes no checkpoint must let it go.
	reaped, letGo bool

	finished []*command               // have ended, and their processes' events may be on the way
	waiting  map[*steps.Call]*command // for their checkpoints
	uploaded bool                     // since the last checkpoint
	// A round pays all that was asked before it began. Until then commands wait.
	asked, paid uint64
	// Unless somebody waits, that round comes in a lull, from notBefore on.
	askedAt, notBefore time.Time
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
	if m.claimed = make(chan struct{}); k.s.transient {
		close(m.claimed)
	}
	k.mu.Lock()
	if continues && k.schedule != nil {
		k.schedule.Resumed(now)
	} else {
		k.schedule, k.tracker, k.uploaded = policy.New(k.policy, now), steps.New(k.start(from)), false
	}
	k.m, k.claimed, k.armed, k.held, k.heldTool = m, k.s.transient, false, nil, ""
	k.reaped, k.letGo, k.claimFailed = false, false, false
	k.vitals.begin(now, k.s.traffic.Totals())
	if from.Memory == nil {
		k.demand(now, policy.Reason{Kind: policy.Boot})
	}
	k.plan()
	k.mu.Unlock()

	m.agent.OnTransfer = func(ctx context.Context, upload bool) func() {
		if upload {
			m.awaitClaim(ctx)
		}
		return k.transfer(ctx, upload)
	}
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
	if k.notBefore = k.askedAt; !k.schedule.InBurst(now) {
		k.notBefore = k.askedAt.Add(lookAgain)
	}
}

// catchUp returns once what has been demanded is captured, or the context ends.
func (k *keeper) catchUp(ctx context.Context, kind roundKind) {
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
			k.round(kind)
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
			k.armed, k.held, k.heldTool = false, &e, k.tracker.Held(e)
			k.schedule.Held(e.At, k.heldTool != "")
			continue
		case plane.Reaped:
			k.reaped = true
			continue
		case plane.Inherited:
			k.tracker.Inherited(e)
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

func (k *keeper) locked(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
}

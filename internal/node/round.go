package node

import (
	"log/slog"
	"time"

	"github.com/numinous-sandbox/numinous/internal/node/policy"
)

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
		sooner(k.notBefore)
	}
	if !k.armed {
		sooner(k.schedule.NextHold())
	}
	if k.held != nil || k.reaped || !k.claimed {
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
	gateRound                    // the same, in the way of a command or an upload
	lastRound                    // what any step waits for, at once, and no other
)

// round does what is due. Calls to the machine fail only if it has died, which
// the node hears of otherwise. The caller holds the shutter.
func (k *keeper) round(kind roundKind) {
	m := k.m
	if m == nil {
		return
	}
	if (!k.claimed || k.claimFailed) && kind != lastRound {
		err := m.Claim(k.s.id)
		if err != nil && m.alive() && !k.claimFailed {
			slog.Warn("a sandbox would not outlive a crash of the server", "sandbox", k.s.id, "error", err)
		}
		if !k.claimed {
			close(m.claimed)
		}
		k.locked(func() { k.claimed, k.claimFailed = true, err != nil })
	}

	if kind == timedRound {
		k.identify(m)
	}

	k.mu.Lock()
	now := time.Now()
	asked, finished := k.asked, k.finished
	if asked > k.paid && kind == timedRound && k.putOff(now) {
		asked, finished = k.paid, nil
	}
	_, wanted := k.wanted(kind, now)
	k.letGo, k.reaped = k.letGo || k.reaped, false
	read := wanted || k.letGo || !now.Before(k.vitals.nextReading(k.n.config.SampleEvery))
	k.mu.Unlock()

	if read || len(finished) > 0 {
		k.read(m)
		k.locked(func() {
			k.collect(finished)
			k.share()
		})
		k.checkpointIfWanted(m, kind)
	}
	if kind != lastRound {
		k.arm(m)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.paid = asked
	k.reportSteps(false)
	k.plan()
}

// putOff reports whether what has been demanded can wait. The caller holds k.mu.
func (k *keeper) putOff(now time.Time) bool {
	if now.Before(k.notBefore) {
		return true
	}
	if k.n.lull.now() || k.schedule.InBurst(now) || now.Sub(k.askedAt) >= maxDelay {
		return false
	}
	k.notBefore = now.Add(lookAgain)
	return true
}

// share gives the last checkpoint to commands that have left no trace, where one
// of their own would be in the way. The caller holds k.mu.
func (k *keeper) share() {
	if len(k.waiting) == 0 || len(k.finished) > 0 || k.uploaded || !k.schedule.Traceless() || !k.schedule.InBurst(time.Now()) {
		return
	}
	latest := k.tracker.Latest()
	for _, c := range k.waiting {
		if c.before != latest {
			return
		}
	}
	for call := range k.waiting {
		call.After = latest
	}
	k.schedule.Share()
}

// wanted returns the checkpoint that a round should take. The caller holds k.mu.
func (k *keeper) wanted(kind roundKind, now time.Time) (policy.Reason, bool) {
	r, due := k.schedule.Next()
	demanded := k.asked > k.paid && k.schedule.Owes(now)
	switch {
	case kind == lastRound:
		return r, k.schedule.Owes(now)
	case k.heldTool != "" && k.schedule.BeforeTool(now) && !k.tracker.HasStrangers(): // else the next round judges it again
		if !demanded {
			r = policy.Reason{Kind: policy.PreExec, Command: toolPrefix + k.heldTool}
		}
		return r, true
	case demanded && kind == timedRound && now.Before(k.notBefore):
		return r, false
	}
	return r, !due.IsZero() && !now.Before(due) && (demanded || kind == timedRound)
}

// arm lets a held start or reaper go, and has the next one held if the policy wants that.
func (k *keeper) arm(m *machine) {
	k.mu.Lock()
	now := time.Now()
	from := k.schedule.NextHold()
	hold := !from.IsZero() && !now.Before(from)
	// A tool call that was held during this round gets the next.
	change := k.held != nil && (k.heldTool == "" || !k.schedule.BeforeTool(now)) || k.held == nil && (k.letGo || hold && !k.armed)
	if change {
		k.armed, k.held, k.heldTool, k.letGo = hold, nil, "", false
	}
	k.mu.Unlock()
	if change {
		_ = m.HoldNextStart(hold)
	}
}

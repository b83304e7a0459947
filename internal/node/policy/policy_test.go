package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

const (
	ms   = time.Millisecond
	tick = 10 * ms
)

// guest is a simulated machine under a schedule.
type guest struct {
	*State
	now     time.Time
	usage   plane.Usage
	capture time.Duration // how long one takes
	failing bool

	taken []Kind
	spent time.Duration
}

func newGuest(p Policy, capture time.Duration) *guest {
	now := time.Unix(1e9, 0)
	return &guest{State: New(p, now), now: now, capture: capture}
}

func (g *guest) take(r Reason) {
	begun := g.now
	g.now, g.spent, g.taken = begun.Add(g.capture), g.spent+g.capture, append(g.taken, r.Kind)
	if g.failing {
		g.Failed(g.now, r)
		return
	}
	g.Took(r.Kind, begun, g.now)
	g.Stored()
}

// run lets the guest run for a while, doing work at each tick.
func (g *guest) run(d time.Duration, work func()) {
	for range d / tick {
		g.now = g.now.Add(tick)
		work()
		g.Observe(g.now, g.usage)
		if r, due := g.Next(); !due.IsZero() && !due.After(g.now) {
			g.take(r)
		}
	}
}

func (g *guest) sleep()   {}
func (g *guest) wake()    { g.usage.Wakes++ }
func (g *guest) compute() { g.usage.CPU, g.usage.Wakes = g.usage.CPU+tick, g.usage.Wakes+1 }
func (g *guest) spawn()   { g.compute(); g.ProcessEvent(g.now) }

// call makes a tool call that does work for a while.
func (g *guest) call(d time.Duration, work func()) {
	if g.Held(g.now, true); g.BeforeTool(g.now) {
		g.take(Reason{Kind: PreExec})
	}
	g.ProcessEvent(g.now)
	g.run(d, work)
	g.now = g.now.Add(ms)
	g.ProcessEvent(g.now)
	g.ToolEnded(g.now, "")
}

func TestEachPolicyAddsToTheLast(t *testing.T) {
	for p, want := range map[Policy][]Kind{
		"":         nil,
		Manual:     nil,
		PerExec:    {PostExec},
		PerTool:    {PreExec, PostExec, PostExec},
		Continuous: {PreExec, PostExec, Process, Timer, PostExec},
	} {
		g := newGuest(p, 10*ms)
		g.call(tick, g.compute)
		g.run(time.Second, g.sleep)
		g.run(tick, g.spawn)
		g.run(time.Second, g.sleep)
		g.run(time.Second, g.wake)
		g.run(time.Hour, g.sleep)
		g.Demand(g.now, Reason{Kind: PostExec})
		g.run(time.Hour, g.sleep)
		if !slices.Equal(g.taken, want) {
			t.Errorf("%q took %v, want %v", p, g.taken, want)
		}
		if holds := !g.NextHold().IsZero(); holds != (len(want) > 1) {
			t.Errorf("%q holds starts: %t", p, holds)
		}
	}
}

func TestABuildKeepsToTheBudget(t *testing.T) {
	for _, capture := range []time.Duration{5 * ms, 50 * ms, 500 * ms} {
		g := newGuest(Continuous, capture)
		const length = 10 * time.Minute
		g.run(length, g.spawn)
		if share := float64(aftermath*g.spent) / float64(length); share > 0.021 || len(g.taken) < 10 {
			t.Errorf("%d captures of %v cost %.1f%%", len(g.taken), capture, 100*share)
		}
	}
}

func TestAToolCallASecondLosesNone(t *testing.T) {
	g := newGuest(PerTool, 200*ms)
	for i := range 1000 {
		g.call(500*ms, g.compute)
		ended := g.now
		if g.run(500*ms, g.compute); g.begun.Before(ended) {
			t.Fatalf("call %d has no checkpoint", i)
		}
	}
}

func TestALoopThatSleepsLosesNoTurn(t *testing.T) {
	g := newGuest(Continuous, 30*ms)
	for range 100 {
		g.run(tick, g.spawn)
		g.run(time.Second, g.sleep)
	}
	if len(g.taken) != 100 {
		t.Errorf("took %d", len(g.taken))
	}
}

func TestAFloodOfToolCallsIsMerged(t *testing.T) {
	g := newGuest(Continuous, 10*ms)
	for range 10_000 {
		g.call(tick, g.compute)
	}
	ended := g.now
	if g.run(2*time.Second, g.sleep); len(g.taken) > 500 || g.begun.Before(ended) {
		t.Errorf("took %d, the last %v after the end", len(g.taken), g.begun.Sub(ended))
	}
}

func TestOnlyTracelessCommandsInABurstShare(t *testing.T) {
	for name, c := range map[string]struct {
		gap      time.Duration
		trace    func(*plane.Usage)
		min, max int
	}{
		"a burst":        {tick, func(*plane.Usage) {}, 8, 14},
		"at leisure":     {commandGap, func(*plane.Usage) {}, 100, 100},
		"with files":     {tick, func(u *plane.Usage) { u.DiskChanges++ }, 100, 100},
		"with effects":   {tick, func(u *plane.Usage) { u.Effects++ }, 100, 100},
		"with processes": {tick, func(u *plane.Usage) { u.Processes++ }, 100, 100},
	} {
		g := newGuest(Continuous, ms)
		for range 100 {
			g.spawn()
			c.trace(&g.usage)
			g.Demand(g.now, Reason{Kind: PostExec})
			if g.Observe(g.now, g.usage); g.Traceless() && g.InBurst(g.now) {
				g.Share()
			}
			g.run(c.gap, g.sleep)
		}
		if g.run(time.Minute, g.sleep); len(g.taken) < c.min || len(g.taken) > c.max {
			t.Errorf("%s: took %d", name, len(g.taken))
		}
	}
}

func TestAnEventDuringACaptureIsNotLost(t *testing.T) {
	g := newGuest(PerTool, 0)
	begun := g.now.Add(time.Second)
	g.ToolEnded(begun.Add(ms), "during")
	g.Took(PreExec, begun, begun.Add(2*ms))
	g.ToolEnded(begun.Add(-ms), "before, and reported late")
	if r, due := g.Next(); due.IsZero() || r.Command != "during" {
		t.Errorf("got %+v at %v", r, due)
	}
}

func TestTheTimerSlowsForAProcessThatOnlyWakes(t *testing.T) {
	g := newGuest(Continuous, 10*ms)
	if g.run(time.Hour, g.wake); len(g.taken) < 55 || len(g.taken) > 65 {
		t.Errorf("took %d in an hour", len(g.taken))
	}
	g.taken = nil
	if g.run(time.Minute, func() { g.usage.DiskChanges++ }); len(g.taken) < 10 {
		t.Errorf("took %d in a minute of writes", len(g.taken))
	}
}

func TestFailuresBackOff(t *testing.T) {
	g := newGuest(PerTool, ms)
	g.failing = true
	g.Demand(g.now, Reason{Kind: PostExec})
	if g.run(10*time.Minute, g.sleep); len(g.taken) > 16 || g.Owes(g.now) || g.BeforeTool(g.now) {
		t.Errorf("after %d tries, steps wait: %t, and tool calls: %t", len(g.taken), g.Owes(g.now), g.BeforeTool(g.now))
	}
	g.failing, g.taken = false, nil
	if g.run(time.Hour, g.sleep); !slices.Equal(g.taken, []Kind{PostExec}) {
		t.Errorf("then took %v", g.taken)
	}
}

func TestFewStartsAreHeldInVain(t *testing.T) {
	g := newGuest(PerTool, ms)
	held := 0
	g.run(time.Minute, func() {
		if !g.NextHold().After(g.now) {
			g.Held(g.now, false)
			held++
		}
		g.spawn()
	})
	if g.run(pause, g.sleep); held > spareAfterTool || g.NextHold().After(g.now) {
		t.Errorf("held %d, and the next in %v", held, g.NextHold().Sub(g.now))
	}
}

package driver

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// setting is what a group has been set to.
type setting struct {
	by   int
	idle bool
}

// fakeGroup behaves as Linux does.
type fakeGroup struct {
	mu sync.Mutex
	setting
	throttles int
}

func (g *fakeGroup) Throttles() (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.throttles, nil
}

// throttle uses up the quota in each period of a span.
func (g *fakeGroup) throttle(span time.Duration) {
	const period = 100 * time.Millisecond
	for range span / period {
		g.mu.Lock()
		g.throttles++
		g.mu.Unlock()
		time.Sleep(period)
	}
}

func (g *fakeGroup) DivideWeight(by int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle {
		return errors.New("an idle group has no weight")
	}
	g.by = by
	return nil
}

func (g *fakeGroup) SetIdle(idle bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.setting = setting{1, idle}
	return nil
}

func TestBusyMachineGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cpu time.Duration
		var starving atomic.Bool
		group := &fakeGroup{setting: setting{by: 1}}
		s := &share{since: time.Now(), group: group, ping: func() error {
			if starving.Load() {
				time.Sleep(time.Second)
			}
			return nil
		}}
		run := func(span, used time.Duration) func() {
			return func() {
				time.Sleep(span)
				cpu += used
				s.observe(time.Now(), cpu)
			}
		}
		usual, idle := setting{by: 1}, setting{1, true}
		for _, step := range []struct {
			what string
			do   func()
			want setting
		}{
			{"a short command", run(100*time.Millisecond, 100*time.Millisecond), usual},
			{"light work", run(2*time.Second, 500*time.Millisecond), usual},
			{"a whole core", run(2*time.Second, 2*time.Second), idle},
			{"more of that", run(2*time.Second, 2*time.Second), idle},
			{"a pause", func() { s.yield(true) }, setting{by: yieldingBy}},
			{"its end", func() { time.Sleep(time.Second); s.yield(false) }, idle},
			{"slowness at its own quota", func() { starving.Store(true); group.throttle(5 * time.Second); run(0, 5*time.Second)() }, idle},
			{"starving", func() { time.Sleep(4 * pingEvery) }, setting{by: busyBy}},
			{"work soon after", func() { starving.Store(false); run(2*time.Second, 2*time.Second)() }, setting{by: busyBy}},
			{"work long after", run(starvedRest, starvedRest), idle},
			{"rest", run(2*time.Second, 0), usual},
			{"work that its clock misses", func() { group.throttle(2 * time.Second); run(0, 0)() }, idle},
			{"rest again", run(2*time.Second, 0), usual},
			{"work again", run(2*time.Second, 4*time.Second), idle},
			{"the machine's end", s.restore, usual},
		} {
			step.do()
			if synctest.Wait(); group.setting != step.want {
				t.Errorf("after %s it has %+v, want %+v", step.what, group.setting, step.want)
			}
		}
		time.Sleep(pingEvery) // and no goroutine may be left
	})
}

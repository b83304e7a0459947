package node

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/numinous-sandbox/numinous/internal/history"
)

func TestPoolPlan(t *testing.T) {
	type stock struct {
		name         string
		ready, asked int
		idle         time.Duration
		warmed       bool
		gib          int64
	}
	for name, c := range map[string]struct {
		shelves      []stock
		grow, shrink string
	}{
		"one request is no demand":  {[]stock{{name: "a", asked: 1}}, "", ""},
		"two are":                   {[]stock{{name: "a", asked: 2}}, "a", ""},
		"demand lapses":             {[]stock{{name: "a", ready: 2, asked: 2, idle: 2 * demandWindow}}, "", "a"},
		"a template outlasts it":    {[]stock{{name: "a", ready: 2, warmed: true, idle: 2 * demandWindow}}, "", ""},
		"but not for ever":          {[]stock{{name: "a", ready: 2, warmed: true, idle: warmFor}}, "", "a"},
		"the emptiest goes first":   {[]stock{{name: "a", ready: 1, asked: 3}, {name: "b", asked: 2, idle: time.Second}}, "b", ""},
		"memory is bounded":         {[]stock{{name: "a", ready: 1, asked: 3, gib: 2}}, "", ""},
		"the older makes room":      {[]stock{{name: "a", ready: 4, asked: 4, idle: time.Second}, {name: "b", asked: 2}}, "", "a"},
		"the newer does not":        {[]stock{{name: "a", ready: 4, asked: 4}, {name: "b", asked: 2, idle: time.Second}}, "", ""},
		"nor for what will not fit": {[]stock{{name: "a", ready: 2, asked: 2, idle: time.Second}, {name: "b", asked: 2, gib: 4}}, "", ""},
	} {
		now, p := time.Now(), newPool(nil, nil, 4, 3<<30)
		for _, s := range c.shelves {
			from, used := &history.Manifest{ID: s.name, Resident: s.gib << 30}, now.Add(-s.idle)
			key := shelfKey{source: sourceOf(from)}
			p.shelves[key] = &shelf{key, from, nil, make([]*machine, s.ready), slices.Repeat([]time.Time{used}, s.asked), used, s.warmed}
		}
		nameOf := func(s *shelf) string {
			if s == nil {
				return ""
			}
			return s.checkpoint
		}
		if grow, shrink := p.plan(now); nameOf(grow) != c.grow || nameOf(shrink) != c.shrink {
			t.Errorf("%s: grow %q and shrink %q, want %q and %q", name, nameOf(grow), nameOf(shrink), c.grow, c.shrink)
		}
	}
}

func TestLull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l lull
		wantWait := func(when string, want time.Duration) {
			began := time.Now()
			if l.wait(t.Context()); time.Since(began) != want {
				t.Errorf("%s: waited %v, want %v", when, time.Since(began), want)
			}
		}
		wantWait("idle", minLull)
		time.AfterFunc(time.Millisecond, l.hold())
		wantWait("a short hold", time.Millisecond+minLull)

		release := l.hold()
		wantWait("a long hold", maxHold+minLull)
		release()
		wantWait("after a late release", minLull)

		for at := time.Duration(0); at < maxDelay; at += maxHold / 2 {
			time.AfterFunc(at, func() { l.hold() })
		}
		wantWait("always busy", maxDelay)
	})
}

package retention

import (
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/store"
)

func TestJudge(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	defaults := Limits{Count: 4, Bytes: 100, MemorySeconds: 10, DiskSeconds: 20}
	// Each letter is a snapshot, newest first: m is manual, p pinned and L large.
	for name, c := range map[string]struct {
		snapshots     string
		own           store.Retention
		endedAgo      int
		remove, strip string
		expired       bool
		nextIn        int
	}{
		"by the default count":    {snapshots: "abcdempf", remove: "ef"},
		"by its own count":        {snapshots: "abmp", own: store.Retention{Count: new(1)}, remove: "bm"},
		"by size, but the newest": {snapshots: "Lamb", remove: "ab"},
		"without a limit":         {snapshots: "Labcde", own: store.Retention{Count: new(0)}},
		"before either clock":     {snapshots: "a", endedAgo: 4, nextIn: 6},
		"past the memory clock":   {snapshots: "amp", endedAgo: 10, strip: "a", nextIn: 10},
		"past both clocks":        {snapshots: "amp", endedAgo: 20, remove: "a", expired: true},
		"forever":                 {snapshots: "am", endedAgo: 99, own: store.Retention{DiskSeconds: new(0), MemorySeconds: new(0)}},
		"past its own disk clock": {snapshots: "amp", endedAgo: 5, own: store.Retention{DiskSeconds: new(5)}, remove: "am", expired: true},
		"its own clock is later":  {snapshots: "am", endedAgo: 25, own: store.Retention{MemorySeconds: new(30)}, remove: "a", expired: true, nextIn: 5},
	} {
		t.Run(name, func(t *testing.T) {
			sb := &store.Sandbox{Retention: c.own}
			if c.endedAgo > 0 {
				sb.EndedAt = now.Add(-time.Duration(c.endedAgo) * time.Second)
			}
			var kept []store.Kept
			for _, id := range strings.Split(c.snapshots, "") {
				kept = append(kept, store.Kept{
					ID: id, Kind: map[string]string{"m": KindManual}[id], Pinned: id == "p", Memory: true, Size: map[string]int64{"L": 500}[id],
				})
			}
			var next time.Time
			if c.nextIn > 0 {
				next = now.Add(time.Duration(c.nextIn) * time.Second)
			}
			v := judge(defaults, sb, kept, now)
			if strings.Join(v.remove, "") != c.remove || strings.Join(v.strip, "") != c.strip || v.expired != c.expired || !v.next.Equal(next) {
				t.Errorf("got %+v", v)
			}
		})
	}
}

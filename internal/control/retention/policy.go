package retention

import (
	"cmp"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// KindManual is the kind of the snapshots that were asked for.
const KindManual = "manual"

const day = 24 * 60 * 60

// Limits bound a sandbox's history. Zero is no limit.
type Limits struct {
	Count int
	Bytes int64 // that its snapshots added to the store
	// The clocks run from the sandbox's end.
	DiskSeconds, MemorySeconds int
}

var presets = map[string]Limits{
	"default":   {MemorySeconds: day, DiskSeconds: 7 * day},
	"memory_7d": {MemorySeconds: 7 * day, DiskSeconds: 30 * day},
	"7d":        {MemorySeconds: 7 * day, DiskSeconds: 7 * day},
	"30d":       {MemorySeconds: 30 * day, DiskSeconds: 30 * day},
	"forever":   {},
}

// Defaults returns the limits of a server whose operator sets none.
func Defaults() Limits {
	l := presets["default"]
	l.Count, l.Bytes = 10000, 10<<30
	return l
}

// Patch applies a request over the limits that a sandbox has.
func Patch(r *store.Retention, req api.PatchSnapshotPolicy) {
	if req.Inherit {
		*r = store.Retention{}
	}
	if preset, ok := presets[req.Retention]; ok {
		r.DiskSeconds, r.MemorySeconds = &preset.DiskSeconds, &preset.MemorySeconds
	}
	r.Count = cmp.Or(req.SnapshotRetention, r.Count)
	r.DiskSeconds = cmp.Or(req.SnapshotTTLSeconds, r.DiskSeconds)
	r.MemorySeconds = cmp.Or(req.MemoryTTLSeconds, r.MemorySeconds)
}

// with returns l, but for the limits that an owner has set.
func (l Limits) with(own store.Retention) Limits {
	if own.Count != nil {
		l.Count, l.Bytes = *own.Count, 0
	}
	l.DiskSeconds = *cmp.Or(own.DiskSeconds, &l.DiskSeconds)
	l.MemorySeconds = *cmp.Or(own.MemorySeconds, &l.MemorySeconds)
	return l
}

// verdict is what a sandbox's limits ask for at one time.
type verdict struct {
	remove, strip []string // snapshots to delete, and to make disk-only; newest first
	expired       bool     // its last disk and its output go too
	next          time.Time
}

// judge applies limits to a sandbox's snapshots, which come newest first.
func judge(defaults Limits, sb *store.Sandbox, snapshots []store.Kept, now time.Time) (v verdict) {
	passed := func(seconds int) bool {
		if seconds == 0 || sb.EndedAt.IsZero() {
			return false
		}
		at := sb.EndedAt.Add(time.Duration(seconds) * time.Second)
		if at.After(now) {
			v.next = sooner(v.next, at)
		}
		return !at.After(now)
	}
	automatic, manual := defaults.with(sb.Retention), Limits{}.with(sb.Retention)
	v.expired = passed(automatic.DiskSeconds)
	var newer int64 // the bytes of the automatic snapshots so far
	for i, snap := range snapshots {
		limits := automatic
		if snap.Kind == KindManual {
			limits = manual
		}
		switch {
		case snap.Pinned:
			continue
		case limits.Count > 0 && i >= limits.Count, limits.Bytes > 0 && newer >= limits.Bytes, passed(limits.DiskSeconds):
			v.remove = append(v.remove, snap.ID)
		case snap.Memory && passed(limits.MemorySeconds):
			v.strip = append(v.strip, snap.ID)
		}
		if snap.Kind != KindManual {
			newer += snap.Size
		}
	}
	return v
}

// sooner returns the earlier of two times, of which the first may be zero for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

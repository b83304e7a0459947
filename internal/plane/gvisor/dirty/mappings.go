package dirty

import (
	"slices"
	"sort"

	"gvisor.dev/gvisor/pkg/hostarch"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/packfile"
)

// state says what the host has in place of a mapping that the kernel asked for.
type state uint8

const (
	open     state = iota // the same
	guarded               // the same, read-only
	borrowed              // a pack that has its pages, which are absent; read-only
	deferred              // nothing, since some of its pages may be absent
)

type mapping struct {
	start, end int64 // addresses
	backing
}

// backing is the same all along a mapping.
type backing struct {
	shift  int64 // from an address to its offset in the file
	access hostarch.AccessType
	state  state

	// Of a borrowed one.
	pack      *packfile.File
	packShift int64 // from an offset in the file to that in the pack
}

func (m mapping) file() pages.Range { return pages.Range{Off: m.start + m.shift, Len: m.end - m.start} }

func (m mapping) clip(start, end int64) mapping {
	m.start, m.end = max(m.start, start), min(m.end, end)
	return m
}

// around returns the part of m in the block at addr.
func (m mapping) around(addr, blockSize int64) mapping {
	start := addr &^ (blockSize - 1)
	return m.clip(start, start+blockSize)
}

// showing returns the part of m that shows r, which may be less than empty.
func (m mapping) showing(r pages.Range) mapping { return m.clip(r.Off-m.shift, r.End()-m.shift) }

func (m mapping) as(s state) mapping {
	m.backing = backing{shift: m.shift, access: m.access, state: s}
	return m
}

// mappings are in order, and do not overlap.
type mappings []mapping

// put records m in place of what it overlaps.
func (ms *mappings) put(m mapping) {
	i := ms.forget(m.start, m.end)
	all, j := *ms, i
	if i > 0 && all[i-1].end == m.start && all[i-1].backing == m.backing {
		i--
		m.start = all[i].start
	}
	if j < len(all) && m.end == all[j].start && all[j].backing == m.backing {
		m.end = all[j].end
		j++
	}
	*ms = slices.Replace(all, i, j, m)
}

// forget drops what is recorded between two addresses, and returns the index of the gap.
func (ms *mappings) forget(start, end int64) int {
	i, j := ms.bounds(start, end)
	if i == j {
		return i
	}
	gap, kept := i, make([]mapping, 0, 2)
	if first := (*ms)[i]; first.start < start {
		gap, kept = i+1, append(kept, first.clip(first.start, start))
	}
	if last := (*ms)[j-1]; last.end > end {
		kept = append(kept, last.clip(end, last.end))
	}
	*ms = slices.Replace(*ms, i, j, kept...)
	return gap
}

// widen returns the mapping at addr, joined with the neighbours that differ only in their
// state, between start and end.
func (ms *mappings) widen(addr, start, end int64) mapping {
	near := ms.within(start, end)
	i := sort.Search(len(near), func(i int) bool { return near[i].end > addr })
	m := near[i].as(deferred)
	for _, next := range near[i+1:] {
		if next.start == m.end && next.as(deferred).backing == m.backing {
			m.end = next.end
		}
	}
	for _, next := range slices.Backward(near[:i]) {
		if next.end == m.start && next.as(deferred).backing == m.backing {
			m.start = next.start
		}
	}
	return m.clip(start, end)
}

func (ms *mappings) within(start, end int64) mappings {
	i, j := ms.bounds(start, end)
	return (*ms)[i:j]
}

func (ms *mappings) bounds(start, end int64) (i, j int) {
	all := *ms
	i = sort.Search(len(all), func(i int) bool { return all[i].end > start })
	j = sort.Search(len(all), func(i int) bool { return all[i].start >= end })
	return i, max(i, j)
}

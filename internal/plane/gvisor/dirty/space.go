package dirty

import (
	"slices"
	"sort"
	"sync"

	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/platform"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
)

// A fault costs about as much as comparing minGrant bytes, so that much is made
// writable at once. Grants grow along a run of writes, and also once there are
// many, since each may take two of the mappings that the host allows a process.
const (
	minGrant       = 64 << 10
	maxRunGrant    = 8 << 20
	grantsToDouble = 512
)

// addressSpace maps clean pages read-only, whatever the kernel asks for.
type addressSpace struct {
	platform.AddressSpace
	tracker *Tracker

	mu       sync.Mutex
	mappings []mapping // in order; those of the memory file that the guest may write to
	grants   int       // since the last protect
	spared   int       // protects since it was last made to
	last     mapping   // the latest grant
}

type mapping struct {
	start, end int64 // addresses
	shift      int64 // from an address to its offset in the file
	access     hostarch.AccessType
	guarded    bool // read-only for now
}

func (m mapping) file() pages.Range { return pages.Range{Off: m.start + m.shift, Len: m.end - m.start} }

func (m mapping) clip(start, end int64) mapping {
	m.start, m.end = max(m.start, start), min(m.end, end)
	return m
}

func (m mapping) continuedBy(next mapping) bool {
	return m.end == next.start && m.shift == next.shift && m.access == next.access
}

// MapFile implements platform.AddressSpace.
func (s *addressSpace) MapFile(addr hostarch.Addr, f memmap.File, r memmap.FileRange, access hostarch.AccessType, precommit bool) error {
	m := mapping{start: int64(addr), end: int64(addr) + int64(r.Length()), shift: int64(r.Start) - int64(addr), access: access}
	if _, err := f.DataFD(r); err != nil { // waits for a restore, which makes pages clean
		return err
	}
	// No kill could interrupt the host while it filled more than the guest may have.
	precommit = precommit && r.Length() <= maxRunGrant
	s.mu.Lock()
	defer s.mu.Unlock()
	if f != memmap.File(s.tracker.memory) || !access.Write {
		s.forget(m.start, m.end)
		return s.AddressSpace.MapFile(addr, f, r, access, precommit)
	}
	// The kernel asks again for much that is mapped, whose grants are worth keeping.
	for _, old := range s.within(m.start, m.end) {
		if old.start <= m.start && old.shift == m.shift && old.access == access {
			m.start = old.end
		}
	}
	for _, old := range slices.Backward(s.within(m.start, m.end)) {
		if old.end >= m.end && old.shift == m.shift && old.access == access {
			m.end = old.start
		}
	}
	if m.start >= m.end {
		return nil
	}
	if m.end-m.start <= minGrant {
		s.tracker.soil(m.file())
	}
	m.guarded = s.tracker.anyClean(m.file())
	return s.install(m, precommit)
}

// Unmap implements platform.AddressSpace.
func (s *addressSpace) Unmap(addr hostarch.Addr, length uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget(int64(addr), int64(addr)+int64(length))
	s.AddressSpace.Unmap(addr, length)
}

// Release implements platform.AddressSpace.
func (s *addressSpace) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mappings = nil
	s.AddressSpace.Release()
	s.tracker.locked(func() { delete(s.tracker.spaces, s) })
}

// grant lets the guest write at addr, if only tracking kept it from that.
func (s *addressSpace) grant(addr int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.within(addr, addr+1)
	if len(found) == 0 || !found[0].guarded {
		return false
	}
	size := int64(minGrant) << min(s.grants/grantsToDouble, 16)
	start := addr &^ (size - 1)
	end := start + size
	if run := min(2*(s.last.end-s.last.start), maxRunGrant); start == s.last.end {
		end = max(end, start+run)
	} else if end == s.last.start {
		start = min(start, end-run)
	}
	m := found[0].clip(start, end)
	m.guarded = false
	s.grants, s.last = s.grants+1, m
	s.tracker.soil(m.file())
	return s.install(m, false) == nil
}

// protect guards every mapping that has a clean page. If those pages are at most
// spare bytes, it mostly leaves them dirty instead and returns their size: a
// small process writes the same pages again, and a fault costs more than a compare.
func (s *addressSpace) protect(spare int64) (spared int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants, s.last = 0, mapping{}
	var exposed []mapping
	for _, m := range s.mappings {
		if !m.guarded {
			if n := s.tracker.cleanBytes(m.file()); n > 0 {
				exposed, spared = append(exposed, m), spared+n
			}
		}
	}
	// It is guarded now and then, in case it has gone quiet.
	const sparings = 16
	if s.spared = (s.spared + 1) % sparings; spared > spare || s.spared == 0 {
		spared = 0
	}
	for _, m := range exposed {
		if m.guarded = true; spared > 0 || s.install(m, false) != nil {
			s.tracker.soil(m.file())
		}
	}
	return spared
}

// install maps m, and records it.
func (s *addressSpace) install(m mapping, precommit bool) error {
	access, file := m.access, m.file()
	if m.guarded {
		access.Read, access.Write = true, false
	}
	r := memmap.FileRange{Start: uint64(file.Off), End: uint64(file.End())}
	if err := s.AddressSpace.MapFile(hostarch.Addr(m.start), s.tracker.memory, r, access, precommit); err != nil {
		return err
	}
	i := s.forget(m.start, m.end)
	j := i
	if i > 0 && s.mappings[i-1].continuedBy(m) && s.mappings[i-1].guarded == m.guarded {
		i--
		m.start = s.mappings[i].start
	}
	if j < len(s.mappings) && m.continuedBy(s.mappings[j]) && s.mappings[j].guarded == m.guarded {
		m.end = s.mappings[j].end
		j++
	}
	s.mappings = slices.Replace(s.mappings, i, j, m)
	return nil
}

// forget drops what is recorded between two addresses, and returns the index of the gap.
func (s *addressSpace) forget(start, end int64) int {
	i, j := s.bounds(start, end)
	if i == j {
		return i
	}
	gap, kept := i, make([]mapping, 0, 2)
	if first := s.mappings[i]; first.start < start {
		gap, kept = i+1, append(kept, first.clip(first.start, start))
	}
	if last := s.mappings[j-1]; last.end > end {
		kept = append(kept, last.clip(end, last.end))
	}
	s.mappings = slices.Replace(s.mappings, i, j, kept...)
	return gap
}

func (s *addressSpace) within(start, end int64) []mapping {
	i, j := s.bounds(start, end)
	return s.mappings[i:j]
}

func (s *addressSpace) bounds(start, end int64) (i, j int) {
	i = sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].end > start })
	j = sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].start >= end })
	return i, max(i, j)
}

package dirty

import (
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/platform"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
)

// A fault costs about as much as comparing minGrant bytes, so that much is made
// writable at once. Grants grow along a run of writes, and also once there are
// many, since each may take two of the mappings that the host allows a process.
const (
	minGrant       = 64 << 10
	maxRunGrant    = 8 << 20
	grantsToDouble = 512
)

// addressSpace maps clean pages read-only, and absent ones from their packs, whatever the kernel asks for.
type addressSpace struct {
	platform.AddressSpace
	tracker *Tracker

	mu       sync.Mutex
	mappings mappings // those of the memory file that the guest may write to, or that had absent pages
	grants   int      // since the last protect
	spared   int      // protects since it was last made to
	last     mapping  // the latest grant
	lean     int      // how many mappings the last shed left
}

// MapFile implements platform.AddressSpace.
func (s *addressSpace) MapFile(addr hostarch.Addr, f memmap.File, r memmap.FileRange, access hostarch.AccessType, precommit bool) error {
	m := mapping{start: int64(addr), end: int64(addr) + int64(r.Length()), shift: int64(r.Start) - int64(addr), access: access}
	memory := s.tracker.memory
	ours := f == memmap.File(memory.MemoryFile)
	absent := ours && len(memory.Absent(m.file())) > 0
	if !absent {
		if _, err := f.DataFD(r); err != nil { // waits for a restore, which makes pages clean
			return err
		}
	}
	// No kill could interrupt the host while it filled more than the guest may have.
	precommit = precommit && r.Length() <= maxRunGrant
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ours || !access.Write && !absent {
		s.mappings.forget(m.start, m.end)
		return s.AddressSpace.MapFile(addr, f, r, access, precommit)
	}
	// The kernel asks again for much that is mapped, whose grants are worth keeping.
	for _, old := range s.mappings.within(m.start, m.end) {
		if old.start <= m.start && old.shift == m.shift && old.access == access {
			m.start = old.end
		}
	}
	for _, old := range slices.Backward(s.mappings.within(m.start, m.end)) {
		if old.end >= m.end && old.shift == m.shift && old.access == access {
			m.end = old.start
		}
	}
	if m.start >= m.end {
		return nil
	}
	if absent {
		s.withdraw(m)
		return nil
	}
	if m.end-m.start <= minGrant {
		s.tracker.soil(m.file())
	} else if s.tracker.anyClean(m.file()) {
		m.state = guarded
	}
	return s.install(m, precommit)
}

// Unmap implements platform.AddressSpace.
func (s *addressSpace) Unmap(addr hostarch.Addr, length uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mappings.forget(int64(addr), int64(addr)+int64(length))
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

// resolve makes an access at addr possible, if only this package kept the guest from it.
func (s *addressSpace) resolve(addr int64, access hostarch.AccessType) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.mappings.within(addr, addr+1)
	if len(found) == 0 || !found[0].access.Effective().SupersetOf(access) {
		return false
	}
	switch m := found[0]; {
	case m.state == deferred && !access.Write:
		return s.show(m, addr) == nil
	case m.state == open || !access.Write:
		return false
	case m.state == guarded:
		return s.grant(m.clip(s.nextGrant(addr))) == nil
	default:
		start, end := s.nextGrant(addr)
		return s.copyIn(s.mappings.widen(addr, start, end), true) == nil
	}
}

// nextGrant returns the addresses that a write at addr should make writable.
func (s *addressSpace) nextGrant(addr int64) (start, end int64) {
	size := int64(minGrant) << min(s.grants/grantsToDouble, 16)
	start = addr &^ (size - 1)
	end = start + size
	if run := min(2*(s.last.end-s.last.start), maxRunGrant); start == s.last.end {
		end = max(end, start+run)
	} else if end == s.last.start {
		start = min(start, end-run)
	}
	return start, end
}

// grant lets the guest write to m, of which no page is absent.
func (s *addressSpace) grant(m mapping) error {
	m = m.as(open)
	s.grants, s.last = s.grants+1, m
	s.tracker.soil(m.file())
	return s.install(m, false)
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
		if m.state == open {
			if n := pages.Total(s.tracker.cleanIn([]pages.Range{m.file()})); n > 0 {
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
		if spared > 0 || s.install(m.as(guarded), false) != nil {
			s.tracker.soil(m.file())
		}
	}
	return spared
}

// install maps m as its state says, and records it.
func (s *addressSpace) install(m mapping, precommit bool) error {
	addr, access, r := hostarch.Addr(m.start), m.access, m.file()
	if m.state != open {
		access.Read, access.Write = true, false
	}
	var file memmap.File = s.tracker.memory.MemoryFile
	if m.state == borrowed {
		file, r.Off = m.pack, r.Off+m.packShift
	}
	err := s.AddressSpace.MapFile(addr, file, memfile.Span(r), access, precommit)
	if err == nil {
		s.mappings.put(m)
	}
	return err
}

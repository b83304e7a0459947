package dirty

import (
	"slices"

	"gvisor.dev/gvisor/pkg/hostarch"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
)

const (
	// A fault on a deferred mapping shows borrowSize of it, or presentSize if none of that is absent.
	borrowSize, presentSize = 256 << 10, 2 << 20
	// Pages that lie in more than maxPlaces are loaded, which is then quicker than mapping them.
	maxPlaces = 8
	// maxPieces bounds the mappings that borrowing adds, since the host allows a process 65,530.
	maxPieces = 16 << 10
)

// show lets the guest read at addr, in the deferred mapping m.
func (s *addressSpace) show(m mapping, addr int64) error {
	memory := s.tracker.memory
	if m = m.around(addr, presentSize); len(memory.Absent(m.file())) == 0 {
		return s.install(m.as(guarded), false)
	}
	most := maxPlaces
	if s.lean > 0 { // or it would shed and borrow by turns
		most = 1
	}
	m = m.around(addr, borrowSize)
	stored := memory.Find(m.file(), most)
	for _, found := range stored {
		if part := m.showing(found.Range); found.Pack == nil && part.start <= addr && addr < part.end {
			return s.copyIn(part, false)
		}
	}
	var parts mappings
	parts.put(m.as(guarded))
	for _, found := range stored {
		part := m.showing(found.Range)
		if found.Pack != nil {
			part.state, part.pack, part.packShift = borrowed, found.Pack, found.Shift
		}
		parts.put(part)
	}
	for _, part := range slices.DeleteFunc(parts, func(part mapping) bool { return part.state == deferred }) {
		if err := s.install(part, false); err != nil {
			return err
		}
	}
	s.shed()
	return nil
}

// copyIn loads the pages of m, and lets the guest write to them if it wants to.
// It lets go of the lock meanwhile. The guest faults again for whatever is left to do.
func (s *addressSpace) copyIn(m mapping, write bool) error {
	memory, r := s.tracker.memory, memfile.Span(m.file())
	memory.IncRef(r, 0) // another thread may unmap them
	defer memory.DecRef(r)
	s.mu.Unlock()
	err := memory.Load(m.file())
	s.mu.Lock()
	if err != nil || !write || len(s.mappings.within(m.start, m.start+1)) == 0 || s.mappings.widen(m.start, m.start, m.end) != m {
		return err
	}
	return s.grant(m)
}

// recall unmaps the packs that show r, whose pages have just been loaded and may now change.
func (s *addressSpace) recall(r pages.Range) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var stale mappings
	for _, m := range s.mappings {
		if m = m.showing(r); m.state == borrowed && m.start < m.end {
			stale.put(m.as(deferred))
		}
	}
	for _, m := range stale {
		s.withdraw(m)
	}
	if len(stale) > 0 {
		s.shed()
	}
}

// shed defers all that is not open if there are too many pieces, which joins them again.
func (s *addressSpace) shed() {
	if len(s.mappings) <= s.lean+maxPieces {
		return
	}
	var joined mappings
	for _, m := range s.mappings {
		if m.state != open {
			m = m.as(deferred)
		}
		joined.put(m)
	}
	s.mappings, s.lean = slices.Clone(joined), len(joined)
	for _, m := range joined {
		if m.state == deferred {
			s.withdraw(m)
		}
	}
}

// withdraw defers m.
func (s *addressSpace) withdraw(m mapping) {
	s.AddressSpace.Unmap(hostarch.Addr(m.start), uint64(m.end-m.start))
	s.mappings.put(m.as(deferred))
}

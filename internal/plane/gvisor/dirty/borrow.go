package dirty

import (
	"slices"

	"gvisor.dev/gvisor/pkg/hostarch"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
)

const (
	// showSize bounds what one fault on a deferred mapping looks at.
	showSize = 2 << 20
	// maxPieces bounds the mappings that borrowing adds, since the host allows a process 65,530.
	maxPieces = 16 << 10
)

// show lets the guest read at addr, in the deferred mapping m.
func (s *addressSpace) show(m mapping, addr int64) error {
	if len(s.mappings) > s.lean+maxPieces {
		s.shed()
		return nil
	}
	memory, start := s.tracker.memory, addr&^(showSize-1)
	m = m.clip(start, start+showSize)
	off := addr&^(pages.Size-1) + m.shift
	for _, absent := range memory.Absent(m.file()) {
		switch {
		case absent.End() <= off:
			m.start = absent.End() - m.shift
		case absent.Off > off:
			m.end = min(m.end, absent.Off-m.shift)
		default:
			stored, err := memory.Find(absent, off)
			if err != nil || stored.Len == 0 { // a load ends the machine if the page is lost
				start = addr &^ (minGrant - 1)
				return s.copyIn(m.clip(start, start+minGrant), false)
			}
			m = m.showing(stored.Range)
			m.state, m.pack, m.packShift = borrowed, stored.Pack, stored.Shift
			return s.install(m, false)
		}
	}
	return s.install(m.as(guarded), false)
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
}

// shed defers all that is not open, which joins the pieces again.
func (s *addressSpace) shed() {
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

package dirty

import (
	"testing"

	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/platform"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
)

// unmapping notes the pages that are unmapped.
type unmapping struct {
	platform.AddressSpace
	gone pages.Set
}

func (u *unmapping) Unmap(addr hostarch.Addr, length uint64) {
	u.gone.Add(pages.Range{Off: int64(addr), Len: int64(length)})
}

// Each load in the middle of a borrowed mapping costs the host another.
func TestScatteredLoadsStayWithinTheHostsMappings(t *testing.T) {
	const shift, loads = 1 << 20, 3 * maxPieces
	whole := mapping{end: (2*loads + 2) * pages.Size, backing: backing{shift: shift, access: hostarch.ReadWrite, state: borrowed}}
	writable := mapping{start: whole.end, end: whole.end + pages.Size, backing: whole.as(open).backing}
	host := new(unmapping)
	s := &addressSpace{AddressSpace: host, mappings: mappings{whole, writable}}
	for i := range int64(loads) {
		page := pages.Range{Off: (2*i + 1) * pages.Size, Len: pages.Size}
		s.recall(pages.Range{Off: page.Off + shift, Len: page.Len})
		if !host.gone.Overlaps(page) {
			t.Fatalf("the page at %#x is still mapped from its pack", page.Off)
		} else if len(s.mappings) > maxPieces+2 {
			t.Fatalf("%d loads left %d mappings", i+1, len(s.mappings))
		}
	}
	if want := (mappings{whole.as(deferred), writable}); len(s.mappings) != 2 || s.mappings[0] != want[0] || s.mappings[1] != want[1] {
		t.Errorf("got %+v, want %+v", s.mappings, want)
	}
	if host.gone.Overlaps(pages.Range{Off: writable.start, Len: pages.Size}) {
		t.Error("a writable page was unmapped")
	}
}

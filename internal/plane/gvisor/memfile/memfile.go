// Package memfile is a guest's memory file: gVisor's own, with a save and a restore
// whose cost does not grow with it. It runs in the machine's kernel process.
//
// After a restore a page may be absent: it is still only in the checkpoint's packs, and
// a hole in the file. The guest can read it there. Anything else has it loaded first.
//
// Invariant: no page becomes absent once the guest has started.
package memfile

import (
	"os"
	"runtime"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
)

// ChunkSize is how much of the file gVisor maps at once.
const ChunkSize = 1 << 30

// File is a memory file.
type File struct {
	*pgalloc.MemoryFile
	standIn *pgalloc.MemoryFile // is always empty
	loader  *loader             // nil unless the guest was restored

	// gVisor's lock, and some of what it guards.
	mu        sync.Locker
	releasing *bool
	counted   *uint64
	counts    *uint64
}

// New returns the memory that is kept in file, which it empties.
func New(file *os.File) (*File, error) {
	standIn, err := pgalloc.NewMemoryFile(file, pgalloc.MemoryFileOpts{DisableIMAWorkAround: true})
	if err != nil {
		return nil, err
	}
	inner, err := pgalloc.NewMemoryFile(file, pgalloc.MemoryFileOpts{})
	if err != nil {
		return nil, err
	}
	return &File{
		MemoryFile: inner, standIn: standIn,
		mu: reach.Field[sync.Locker](inner, "mu"), releasing: reach.Field[*bool](inner, "haveWaste"),
		counted: reach.Field[*uint64](inner, "knownCommittedBytes"), counts: reach.Field[*uint64](inner, "commitSeq"),
	}, nil
}

// Used counts the bytes that the guest holds, absent or not.
func (f *File) Used() (int64, error) {
	present, err := f.TotalUsage()
	return int64(present) + f.Unloaded(), err
}

// AwaitRelease waits while freed pages are going back to the host.
func (f *File) AwaitRelease() {
	const spin = time.Millisecond // most releases are over sooner than any sleep
	f.mu.Lock()
	defer f.mu.Unlock()
	for began := time.Now(); *f.releasing; f.mu.Lock() {
		if f.mu.Unlock(); time.Since(began) < spin {
			runtime.Gosched()
		} else {
			time.Sleep(spin)
		}
	}
}

// Address returns where the kernel has mapped the page at off, which is not absent.
func (f *File) Address(off int64) (uintptr, error) {
	view, err := f.MapInternal(Span(pages.Range{Off: off, Len: pages.Size}), hostarch.Read)
	if err != nil {
		return 0, err
	}
	return view.Head().Addr(), nil
}

// Span returns r in gVisor's terms.
func Span(r pages.Range) memmap.FileRange {
	return memmap.FileRange{Start: uint64(r.Off), End: uint64(r.End())}
}

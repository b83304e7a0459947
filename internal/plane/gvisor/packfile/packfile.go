// Package packfile maps packs into a guest, read-only, so that all who map a block
// share the host's one copy of it.
package packfile

import (
	"math/bits"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// viewSize is how much of a pack the kernel maps at once for its own reads.
const viewSize = 1 << 30

// Set holds each pack that has been mapped from. The zero Set is empty.
type Set struct {
	mu    sync.Mutex
	files map[pack.ID]*File
}

// Get returns a pack of packs, which is the same Reader at each call.
func (p *Set) Get(packs *pack.Reader, id pack.ID) (*File, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.files[id]; f != nil {
		return f, nil
	}
	file, err := packs.File(id)
	if err != nil {
		return nil, err
	}
	if p.files == nil {
		p.files = map[pack.ID]*File{}
	}
	p.files[id] = &File{packs: packs, id: id, fd: int(file.Fd()), views: map[uint64][]byte{}}
	if !packs.Whole(id) {
		p.files[id].windows = map[int64]uint64{}
	}
	return p.files[id], nil
}

// File is a pack as a memmap.File. It stays open for good, so it counts no references.
type File struct {
	memmap.DefaultMemoryType
	memmap.NoBufferedIOFallback
	packs *pack.Reader
	id    pack.ID
	fd    int

	mu      sync.Mutex
	views   map[uint64][]byte
	windows map[int64]uint64 // the answers of Reader.Mappable; nil if all can be mapped
}

// Mappable returns the part of within, around the block at off, that can be mapped. It may be empty.
func (f *File) Mappable(within memmap.FileRange, off uint64) (_ memmap.FileRange, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.windows == nil {
		return within, nil
	}
	window := int64(off / pack.Window)
	blocks, ok := f.windows[window]
	if !ok {
		if blocks, err = f.packs.Mappable(f.id, window); err != nil {
			return within, err
		}
		f.windows[window] = blocks
	}
	n := off % pack.Window / pack.BlockSize
	after, before := uint64(bits.TrailingZeros64(^(blocks >> n))), uint64(bits.LeadingZeros64(^(blocks << (64 - n))))
	if after == 0 {
		return memmap.FileRange{}, nil
	}
	return within.Intersect(memmap.FileRange{Start: off - before*pack.BlockSize, End: off + after*pack.BlockSize}), nil
}

// IncRef implements memmap.File.
func (*File) IncRef(memmap.FileRange, uint32) {}

// DecRef implements memmap.File.
func (*File) DecRef(memmap.FileRange) {}

// FD implements memmap.File.
func (f *File) FD() int { return f.fd }

// DataFD implements memmap.File.
func (f *File) DataFD(memmap.FileRange) (int, error) { return f.fd, nil }

// MapInternal implements memmap.File.
func (f *File) MapInternal(r memmap.FileRange, access hostarch.AccessType) (safemem.BlockSeq, error) {
	if access.Write {
		return safemem.BlockSeq{}, &memmap.BusError{Err: linuxerr.EROFS}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var blocks []safemem.Block
	for base := r.Start &^ (viewSize - 1); base < r.End; base += viewSize {
		if f.views[base] == nil {
			view, err := unix.Mmap(f.fd, int64(base), viewSize, unix.PROT_READ, unix.MAP_SHARED)
			if err != nil {
				return safemem.BlockSeq{}, err
			}
			f.views[base] = view
		}
		blocks = append(blocks, safemem.BlockFromUnsafeSlice(f.views[base][max(r.Start, base)-base:min(r.End-base, viewSize)]))
	}
	return safemem.BlockSeqFromSlice(blocks), nil
}

package diskfs

import (
	"math/bits"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// viewSize is how much of a pack the kernel maps at once for its own reads.
const viewSize = 1 << 30

// packFiles holds each pack that the guest has mapped from.
type packFiles struct {
	mu    sync.Mutex
	files map[pack.ID]*packFile
}

func (p *packFiles) get(packs *pack.Reader, id pack.ID) (*packFile, error) {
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
		p.files = map[pack.ID]*packFile{}
	}
	p.files[id] = &packFile{packs: packs, id: id, fd: int(file.Fd()), views: map[uint64][]byte{}}
	if !packs.Whole(id) {
		p.files[id].windows = map[int64]uint64{}
	}
	return p.files[id], nil
}

// packFile is a pack as a memmap.File. It stays open for good, so it counts no references.
type packFile struct {
	memmap.DefaultMemoryType
	memmap.NoBufferedIOFallback
	packs *pack.Reader
	id    pack.ID
	fd    int

	mu      sync.Mutex
	views   map[uint64][]byte
	windows map[int64]uint64 // the answers of Reader.Mappable; nil if all can be mapped
}

// mappable returns the part of e around off that can be mapped, which may be none.
func (f *packFile) mappable(e disk.Extent, off int64) (_ disk.Extent, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.windows == nil {
		return e, nil
	}
	at := e.PackOff + off - e.Off
	blocks, ok := f.windows[at/pack.Window]
	if !ok {
		if blocks, err = f.packs.Mappable(f.id, at/pack.Window); err != nil {
			return e, err
		}
		f.windows[at/pack.Window] = blocks
	}
	n := at % pack.Window / pack.BlockSize
	after, before := bits.TrailingZeros64(^(blocks >> n)), bits.LeadingZeros64(^(blocks << (64 - n)))
	if after == 0 {
		return disk.Extent{}, nil
	}
	return e.Slice(off-int64(before)*pack.BlockSize, off+int64(after)*pack.BlockSize), nil
}

func (*packFile) IncRef(memmap.FileRange, uint32)        {}
func (*packFile) DecRef(memmap.FileRange)                {}
func (f *packFile) FD() int                              { return f.fd }
func (f *packFile) DataFD(memmap.FileRange) (int, error) { return f.fd, nil }

func (f *packFile) MapInternal(r memmap.FileRange, access hostarch.AccessType) (safemem.BlockSeq, error) {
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

package disk

import (
	"math"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// MaxFileSize bounds the size of a file, holes included.
const MaxFileSize = 1 << 44

// Extent says where a run of a file's blocks is. Its offsets and length are
// multiples of pack.BlockSize.
type Extent struct {
	Off, Len int64
	Pack     pack.ID // zero if the run reads as zeros
	PackOff  int64
}

// End returns the file offset just past the extent.
func (e Extent) End() int64 { return e.Off + e.Len }

// Slice returns the part of e between two file offsets.
func (e Extent) Slice(lo, hi int64) Extent {
	lo, hi = max(lo, e.Off), min(hi, e.End())
	return Extent{Off: lo, Len: hi - lo, Pack: e.Pack, PackOff: e.PackOff + lo - e.Off}
}

func (e Extent) valid() bool {
	return (e.Off|e.Len|e.PackOff)%pack.BlockSize == 0 && e.Len > 0 && e.Len <= MaxFileSize &&
		e.Off >= 0 && e.Off <= MaxFileSize-e.Len && e.PackOff >= 0 && e.PackOff <= math.MaxInt64-e.Len
}

// ExtentAt returns the extent or hole that holds the byte at off. A hole starts
// at off's block.
func (fs *FS) ExtentAt(ino Ino, off int64) (_ Extent, err error) {
	if off < 0 || off >= MaxFileSize {
		return Extent{}, syscall.EINVAL
	}
	fs.mu.Lock()
	defer fs.done(&err)
	e, _ := fs.extentAt(ino, off)
	return e, nil
}

// SetContents gives an empty file a size, and ascending extents in packs that
// are already written, which is how images share their layers.
func (fs *FS) SetContents(ino Ino, size int64, extents ...Extent) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	a, err := fs.regular(ino)
	if err != nil {
		return err
	}
	if size > MaxFileSize {
		return syscall.EFBIG
	}
	if size < 0 || a.Size > 0 || a.Allocated > 0 {
		return syscall.EINVAL
	}
	for i, e := range extents {
		if !e.valid() || e.End() > pack.Align(size) || i > 0 && e.Off < extents[i-1].End() {
			return syscall.EINVAL
		}
	}
	for _, e := range extents {
		fs.insert(&a, e)
	}
	a.Size = size
	fs.putAttr(a)
	return nil
}

// extentAt also reports whether the run counts as used. Those with no pack do
// if Reserve made them.
func (fs *FS) extentAt(ino Ino, off int64) (_ Extent, allocated bool) {
	next, ok := fs.nextExtent(ino, off)
	if ok && next.Off <= off {
		return next, true
	}
	hole := Extent{Off: floor(off), Len: MaxFileSize - floor(off)}
	if ok {
		hole.Len = next.Off - hole.Off
	}
	return hole, false
}

// nextExtent returns the first extent that ends after off.
func (fs *FS) nextExtent(ino Ino, off int64) (Extent, bool) {
	end, val, ok := fs.first(ino, kindExtent, ordinal(off+1))
	if !ok {
		return Extent{}, false
	}
	var f [3]int64
	ok = decode(val, f[:])
	e := Extent{Off: int64(parseOrdinal(end)) - f[0], Len: f[0], Pack: pack.ID(f[1]), PackOff: f[2]}
	if !ok || len(end) != 8 || !e.valid() {
		_ = fs.damaged(ino, "has a bad extent") // done reports it
		return Extent{}, false
	}
	return e, true
}

func (fs *FS) putExtent(ino Ino, e Extent) {
	fs.tree.Put(key(ino, kindExtent, ordinal(e.End())), encode(e.Len, int64(e.Pack), e.PackOff))
}

func (fs *FS) deleteExtent(ino Ino, e Extent) {
	fs.tree.Delete(key(ino, kindExtent, ordinal(e.End())))
}

// insert fills a hole with e, joining it to the extent before if they are one run.
func (fs *FS) insert(a *Attr, e Extent) {
	a.Allocated += e.Len
	fs.root.Used += e.Len
	if e.Off > 0 {
		prev, ok := fs.extentAt(a.Ino, e.Off-1)
		if ok && prev.Pack == e.Pack && prev.PackOff+prev.Len == e.PackOff && fs.log.mutable(prev) == fs.log.mutable(e) {
			fs.deleteExtent(a.Ino, prev)
			prev.Len += e.Len
			e = prev
		}
	}
	fs.putExtent(a.Ino, e)
}

// unmap makes a hole between two block boundaries.
func (fs *FS) unmap(a *Attr, lo, hi int64) {
	for a.Allocated > 0 && lo < hi {
		e, ok := fs.nextExtent(a.Ino, lo)
		if !ok || e.Off >= hi {
			return
		}
		fs.deleteExtent(a.Ino, e)
		if e.Off < lo {
			fs.putExtent(a.Ino, e.Slice(e.Off, lo))
		}
		if e.End() > hi {
			fs.putExtent(a.Ino, e.Slice(hi, e.End()))
		}
		gone := e.Slice(lo, hi)
		if fs.log.mutable(gone) {
			fs.log.release(run{gone.PackOff, gone.Len})
		}
		a.Allocated -= gone.Len
		fs.root.Used -= gone.Len
		lo = gone.End()
	}
}

func (fs *FS) regular(ino Ino) (Attr, error) {
	a, err := fs.attr(ino)
	switch {
	case err != nil || a.Type() == syscall.S_IFREG:
		return a, err
	case a.IsDir():
		return a, syscall.EISDIR
	}
	return a, syscall.EINVAL
}

func floor(off int64) int64 { return off &^ (pack.BlockSize - 1) }

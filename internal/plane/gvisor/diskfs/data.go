package diskfs

import (
	"io"

	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// cursor moves a file's data to and from the guest's memory.
type cursor struct {
	*inode
	off int64
}

// ReadToBlocks implements safemem.Reader.
func (c *cursor) ReadToBlocks(dsts safemem.BlockSeq) (uint64, error) {
	c.dataMu.RLock()
	defer c.dataMu.RUnlock()
	return safemem.FromIOReader{Reader: c}.ReadToBlocks(dsts)
}

// WriteFromBlocks implements safemem.Writer.
func (c *cursor) WriteFromBlocks(srcs safemem.BlockSeq) (done uint64, err error) {
	c.dataMu.Lock()
	defer c.dataMu.Unlock()
	// A block that is itself a mapped file is copied to the heap first.
	const piece = 1 << 20
	for ; !srcs.IsEmpty() && err == nil; srcs = srcs.DropFirst(piece) {
		var n uint64
		n, err = safemem.FromIOWriter{Writer: c}.WriteFromBlocks(srcs.TakeFirst(piece))
		done += n
	}
	return done, err
}

func (c *cursor) Read(p []byte) (int, error) {
	if c.off >= c.size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), c.size-c.off)]
	if err := c.fs.Disk.ReadAt(c.id(), p, c.off); err != nil {
		return 0, errno(err)
	}
	err := c.eachCached(c.off, c.off+int64(len(p)), func(off int64, page []byte) error {
		copy(p[off-c.off:], page)
		return nil
	})
	c.off += int64(len(p))
	return len(p), err
}

func (c *cursor) Write(p []byte) (int, error) {
	n, failed := c.fs.Disk.WriteAt(c.id(), p, c.off)
	if n == 0 {
		return 0, errno(failed)
	}
	err := c.eachCached(c.off, c.off+int64(n), func(off int64, page []byte) error {
		copy(page, p[off-c.off:])
		return nil
	})
	c.off += int64(n)
	c.size = max(c.size, c.off)
	if err != nil {
		return n, err
	}
	return n, errno(failed)
}

func (i *inode) length() int64 {
	i.dataMu.RLock()
	defer i.dataMu.RUnlock()
	return i.size
}

func (i *inode) truncate(size int64) error {
	i.writeMu.Lock()
	defer i.writeMu.Unlock()
	return i.resize(size)
}

// resize sets the file's size. The caller holds i.writeMu.
func (i *inode) resize(size int64) error {
	// Freed blocks go to other files, so nobody may still have them mapped.
	i.dataMu.Lock()
	old := i.size
	i.size = min(old, size)
	i.dataMu.Unlock()
	cut := pages(pack.Align(size), old)
	if size < old {
		i.mapsMu.Lock()
		i.invalidate(cut, true)
		i.mapsMu.Unlock()
		defer i.moved(size, size+1) // the last block is rewritten, to end in zeros
	}

	i.dataMu.Lock()
	defer i.dataMu.Unlock()
	if err := i.fs.Disk.Truncate(i.id(), size); err != nil {
		i.size = old
		return errno(err)
	}
	i.cached.Truncate(uint64(i.size), i.fs.Memory)
	i.size = size
	return nil
}

// seek returns the first offset at or after off that is data, or that is a hole.
func (i *inode) seek(off int64, wantData bool) (int64, error) {
	i.dataMu.RLock()
	defer i.dataMu.RUnlock()
	if off < 0 || off >= i.size {
		return 0, linuxerr.ENXIO
	}
	for off < i.size {
		e, err := i.fs.Disk.ExtentAt(i.id(), off)
		if err != nil {
			return 0, errno(err)
		}
		if isData := e.Pack != 0 || !i.dirty.IsEmptyRange(extentRange(e)); isData == wantData {
			return off, nil
		}
		off = e.End()
	}
	if wantData {
		return 0, linuxerr.ENXIO
	}
	return i.size, nil
}

// pages returns the whole pages that cover a range of bytes.
func pages(off, end int64) memmap.MappableRange {
	return memmap.MappableRange{Start: uint64(off &^ (pack.BlockSize - 1)), End: uint64(pack.Align(max(off, end)))}
}

func extentRange(e disk.Extent) memmap.MappableRange { return pages(e.Off, e.End()) }

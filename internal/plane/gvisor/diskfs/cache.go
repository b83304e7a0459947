package diskfs

import (
	"bytes"
	"slices"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/usage"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// The cache holds pages of a mapped file in the guest's memory. A cached page
// outranks the disk's copy. The cache is emptied when the last mapping goes and
// at each checkpoint, so it is never saved.

// cacheWindow is how much one fault reads in, or marks as dirty.
const cacheWindow = 256 << 10

func (i *inode) translateCached(ctx context.Context, off uint64, allowed memmap.MappableRange, access hostarch.AccessType) (memmap.Translation, error) {
	first := off &^ (cacheWindow - 1)
	window := allowed.Intersect(memmap.MappableRange{Start: first, End: first + cacheWindow})
	_, err := i.cached.Fill(ctx, window, window, uint64(i.size), i.fs.Memory,
		pgalloc.AllocOpts{Kind: usage.PageCache, Mode: pgalloc.AllocateAndWritePopulate},
		func(_ context.Context, dsts safemem.BlockSeq, off uint64) (uint64, error) {
			dst := dsts.Head().ToSlice()
			if err := i.fs.Disk.ReadAt(i.id(), dst, int64(off)); err != nil {
				return 0, errno(err)
			}
			return uint64(len(dst)), nil
		})
	seg := i.cached.FindSegment(off)
	if !seg.Ok() {
		return memmap.Translation{}, err
	}
	window = window.Intersect(seg.Range())
	t := memmap.Translation{Source: window, File: i.fs.Memory, Offset: seg.FileRangeOf(window).Start, Perms: hostarch.ReadExecute}
	if !access.Write {
		return t, nil
	}
	// A full disk is reported now, as SIGBUS, since a write-back cannot report it.
	if err := i.fs.Disk.Reserve(i.id(), int64(window.Start), int64(window.End)); err != nil {
		return t, errno(err)
	}
	i.dirty.MarkDirty(window)
	t.Perms = hostarch.AnyAccess
	return t, i.modified(false)
}

// eachCached visits the cached bytes between two offsets. The caller holds i.dataMu.
func (i *inode) eachCached(off, end int64, visit func(off int64, b []byte) error) error {
	want := memmap.MappableRange{Start: uint64(off), End: uint64(max(off, end))}
	for seg := i.cached.LowerBoundSegment(want.Start); seg.Ok() && seg.Start() < want.End; seg = seg.NextSegment() {
		r := seg.Range().Intersect(want)
		if r.Length() == 0 {
			continue
		}
		blocks, err := i.fs.Memory.MapInternal(seg.FileRangeOf(r), hostarch.ReadWrite)
		for at := int64(r.Start); err == nil && !blocks.IsEmpty(); blocks = blocks.Tail() {
			err = visit(at, blocks.Head().ToSlice())
			at += int64(blocks.Head().Len())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (i *inode) caching() bool {
	i.dataMu.RLock()
	defer i.dataMu.RUnlock()
	return !i.cached.IsEmpty()
}

// flush empties the cache of a file that may be mapped. The kernel must be paused.
func (i *inode) flush() error {
	if !i.caching() {
		return nil
	}
	i.mapsMu.Lock()
	defer i.mapsMu.Unlock()
	i.mappings.InvalidateAll(memmap.InvalidateOpts{})
	i.dataMu.Lock()
	defer i.dataMu.Unlock()
	return i.evict()
}

// evict empties the cache, which nothing maps. The caller holds i.dataMu.
func (i *inode) evict() error {
	if i.cached.IsEmpty() && i.dirty.IsEmpty() {
		return nil
	}
	for seg := i.dirty.FirstSegment(); seg.Ok(); seg = seg.NextSegment() {
		if err := i.eachCached(int64(seg.Start()), min(int64(seg.End()), i.size), i.writeBack); err != nil {
			return err
		}
	}
	i.dirty.RemoveAllAndAccount()
	i.cached.DropAll(i.fs.Memory)
	return nil
}

// writeBack stores the pages of b that differ from the disk's, so that history
// grows by what changed rather than by whole windows.
func (i *inode) writeBack(off int64, b []byte) error {
	stored := make([]byte, min(len(b), cacheWindow))
	for window := range slices.Chunk(b, cacheWindow) {
		if err := i.fs.Disk.ReadAt(i.id(), stored[:len(window)], off); err != nil {
			return err
		}
		differs := func(at int) bool {
			end := min(at+pack.BlockSize, len(window))
			return at < end && !bytes.Equal(window[at:end], stored[at:end])
		}
		for at := 0; at < len(window); at += pack.BlockSize {
			first := at
			for differs(at) {
				at += pack.BlockSize
			}
			if _, err := i.fs.Disk.WriteAt(i.id(), window[first:min(at, len(window))], off+int64(first)); err != nil {
				return err
			}
		}
		off += int64(len(window))
	}
	return nil
}

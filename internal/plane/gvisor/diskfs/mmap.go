package diskfs

import (
	"io"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/memmap"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// A file is mapped straight from its packs, read-only, so every sandbox of an
// image shares one copy of each program. That cannot serve a hole, a cold block,
// or a file that someone may write through a mapping: those go through the cache.

// AddMapping implements memmap.Mappable.
func (i *inode) AddMapping(_ context.Context, ms memmap.MappingSpace, ar hostarch.AddrRange, off uint64, writable bool) error {
	i.mapsMu.Lock()
	defer i.mapsMu.Unlock()
	if writable {
		i.dataMu.Lock()
		first := i.writable == 0
		i.writable += uint64(ar.Length())
		i.dataMu.Unlock()
		if first {
			i.mappings.InvalidateAll(memmap.InvalidateOpts{})
		}
	}
	i.mappings.AddMapping(ms, ar, off, writable)
	return nil
}

// CopyMapping implements memmap.Mappable.
func (i *inode) CopyMapping(ctx context.Context, ms memmap.MappingSpace, _, dst hostarch.AddrRange, off uint64, writable bool) error {
	return i.AddMapping(ctx, ms, dst, off, writable)
}

// RemoveMapping implements memmap.Mappable.
func (i *inode) RemoveMapping(_ context.Context, ms memmap.MappingSpace, ar hostarch.AddrRange, off uint64, writable bool) {
	i.mapsMu.Lock()
	defer i.mapsMu.Unlock()
	i.mappings.RemoveMapping(ms, ar, off, writable)
	i.dataMu.Lock()
	defer i.dataMu.Unlock()
	if writable {
		i.writable -= uint64(ar.Length())
	}
	if i.mappings.IsEmpty() {
		if err := i.evict(); err != nil {
			log.Warningf("write back inode %d: %v", i.ino, err) // it stays cached, for the next flush
		}
	}
}

// Translate implements memmap.Mappable.
func (i *inode) Translate(ctx context.Context, required, optional memmap.MappableRange, access hostarch.AccessType) ([]memmap.Translation, error) {
	i.dataMu.Lock()
	defer i.dataMu.Unlock()
	i.translated.Store(true)
	end := uint64(pack.Align(i.size))
	var found []memmap.Translation
	for off := required.Start; off < required.End; {
		if off >= end {
			return found, &memmap.BusError{Err: io.EOF}
		}
		// Only the first translation may reach back.
		allowed := memmap.MappableRange{Start: off, End: min(optional.End, end)}
		if len(found) == 0 {
			allowed.Start = optional.Start
		}
		t, err := i.translate(ctx, off, allowed, access)
		if err != nil {
			return found, &memmap.BusError{Err: err}
		}
		found, off = append(found, t), t.Source.End
	}
	return found, nil
}

// translate returns the backing of the page at off, and of as much around it as is convenient.
func (i *inode) translate(ctx context.Context, off uint64, allowed memmap.MappableRange, access hostarch.AccessType) (memmap.Translation, error) {
	if _, gap := i.cached.Find(off); gap.Ok() && i.writable == 0 {
		e, err := i.fs.Disk.ExtentAt(i.id(), int64(off))
		if err != nil {
			return memmap.Translation{}, errno(err)
		}
		if e.Pack != 0 {
			file, err := i.fs.files.Get(i.fs.Packs, e.Pack)
			if err != nil {
				return memmap.Translation{}, errno(err)
			}
			r, shift := extentRange(e).Intersect(gap.Range()).Intersect(allowed), uint64(e.PackOff-e.Off)
			part, err := file.Mappable(memmap.FileRange{Start: r.Start + shift, End: r.End + shift}, off+shift)
			if err != nil {
				return memmap.Translation{}, errno(err)
			}
			if part.Length() > 0 {
				r = memmap.MappableRange{Start: part.Start - shift, End: part.End - shift}
				return memmap.Translation{Source: r, File: file, Offset: part.Start, Perms: hostarch.ReadExecute}, nil
			}
		}
	}
	return i.translateCached(ctx, off, allowed, access)
}

// MayUseHugepages implements memmap.Mappable.
func (*inode) MayUseHugepages() bool { return false }

// InvalidateUnsavable implements memmap.Mappable.
func (i *inode) InvalidateUnsavable(context.Context) error {
	i.mapsMu.Lock()
	defer i.mapsMu.Unlock()
	if i.translated.Swap(false) { // this is called once for each mapping of the file
		i.mappings.InvalidateAll(memmap.InvalidateOpts{})
	}
	return nil
}

// moved follows a write, which may have put blocks in a new place.
func (i *inode) moved(off, end int64) {
	i.mapsMu.Lock()
	defer i.mapsMu.Unlock()
	if i.writable == 0 { // else all goes through the cache, which the write has updated
		i.invalidate(pages(off, end), false)
	}
}

func (i *inode) invalidate(r memmap.MappableRange, private bool) {
	if r.Length() > 0 {
		i.mappings.Invalidate(r, memmap.InvalidateOpts{InvalidatePrivate: private})
	}
}

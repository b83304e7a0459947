package roms

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/store"
)

const (
	// A ROM's share of a pack is a scrap if it is smaller than this.
	scrapSize = 4 << 20
	// maxScraps is how many packs a ROM may depend on for scraps alone.
	maxScraps = 16
)

// Every user of a sandbox can read a ROM, whatever the uploader's umask.
var modes = map[string]uint32{
	api.ROMFile: syscall.S_IFREG | 0o644, api.ROMExecutable: syscall.S_IFREG | 0o755,
	api.ROMDirectory: syscall.S_IFDIR | 0o755, api.ROMSymlink: syscall.S_IFLNK | 0o777,
}

// composer builds the disk of one ROM, and fills in the counts of its record.
type composer struct {
	index *index
	rom   *store.ROM

	chunks   map[string]store.Chunk // by hash
	retained []pack.Span
}

// compose returns a manifest whose packs stay until close.
func (c *composer) compose(ctx context.Context, entries []*api.ROMEntry) (*history.Manifest, error) {
	if err := c.locate(ctx, entries); err != nil {
		return nil, err
	}
	if err := c.gatherScraps(ctx); err != nil {
		return nil, err
	}
	w, err := c.index.packs.Create()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	reader := c.index.packs.Reader([]pack.Span{w.Sealed()})
	defer reader.Close()
	c.rom.CreatedAt = time.Now().UTC()
	fs := disk.Open(disk.Options{Packs: reader, Log: w.File, LogID: w.ID, Now: c.rom.CreatedAt.UnixNano})
	dirs := map[string]disk.Ino{"": disk.RootIno}
	for _, e := range entries {
		a, err := fs.Create(dirs[parent(e.Path)], path.Base(e.Path), disk.Attr{Mode: modes[e.Type]}, e.Target)
		if err != nil {
			return nil, err
		}
		if a.IsDir() {
			dirs[e.Path] = a.Ino
		} else if err := c.fill(fs, a.Ino, e); err != nil {
			return nil, err
		}
	}
	root, size, err := fs.Commit()
	if err != nil {
		return nil, err
	}
	metadata, err := w.Finish(size)
	if err != nil {
		return nil, err
	}
	c.index.packs.Retain(metadata)
	c.retained = append(c.retained, metadata)
	packs := slices.AppendSeq([]pack.Span{metadata}, maps.Keys(c.shares()))
	return &history.Manifest{Org: c.rom.Org, Disk: root, Packs: packs, NoMemory: "it is a ROM"}, nil
}

func (c *composer) close() { c.index.packs.Release(c.retained...) }

// locate finds every chunk, and retains and checks its pack.
func (c *composer) locate(ctx context.Context, entries []*api.ROMEntry) error {
	var hashes []string
	for _, e := range entries {
		hashes = append(hashes, e.Chunks...)
	}
	var err error
	if c.chunks, err = c.index.store.Chunks(c.rom.Org, hashes); err != nil {
		return err
	}
	for _, e := range entries {
		for _, hash := range e.Chunks {
			if chunk, ok := c.chunks[hash]; ok && slices.Contains(c.retained, chunk.Pack) {
				continue
			}
			chunk, err := c.find(ctx, hash)
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if chunk == nil {
				return api.Errorf(api.WrongState, "chunk %s of %.256q is not stored; upload the missing chunks, and send the listing again", hash, e.Path)
			}
			c.chunks[hash] = *chunk
		}
	}
	var failed error
	for _, sp := range c.retained {
		err := c.index.packs.Verify(sp)
		if failed = errors.Join(failed, err); errors.Is(err, pack.ErrDamaged) {
			c.index.forget(sp)
		}
	}
	return failed
}

// find returns a chunk in a retained pack, or nil.
func (c *composer) find(ctx context.Context, hash string) (*store.Chunk, error) {
	for gone := pack.ID(0); ; {
		chunk, err := c.index.store.Chunk(c.rom.Org, hash)
		if chunk == nil || chunk.Pack.ID == gone {
			return nil, err
		} else if ok, err := c.retain(ctx, chunk.Pack); ok || err != nil {
			return chunk, err
		}
		gone = chunk.Pack.ID // forgotten just now, but there may be another copy
	}
}

func (c *composer) retain(ctx context.Context, sp pack.Span) (bool, error) {
	if slices.Contains(c.retained, sp) {
		return true, nil
	}
	ok, err := c.index.obtain(ctx, sp)
	if ok {
		c.retained = append(c.retained, sp)
	}
	return ok, err
}

// shares returns how much the ROM needs of each pack.
func (c *composer) shares() map[pack.Span]int64 {
	shares := map[pack.Span]int64{}
	for _, chunk := range c.chunks {
		shares[chunk.Pack] += pack.Align(chunk.Size)
	}
	return shares
}

// gatherScraps copies scraps into one new pack. Packs are freed whole, so a shared
// licence file would otherwise keep a data set alive, and a ROM that is uploaded
// after each edit would come to need a pack for every edit.
func (c *composer) gatherScraps(ctx context.Context) error {
	scraps := c.shares()
	maps.DeleteFunc(scraps, func(_ pack.Span, share int64) bool { return share >= scrapSize })
	if len(scraps) <= maxScraps {
		maps.DeleteFunc(scraps, func(sp pack.Span, share int64) bool { return sp.Size-share < scrapSize })
	}
	if len(scraps) == 0 {
		return nil
	}
	reader := c.index.packs.Reader(c.retained)
	defer reader.Close()
	copies, err := c.index.write(c.rom.Org, func(take func([]byte) error) error {
		buf := make([]byte, api.ROMChunkSize)
		for _, chunk := range c.chunks {
			if scraps[chunk.Pack] == 0 {
				continue
			}
			if err := reader.ReadAt(chunk.Pack.ID, buf[:chunk.Size], chunk.Off); err != nil {
				return err
			}
			if err := take(buf[:chunk.Size]); err != nil {
				return err
			}
		}
		return nil
	}, func(string) (bool, error) { return true, nil })
	if err != nil {
		return err
	}
	if ok, err := c.retain(ctx, copies[0].Pack); !ok {
		return err
	}
	for _, chunk := range copies {
		c.chunks[chunk.SHA256] = chunk
	}
	return nil
}

// fill points a file at its chunks.
func (c *composer) fill(fs *disk.FS, ino disk.Ino, e *api.ROMEntry) error {
	if c.rom.Files++; len(e.Chunks) == 0 {
		return nil
	}
	var size int64
	extents := make([]disk.Extent, len(e.Chunks))
	for i, hash := range e.Chunks {
		if size%api.ROMChunkSize != 0 {
			return api.Errorf(api.Validation, "%.256q has a short chunk before its last; cut files every %d bytes", e.Path, api.ROMChunkSize)
		}
		chunk := c.chunks[hash]
		extents[i] = disk.Extent{Off: size, Len: pack.Align(chunk.Size), Pack: chunk.Pack.ID, PackOff: chunk.Off}
		size += chunk.Size
	}
	c.rom.SizeBytes += size
	return fs.SetContents(ino, size, extents...)
}

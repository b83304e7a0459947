package disk

import (
	"bytes"
	"fmt"

	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/tree"
)

// Reach visits the run of a pack that an entry of a disk's tree refers to, if any.
func Reach(key, val string, visit tree.Visit) error {
	e, err := storedRun(key, val)
	if e.Pack == 0 {
		return err
	}
	return visit(e.Pack, e.PackOff, e.Len)
}

// storedRun returns where an entry's blocks lie, which is in no pack unless it is an extent.
func storedRun(key, val string) (Extent, error) {
	if len(key) < keyPrefix || key[keyPrefix-1] != kindExtent {
		return Extent{}, nil
	}
	var f [3]int64
	ok := decode(val, f[:])
	if e := (Extent{Len: f[0], Pack: pack.ID(f[1]), PackOff: f[2]}); ok && e.valid() {
		return e, nil
	}
	return Extent{}, fmt.Errorf("%w: a bad extent", pack.ErrDamaged)
}

// fold counts the log among the disk's packs, and empties some others if there are many.
func (fs *FS) fold() {
	if fs.root.Logs++; fs.root.Logs <= tree.ManyPacks+1 {
		return
	}
	// A failure costs nothing but the folding, which the next machine tries again.
	if left, err := fs.tree.Fold(fs.root.Tree, tree.Folder{Reach: Reach, Move: fs.move}); err == nil {
		fs.root.Logs = left + 1
	}
}

func (fs *FS) move(key, val string, from map[pack.ID]bool) (string, error) {
	e, err := storedRun(key, val)
	if err != nil || !from[e.Pack] {
		return val, err
	}
	if err := fs.log.floor.Take(fs.log.file, e.Len); err != nil {
		return val, err
	}
	b, off := make([]byte, e.Len), fs.log.end
	if err := fs.read(e, b, 0); err != nil {
		return val, err
	}
	return encode(e.Len, int64(fs.log.id), off), fs.log.append(b)
}

// onlyMoved reports whether a changed entry is an extent that holds the same bytes
// as before, as one that was folded does. It charges the differ for reading them.
func (d *differ) onlyMoved(c tree.Change) bool {
	if !c.InOld || !c.InNew || d.edited[Ino(parseOrdinal(c.Key))] {
		return false
	}
	old, _ := storedRun(c.Key, c.Old)
	e, _ := storedRun(c.Key, c.New)
	if old.Pack == 0 || e.Pack == 0 || old.Len != e.Len || e.Len > tree.FoldLimit {
		return false
	}
	d.budget -= int(e.Len / pack.Window)
	before, after := make([]byte, e.Len), make([]byte, e.Len)
	return d.from.read(old, before, 0) == nil && d.to.read(e, after, 0) == nil && bytes.Equal(before, after)
}

package disk

import (
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Root identifies one committed state of a file system. The zero Root is an
// empty one.
type Root struct {
	Tree    pack.Ref `json:"tree"`
	LastIno Ino      `json:"last_inode"`
	Used    int64    `json:"used_bytes"`
	// Image is what was used before the first limit was set, which limits leave out.
	Image int64 `json:"image_bytes"`
	// Logs is at least the number of machines' packs that the tree refers to.
	Logs int `json:"logs"`
}

// Snapshot is a Root with every pack that it may refer to.
type Snapshot struct {
	Root  Root        `json:"root"`
	Packs []pack.Span `json:"packs"`
}

// Commit writes out the tree and freezes every block written so far. It returns
// the new Root, and the size at which the log must be sealed to keep it.
func (fs *FS) Commit() (_ Root, size int64, err error) {
	fs.writes.Lock()
	defer fs.writes.Unlock()
	fs.mu.Lock()
	defer fs.done(&err)
	if fs.log == nil {
		return Root{}, 0, errReadOnly
	}
	if err := fs.log.discardFree(); err != nil {
		return Root{}, 0, err
	}
	if fs.log.frozen == 0 && fs.tree.Changed() {
		fs.fold()
	}
	ref, err := fs.tree.Flush(fs.log.id, fs.log.end, fs.log.append)
	if err != nil {
		return Root{}, 0, err
	}
	fs.root.Tree, fs.log.frozen = ref, fs.log.end
	return fs.root, fs.log.end, nil
}

// Package disk is a copy-on-write POSIX file system stored in packs. Images,
// the root of a running machine and the disk of a checkpoint are all one of
// these, so the host reads any of them without mounting or booting anything.
//
// Metadata lives in one tree. File data lives in extents: runs of blocks in
// any pack. A writable FS puts new blocks and nodes in a pack of its own, its
// log. Commit freezes the log, and a later write to a frozen block goes to a
// new one. A snapshot or a clone therefore copies nothing.
//
// Invariants: frozen blocks never change, and the part of a block beyond the
// end of its file is zero.
//
// The package checks no permissions. Errors that a file system call would
// give are syscall.Errno values. Stored metadata may come from an untrusted
// sandbox: once any is found to be impossible, every call gives pack.ErrDamaged.
//
// Lock order: FS.writes, then FS.mu.
package disk

import (
	"fmt"
	"math"
	"os"
	"sync"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/tree"
)

// RootIno is the top directory.
const RootIno Ino = 1

// entryCost is charged for each inode, name and extended attribute, so that a
// limit bounds metadata too.
const entryCost = 256

const errReadOnly = syscall.EROFS

// Options says which file system to open, and where its changes go.
type Options struct {
	Root  Root
	Packs *pack.Reader
	// Log is an empty pack, named LogID. Packs must be able to open it. Without
	// one, nothing can be written or committed.
	Log   *os.File
	LogID pack.ID
	// Now stamps changes, in nanoseconds since 1970. If it is nil, times are
	// left as the caller sets them.
	Now func() int64
}

// FS is an open file system. It is safe for concurrent use, except that a
// call that changes a file's data must not overlap another on that file's data.
type FS struct {
	packs *pack.Reader
	now   func() int64

	writes sync.RWMutex // shared by data writes, so that Commit can wait them out

	mu       sync.Mutex
	tree     *tree.Tree
	root     Root
	log      *log
	capacity int64
	pending  int64 // promised to writes that are under way
	damage   error
}

// Open opens a file system, reading nothing yet.
func Open(o Options) *FS {
	fs := &FS{packs: o.Packs, now: o.Now, tree: tree.Open(o.Packs, o.Root.Tree), root: o.Root, capacity: math.MaxInt64}
	if o.Log != nil {
		fs.log = &log{id: o.LogID, file: o.Log}
	}
	if o.Root.LastIno == 0 {
		fs.root.LastIno, fs.root.Used = RootIno, entryCost
		fs.putAttr(Attr{Ino: RootIno, Mode: syscall.S_IFDIR | 0o755, Nlink: 2})
	}
	return fs
}

// SetLimit lets the file system hold n bytes more than its image did.
func (fs *FS) SetLimit(n int64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.root.Image == 0 {
		fs.root.Image = fs.root.Used
	}
	fs.capacity = fs.root.Image + min(n, math.MaxInt64-fs.root.Image)
}

// Usage returns the bytes in use and the most that may be.
func (fs *FS) Usage() (used, capacity int64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.root.Used, fs.capacity
}

// done unlocks fs.mu. Damage makes any other outcome meaningless, so it
// replaces *err.
func (fs *FS) done(err *error) {
	if failed := fs.tree.Err(); failed != nil {
		*err = failed
	} else if fs.damage != nil {
		*err = fs.damage
	}
	fs.mu.Unlock()
}

// damaged fails the file system for good.
func (fs *FS) damaged(ino Ino, what string) error {
	if fs.damage == nil {
		fs.damage = fmt.Errorf("%w: inode %d %s", pack.ErrDamaged, ino, what)
	}
	return fs.damage
}

func (fs *FS) room() int64 { return max(fs.capacity-fs.root.Used-fs.pending, 0) }

func (fs *FS) charge(n int64) error {
	if n > fs.room() {
		return syscall.ENOSPC
	}
	fs.root.Used += n
	return nil
}

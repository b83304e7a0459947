package disk

import (
	"strings"
	"syscall"
)

// Ino is an inode number. Numbers are never reused.
type Ino uint64

// Attr describes an inode.
type Attr struct {
	Ino          Ino
	Mode         uint32 // type and permissions, as in stat(2)
	UID, GID     uint32
	Nlink        uint32
	Major, Minor uint32 // of a device
	Size         int64
	Allocated    int64 // bytes in extents

	Atime, Mtime, Ctime int64 // nanoseconds since 1970
}

// Type returns the S_IFMT bits of the mode.
func (a Attr) Type() uint32 { return a.Mode & syscall.S_IFMT }

// IsDir reports whether a describes a directory.
func (a Attr) IsDir() bool { return a.Type() == syscall.S_IFDIR }

// Stat returns an inode's attributes.
func (fs *FS) Stat(ino Ino) (_ Attr, err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	return fs.attr(ino)
}

// Update lets change edit an inode's permissions, owner and times, unless it
// returns an error. It must not call fs.
func (fs *FS) Update(ino Ino, change func(*Attr) error) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	a, err := fs.attr(ino)
	if err != nil {
		return err
	}
	edited := a
	if err := change(&edited); err != nil {
		return err
	}
	a.Mode, a.UID, a.GID = a.Type()|edited.Mode&0o7777, edited.UID, edited.GID
	a.Atime, a.Mtime, a.Ctime = edited.Atime, edited.Mtime, edited.Ctime
	fs.putChanged(a)
	return nil
}

// Readlink returns the target of a symbolic link.
func (fs *FS) Readlink(ino Ino) (_ string, err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	target, ok := fs.tree.Get(key(ino, kindTarget, ""))
	if !ok {
		if a, _ := fs.attr(ino); a.Type() != syscall.S_IFLNK {
			return "", syscall.EINVAL
		}
	}
	if !ok || len(target) > maxTarget || strings.Contains(target, "\x00") {
		return "", fs.damaged(ino, "has a bad target")
	}
	return target, nil
}

// Forget frees an inode if it has no name left. Until then it stays usable,
// in snapshots too, as a deleted file does for those who hold it open.
func (fs *FS) Forget(ino Ino) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	fs.forget(ino)
	return nil
}

// ForgetAll frees every inode without a name, for when nothing is open.
func (fs *FS) ForgetAll() (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	for {
		orphan, _, ok := fs.first(0, kindOrphan, "")
		if !ok {
			return nil
		}
		fs.forget(Ino(parseOrdinal(orphan)))
		fs.tree.Delete(key(0, kindOrphan, orphan))
	}
}

func (fs *FS) forget(ino Ino) {
	a, err := fs.attr(ino)
	if err != nil || a.Nlink > 0 {
		return
	}
	fs.unmap(&a, 0, MaxFileSize)
	names, _ := fs.xattrs(ino)
	for _, name := range names {
		fs.removeXattr(ino, name)
	}
	if a.Type() == syscall.S_IFLNK {
		fs.tree.Delete(key(ino, kindTarget, ""))
		fs.root.Used -= a.Size
	}
	fs.tree.Delete(key(ino, kindAttr, ""))
	fs.tree.Delete(key(0, kindOrphan, ordinal(ino)))
	fs.root.Used -= entryCost
}

func (fs *FS) attr(ino Ino) (Attr, error) {
	val, ok := fs.tree.Get(key(ino, kindAttr, ""))
	if !ok && ino != RootIno {
		return Attr{}, syscall.ENOENT
	}
	a, ok := decodeAttr(ino, val)
	if !ok {
		return Attr{}, fs.damaged(ino, "has bad attributes")
	}
	return a, nil
}

func decodeAttr(ino Ino, val string) (Attr, bool) {
	var f [11]int64
	ok := decode(val, f[:]) && f[6] >= 0 && f[6] <= MaxFileSize && f[7] >= 0
	return Attr{
		Ino: ino, Mode: uint32(f[0]), UID: uint32(f[1]), GID: uint32(f[2]), Nlink: uint32(f[3]),
		Major: uint32(f[4]), Minor: uint32(f[5]), Size: f[6], Allocated: f[7],
		Mtime: f[8], Atime: f[8] + f[9], Ctime: f[8] + f[10],
	}, ok
}

func (fs *FS) putAttr(a Attr) {
	fs.tree.Put(key(a.Ino, kindAttr, ""), encode(
		int64(a.Mode), int64(a.UID), int64(a.GID), int64(a.Nlink),
		int64(a.Major), int64(a.Minor), a.Size, a.Allocated,
		a.Mtime, a.Atime-a.Mtime, a.Ctime-a.Mtime))
}

// putChanged stores an inode whose attributes changed.
func (fs *FS) putChanged(a Attr) {
	if fs.now != nil {
		a.Ctime = fs.now()
	}
	fs.putAttr(a)
}

// putModified stores an inode whose contents changed.
func (fs *FS) putModified(a Attr) {
	if fs.now != nil {
		a.Mtime = fs.now()
		a.Ctime = a.Mtime
	}
	fs.putAttr(a)
}

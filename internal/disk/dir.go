package disk

import (
	"strings"
	"syscall"
)

// Linux's limits on names.
const (
	MaxName   = 255
	maxTarget = 4095
)

// Entry is a name in a directory.
type Entry struct {
	Name string
	Ino  Ino
	Type uint32 // the S_IFMT bits
}

// Lookup returns the inode that has the given name in dir.
func (fs *FS) Lookup(dir Ino, name string) (_ Attr, err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	return fs.lookup(dir, name)
}

// ReadDir returns up to limit of the entries that sort after the given name.
// It leaves out "." and "..".
func (fs *FS) ReadDir(dir Ino, after string, limit int) (entries []Entry, err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	for name, val := range fs.scan(dir, kindEntry, after+"\x00") {
		if len(name) > MaxName || !validName(name) {
			return nil, fs.damaged(dir, "holds a bad name")
		}
		if entries = append(entries, decodeEntry(name, val)); len(entries) >= limit {
			break
		}
	}
	return entries, nil
}

// Create makes an inode with a's mode, owner, device and times, and names it
// in dir. Target is for a symbolic link. With a dir of zero the inode has no
// name until Link gives it one.
func (fs *FS) Create(dir Ino, name string, a Attr, target string) (_ Attr, err error) {
	switch {
	case a.Type() != syscall.S_IFLNK:
		target = ""
	case len(target) > maxTarget:
		return Attr{}, syscall.ENAMETOOLONG
	case strings.Contains(target, "\x00"):
		return Attr{}, syscall.EINVAL
	}
	fs.mu.Lock()
	defer fs.done(&err)
	cost := entryCost + int64(len(target))
	var parent Attr
	if dir != 0 {
		if parent, err = fs.vacant(dir, name); err != nil {
			return Attr{}, err
		}
		cost += entryCost
	}
	if err := fs.charge(cost); err != nil {
		return Attr{}, err
	}

	fs.root.LastIno++
	a.Ino, a.Nlink, a.Size, a.Allocated = fs.root.LastIno, 0, int64(len(target)), 0
	if fs.now != nil {
		now := fs.now()
		a.Atime, a.Mtime, a.Ctime = now, now, now
	}
	if a.Type() == syscall.S_IFLNK {
		fs.tree.Put(key(a.Ino, kindTarget, ""), target)
	}
	if dir == 0 {
		fs.tree.Put(key(0, kindOrphan, ordinal(a.Ino)), "")
	} else {
		if a.Nlink = 1; a.IsDir() {
			a.Nlink = 2
		}
		fs.attach(parent, name, a)
	}
	fs.putAttr(a)
	return a, nil
}

// Link gives an inode other than a directory one more name.
func (fs *FS) Link(dir Ino, name string, ino Ino) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	parent, err := fs.vacant(dir, name)
	if err != nil {
		return err
	}
	a, err := fs.attr(ino)
	if err != nil {
		return err
	}
	if a.IsDir() {
		return syscall.EPERM
	}
	if err := fs.charge(entryCost); err != nil {
		return err
	}
	if a.Nlink++; a.Nlink == 1 {
		fs.tree.Delete(key(0, kindOrphan, ordinal(ino)))
	}
	fs.attach(parent, name, a)
	fs.putChanged(a)
	return nil
}

// Unlink removes the name of a file or an empty directory. See Forget.
func (fs *FS) Unlink(dir Ino, name string) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	a, err := fs.lookup(dir, name)
	if err != nil {
		return err
	}
	return fs.unlink(dir, name, a)
}

// RemoveAll removes a name and all beneath it, and frees what is left without
// one. A name that is not there is no error.
func (fs *FS) RemoveAll(dir Ino, name string) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	type place struct {
		dir  Ino
		name string
	}
	trail, entered := []place{{dir, name}}, map[Ino]bool{}
	for len(trail) > 0 {
		at := trail[len(trail)-1]
		a, err := fs.lookup(at.dir, at.name)
		if err == syscall.ENOENT { //nolint:errorlint // lookup does not wrap
			return nil
		} else if err != nil {
			return err
		}
		if child, _, ok := fs.first(a.Ino, kindEntry, ""); ok {
			if entered[a.Ino] || len(child) > MaxName {
				return fs.damaged(a.Ino, "is inside itself, or holds a bad name")
			}
			trail, entered[a.Ino] = append(trail, place{a.Ino, child}), true
			continue
		}
		if err := fs.unlink(at.dir, at.name, a); err != nil {
			return err
		}
		fs.forget(a.Ino)
		delete(entered, at.dir)
		trail = trail[:len(trail)-1]
	}
	return nil
}

// Rename moves a name, unlinking what had the new one or, with exchange,
// giving it the old one. Two names of one inode both stay. The caller has
// checked that no directory would end up inside itself.
func (fs *FS) Rename(oldDir Ino, oldName string, newDir Ino, newName string, exchange bool) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	moved, err := fs.lookup(oldDir, oldName)
	if err != nil {
		return err
	}
	other, err := fs.lookup(newDir, newName)
	switch {
	case err != nil && exchange:
	case err != nil:
		_, err = fs.vacant(newDir, newName)
	case other.Ino == moved.Ino:
		return nil
	case exchange:
		fs.detach(newDir, newName, other)
	case moved.IsDir() && !other.IsDir():
		err = syscall.ENOTDIR
	case other.IsDir() && !moved.IsDir():
		err = syscall.EISDIR
	default:
		err = fs.unlink(newDir, newName, other)
	}
	if err != nil {
		return err
	}
	fs.detach(oldDir, oldName, moved)
	if err := fs.reattach(newDir, newName, moved); err != nil || !exchange {
		return err
	}
	return fs.reattach(oldDir, oldName, other)
}

func (fs *FS) reattach(dir Ino, name string, a Attr) error {
	parent, err := fs.attr(dir)
	if err == nil {
		fs.attach(parent, name, a)
		fs.putChanged(a)
	}
	return err
}

func (fs *FS) lookup(dir Ino, name string) (Attr, error) {
	if len(name) > MaxName {
		return Attr{}, syscall.ENAMETOOLONG
	}
	val, ok := fs.tree.Get(key(dir, kindEntry, name))
	if !ok {
		return Attr{}, syscall.ENOENT
	}
	a, err := fs.attr(decodeEntry(name, val).Ino)
	if err != nil {
		return Attr{}, fs.damaged(dir, "names an inode that is not there")
	}
	return a, nil
}

// vacant returns dir's attributes if name can be added to it.
func (fs *FS) vacant(dir Ino, name string) (Attr, error) {
	parent, err := fs.attr(dir)
	_, taken := fs.tree.Get(key(dir, kindEntry, name))
	switch {
	case err != nil || parent.Nlink == 0:
		return Attr{}, syscall.ENOENT
	case !parent.IsDir():
		return Attr{}, syscall.ENOTDIR
	case len(name) > MaxName:
		return Attr{}, syscall.ENAMETOOLONG
	case !validName(name):
		return Attr{}, syscall.EINVAL
	case taken:
		return Attr{}, syscall.EEXIST
	}
	return parent, nil
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

func (fs *FS) unlink(dir Ino, name string, a Attr) error {
	if a.IsDir() {
		if _, _, ok := fs.first(a.Ino, kindEntry, ""); ok {
			return syscall.ENOTEMPTY
		}
		a.Nlink = 1
	}
	fs.detach(dir, name, a)
	fs.root.Used -= entryCost
	if a.Nlink--; a.Nlink == 0 {
		fs.tree.Put(key(0, kindOrphan, ordinal(a.Ino)), "")
	}
	fs.putChanged(a)
	return nil
}

// attach and detach change the directory and the way back to it, but not the
// attributes of the inode that is named.
func (fs *FS) attach(parent Attr, name string, a Attr) {
	fs.tree.Put(key(parent.Ino, kindEntry, name), encode(int64(a.Ino), int64(a.Type()>>12)))
	fs.tree.Put(nameKey(a.Ino, parent.Ino, name), "")
	if a.IsDir() {
		parent.Nlink++
	}
	fs.putModified(parent)
}

func (fs *FS) detach(dir Ino, name string, a Attr) {
	fs.tree.Delete(key(dir, kindEntry, name))
	fs.tree.Delete(nameKey(a.Ino, dir, name))
	if parent, err := fs.attr(dir); err == nil {
		if a.IsDir() {
			parent.Nlink--
		}
		fs.putModified(parent)
	}
}

func nameKey(ino, dir Ino, name string) string { return key(ino, kindName, ordinal(dir)+name) }

func decodeEntry(name, val string) Entry {
	var f [2]int64
	decode(val, f[:])
	return Entry{Name: name, Ino: Ino(f[0]), Type: uint32(f[1]) << 12}
}

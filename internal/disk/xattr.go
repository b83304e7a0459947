package disk

import "syscall"

// Linux's limits on an extended attribute.
const (
	maxXattrName  = 255
	maxXattrValue = 64 << 10
)

// Xattr returns the value of an extended attribute.
func (fs *FS) Xattr(ino Ino, name string) (_ string, err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	val, ok := fs.tree.Get(key(ino, kindXattr, name))
	if !ok {
		return "", syscall.ENODATA
	}
	return val, nil
}

// Xattrs returns the names of an inode's extended attributes, in order.
func (fs *FS) Xattrs(ino Ino) (_ []string, err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	return fs.xattrNames(ino), nil
}

// SetXattr creates or replaces an extended attribute.
func (fs *FS) SetXattr(ino Ino, name, val string) (err error) {
	if len(name) > maxXattrName {
		return syscall.ERANGE
	}
	if len(val) > maxXattrValue {
		return syscall.E2BIG
	}
	fs.mu.Lock()
	defer fs.done(&err)
	a, err := fs.attr(ino)
	if err != nil {
		return err
	}
	if err := fs.charge(entryCost + int64(len(val))); err != nil {
		return err
	}
	fs.removeXattr(ino, name)
	fs.tree.Put(key(ino, kindXattr, name), val)
	fs.putChanged(a)
	return nil
}

// RemoveXattr deletes an extended attribute.
func (fs *FS) RemoveXattr(ino Ino, name string) (err error) {
	fs.mu.Lock()
	defer fs.done(&err)
	a, err := fs.attr(ino)
	if err != nil {
		return err
	}
	if !fs.removeXattr(ino, name) {
		return syscall.ENODATA
	}
	fs.putChanged(a)
	return nil
}

func (fs *FS) removeXattr(ino Ino, name string) bool {
	k := key(ino, kindXattr, name)
	val, ok := fs.tree.Get(k)
	if ok {
		fs.tree.Delete(k)
		fs.root.Used -= entryCost + int64(len(val))
	}
	return ok
}

func (fs *FS) xattrNames(ino Ino) []string {
	var names []string
	for name := range fs.scan(ino, kindXattr, "") {
		names = append(names, name)
	}
	return names
}

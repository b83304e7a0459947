package disk

import (
	"strings"
	"syscall"
)

// Linux's limits on an extended attribute.
const (
	maxXattrName  = 255
	maxXattrValue = 64 << 10
)

// maxXattrsCost bounds those of one inode together, so that they fit in a tar header.
const maxXattrsCost = 256 << 10

func xattrCost(val string) int64 { return entryCost + int64(len(val)) }

func validXattrName(name string) bool {
	return name != "" && len(name) <= maxXattrName && !strings.Contains(name, "\x00")
}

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
	names, _ := fs.xattrs(ino)
	return names, nil
}

// SetXattr creates or replaces an extended attribute.
func (fs *FS) SetXattr(ino Ino, name, val string) (err error) {
	if !validXattrName(name) {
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
	k, growth := key(ino, kindXattr, name), xattrCost(val)
	if old, ok := fs.tree.Get(k); ok {
		growth -= xattrCost(old)
	}
	if _, cost := fs.xattrs(ino); cost+growth > maxXattrsCost {
		return syscall.ENOSPC
	}
	if err := fs.charge(growth); err != nil {
		return err
	}
	fs.tree.Put(k, val)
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
		fs.root.Used -= xattrCost(val)
	}
	return ok
}

func (fs *FS) xattrs(ino Ino) (names []string, cost int64) {
	for name, val := range fs.scan(ino, kindXattr, "") {
		if cost += xattrCost(val); cost > maxXattrsCost || !validXattrName(name) {
			_ = fs.damaged(ino, "has bad extended attributes") // done reports it
			return nil, 0
		}
		names = append(names, name)
	}
	return names, cost
}

package diskfs

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/disk"
)

// MkdirAt implements vfs.FilesystemImpl.
func (fs *Filesystem) MkdirAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.MkdirOptions) error {
	return fs.addAt(ctx, rp, true, func(dir *dentry, name string) error {
		_, err := dir.create(rp.Credentials(), name, disk.Attr{Mode: linux.S_IFDIR | uint32(opts.Mode)}, "")
		return err
	})
}

// MknodAt implements vfs.FilesystemImpl.
func (fs *Filesystem) MknodAt(ctx context.Context, rp *vfs.ResolvingPath, opts vfs.MknodOptions) error {
	return fs.addAt(ctx, rp, false, func(dir *dentry, name string) error {
		if err := vfs.CheckMknodCapability(rp.Credentials(), &opts); err != nil {
			return err
		}
		a := disk.Attr{Mode: uint32(opts.Mode)}
		if a.Type() == linux.S_IFCHR || a.Type() == linux.S_IFBLK {
			a.Major, a.Minor = opts.DevMajor, opts.DevMinor
		}
		d, err := dir.create(rp.Credentials(), name, a, "")
		if err == nil {
			d.inode.endpoint = opts.Endpoint
		}
		return err
	})
}

// SymlinkAt implements vfs.FilesystemImpl.
func (fs *Filesystem) SymlinkAt(ctx context.Context, rp *vfs.ResolvingPath, target string) error {
	return fs.addAt(ctx, rp, false, func(dir *dentry, name string) error {
		_, err := dir.create(rp.Credentials(), name, disk.Attr{Mode: linux.S_IFLNK | 0o777}, target)
		return err
	})
}

// LinkAt implements vfs.FilesystemImpl.
func (fs *Filesystem) LinkAt(ctx context.Context, rp *vfs.ResolvingPath, vd vfs.VirtualDentry) error {
	return fs.addAt(ctx, rp, false, func(dir *dentry, name string) error {
		if rp.Mount() != vd.Mount() {
			return linuxerr.EXDEV
		}
		i := asDentry(vd.Dentry()).inode
		a, err := i.attr()
		if err != nil {
			return err
		}
		mode, uid, gid := ownership(a)
		if err := vfs.MayLink(rp.Credentials(), mode, nil, uid, gid); err != nil {
			return err
		}
		if a.Nlink == 0 {
			return linuxerr.ENOENT
		}
		if err := fs.Disk.Link(dir.inode.id(), name, i.id()); err != nil {
			return errno(err)
		}
		i.watches.Notify(ctx, "", linux.IN_ATTRIB, 0, vfs.InodeEvent, false)
		return nil
	})
}

// addAt has add make the name at rp, if that name is free and the caller may.
func (fs *Filesystem) addAt(ctx context.Context, rp *vfs.ResolvingPath, isDir bool, add func(dir *dentry, name string) error) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	dir, err := walkToParent(ctx, rp, fs.start(ctx, rp))
	if err != nil {
		return err
	}
	name := rp.Component()
	if err := dir.checkFree(name); err != nil {
		return err
	}
	if rp.MustBeDir() && !isDir {
		return linuxerr.ENOENT
	}
	return dir.add(ctx, rp, isDir, func() error { return add(dir, name) })
}

// add runs do, which gives d the free name that is rp's last component.
func (d *dentry) add(ctx context.Context, rp *vfs.ResolvingPath, isDir bool, do func() error) error {
	if err := rp.Mount().CheckBeginWrite(); err != nil {
		return err
	}
	defer rp.Mount().EndWrite()
	if _, err := d.inode.check(rp.Credentials(), vfs.MayWrite); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	d.inode.watches.Notify(ctx, rp.Component(), withKind(linux.IN_CREATE, isDir), 0, vfs.InodeEvent, false)
	return nil
}

// create makes a file in d that belongs to creds.
func (d *dentry) create(creds *auth.Credentials, name string, a disk.Attr, target string) (*dentry, error) {
	parent, err := d.inode.attr()
	if err != nil {
		return nil, err
	}
	a.UID, a.GID = uint32(creds.FilesystemKUID), uint32(creds.FilesystemKGID)
	if parent.Mode&linux.S_ISGID != 0 {
		a.GID = parent.GID
		if mode, uid, gid := ownership(a); a.IsDir() {
			a.Mode |= linux.S_ISGID
		} else if vfs.ShouldClearSGID(creds, mode, uid, gid) {
			a.Mode &^= linux.S_ISGID
		}
	}
	if a, err = d.inode.fs.Disk.Create(parent.Ino, name, a, target); err != nil {
		return nil, errno(err)
	}
	return d.cache(name, a), nil
}

// find is child, but returns nil for a name that is free.
func (d *dentry) find(name string) (*dentry, error) {
	c, err := d.child(name)
	if linuxerr.Equals(linuxerr.ENOENT, err) {
		return nil, nil
	}
	return c, err
}

func (d *dentry) checkFree(name string) error {
	taken, err := d.find(name)
	if taken != nil || isDots(name) {
		return linuxerr.EEXIST
	}
	return err
}

func isDots(name string) bool { return name == "." || name == ".." }

func withKind(event uint32, isDir bool) uint32 {
	if isDir {
		event |= linux.IN_ISDIR
	}
	return event
}

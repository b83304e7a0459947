package diskfs

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/refs"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// removal is a change to the tree that may take a name away.
type removal struct {
	mounts *vfs.MountNamespace
	// dropped are released once Filesystem.mu is, since that may take it.
	dropped []refs.RefCounter
}

// removeAt runs do on the directory that holds rp's last component.
func (fs *Filesystem) removeAt(ctx context.Context, rp *vfs.ResolvingPath, do func(r *removal, dir *dentry) error) error {
	r := removal{mounts: vfs.MountNamespaceFromContext(ctx)}
	defer func() {
		for _, ref := range append(r.dropped, r.mounts) {
			ref.DecRef(ctx)
		}
	}()
	fs.mu.Lock()
	defer fs.mu.Unlock()
	dir, err := walkToParent(ctx, rp, fs.start(ctx, rp))
	if err != nil {
		return err
	}
	if err := rp.Mount().CheckBeginWrite(); err != nil {
		return err
	}
	defer rp.Mount().EndWrite()
	return do(&r, dir)
}

// UnlinkAt implements vfs.FilesystemImpl.
func (fs *Filesystem) UnlinkAt(ctx context.Context, rp *vfs.ResolvingPath) error {
	return fs.removeAt(ctx, rp, func(r *removal, dir *dentry) error {
		if isDots(rp.Component()) {
			return linuxerr.EISDIR
		}
		return r.unlink(ctx, rp, dir, false)
	})
}

// RmdirAt implements vfs.FilesystemImpl.
func (fs *Filesystem) RmdirAt(ctx context.Context, rp *vfs.ResolvingPath) error {
	return fs.removeAt(ctx, rp, func(r *removal, dir *dentry) error {
		switch rp.Component() {
		case ".":
			return linuxerr.EINVAL
		case "..":
			return linuxerr.ENOTEMPTY
		}
		return r.unlink(ctx, rp, dir, true)
	})
}

func (r *removal) unlink(ctx context.Context, rp *vfs.ResolvingPath, dir *dentry, wantDir bool) error {
	d, err := dir.child(rp.Component())
	if err != nil {
		return err
	}
	switch err := d.checkRemove(rp.Credentials()); {
	case err != nil:
		return err
	case d.inode.isDir() && !wantDir:
		return linuxerr.EISDIR
	case !d.inode.isDir() && (wantDir || rp.MustBeDir()):
		return linuxerr.ENOTDIR
	}
	vfsObj := rp.VirtualFilesystem()
	if err := vfsObj.PrepareDeleteDentry(r.mounts, &d.vfsd); err != nil {
		return err
	}
	if err := d.inode.fs.Disk.Unlink(dir.inode.id(), d.name); err != nil {
		vfsObj.AbortDeleteDentry(&d.vfsd)
		return errno(err)
	}
	delete(dir.children, d.name)
	r.dropped = vfsObj.CommitDeleteDentry(ctx, &d.vfsd)
	d.lostName(ctx)
	dir.inode.watches.Notify(ctx, d.name, withKind(linux.IN_DELETE, wantDir), 0, vfs.InodeEvent, true)
	return nil
}

// lostName follows the removal of d from its directory.
func (d *dentry) lostName(ctx context.Context) {
	if !d.inode.isDir() {
		d.inode.watches.Notify(ctx, "", linux.IN_ATTRIB, 0, vfs.InodeEvent, true)
	}
	d.destroy(ctx)
}

// checkRemove reports whether creds may take d out of its directory.
func (d *dentry) checkRemove(creds *auth.Credentials) error {
	dir, err := d.parent.inode.check(creds, vfs.MayWrite|vfs.MayExec)
	if err != nil || dir.Mode&linux.S_ISVTX == 0 {
		return err
	}
	a, err := d.inode.attr()
	if err != nil {
		return err
	}
	_, uid, gid := ownership(a)
	return vfs.CheckDeleteSticky(creds, linux.FileMode(dir.Mode), auth.KUID(dir.UID), uid, gid)
}

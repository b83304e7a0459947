package diskfs

import (
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// rename moves one dentry to a name in dir, which other may already have.
type rename struct {
	moved, other *dentry
	dir          *dentry
	name         string
	exchange     bool
}

// RenameAt implements vfs.FilesystemImpl.
func (fs *Filesystem) RenameAt(ctx context.Context, rp *vfs.ResolvingPath, oldDir vfs.VirtualDentry, oldName string, opts vfs.RenameOptions) error {
	return fs.removeAt(ctx, rp, func(r *removal, dir *dentry) (err error) {
		keep := opts.Flags&linux.RENAME_NOREPLACE != 0
		n := rename{dir: dir, name: strings.Clone(rp.Component()), exchange: opts.Flags&linux.RENAME_EXCHANGE != 0}
		switch {
		case vfs.CheckRenameFlags(opts.Flags) != nil || opts.Flags&linux.RENAME_WHITEOUT != 0:
			return linuxerr.EINVAL
		case rp.Mount() != oldDir.Mount():
			return linuxerr.EXDEV
		case isDots(n.name) && keep:
			return linuxerr.EEXIST
		case isDots(n.name):
			return linuxerr.EBUSY
		}
		if n.moved, err = asDentry(oldDir.Dentry()).child(oldName); err != nil {
			return err
		}
		if n.other, err = dir.find(n.name); err != nil {
			return err
		}
		atNewName := n.moved // what a slash after the new name describes
		if n.exchange {
			atNewName = n.other
		}
		switch {
		case n.other != nil && keep:
			return linuxerr.EEXIST
		case atNewName == nil:
			return linuxerr.ENOENT
		case opts.MustBeDir && !n.moved.inode.isDir(), rp.MustBeDir() && !atNewName.inode.isDir():
			return linuxerr.ENOTDIR
		case n.other != nil && n.other.inode == n.moved.inode:
			return nil
		}
		if err := n.check(rp.Credentials()); err != nil {
			return err
		}
		return n.apply(ctx, rp.VirtualFilesystem(), r)
	})
}

func (n *rename) check(creds *auth.Credentials) error {
	switch {
	case n.dir.within(&n.moved.vfsd), n.exchange && n.moved.within(&n.other.vfsd):
		return linuxerr.EINVAL
	case n.other != nil && n.moved.within(&n.other.vfsd):
		return linuxerr.ENOTEMPTY
	}
	if err := n.moved.checkMove(creds, n.dir); err != nil {
		return err
	}
	switch {
	case n.exchange:
		return n.other.checkMove(creds, n.moved.parent)
	case n.other != nil:
		return n.other.checkRemove(creds)
	}
	_, err := n.dir.inode.check(creds, vfs.MayWrite)
	return err
}

// checkMove reports whether creds may take d from its directory to dir.
func (d *dentry) checkMove(creds *auth.Credentials, dir *dentry) error {
	if err := d.checkRemove(creds); err != nil || !d.inode.isDir() || dir == d.parent {
		return err
	}
	_, err := d.inode.check(creds, vfs.MayWrite) // its ".." changes
	return err
}

func (n *rename) apply(ctx context.Context, vfsObj *vfs.VirtualFilesystem, r *removal) error {
	oldDir, oldName := n.moved.parent, n.moved.name
	from, to := &n.moved.vfsd, (*vfs.Dentry)(nil)
	if n.other != nil {
		to = &n.other.vfsd
	}
	handle, err := vfsObj.PrepareRenameDentry(r.mounts, from, to)
	if err != nil {
		return err
	}
	if err := n.dir.inode.fs.Disk.Rename(oldDir.inode.id(), oldName, n.dir.inode.id(), n.name, n.exchange); err != nil {
		vfsObj.AbortRenameDentry(&handle, from, to)
		return errno(err)
	}
	vfsObj.RenameBegin(&handle)
	delete(oldDir.children, oldName)
	n.moved.move(n.dir, n.name)
	if n.exchange {
		n.other.move(oldDir, oldName)
		vfsObj.CommitRenameExchangeDentry(&handle, from, to)
	} else {
		r.dropped = vfsObj.CommitRenameReplaceDentry(ctx, &handle, from, to)
	}

	n.moved.notifyMoved(ctx, oldDir, oldName)
	if n.exchange {
		n.other.notifyMoved(ctx, n.dir, n.name)
	} else if n.other != nil {
		n.other.lostName(ctx)
	}
	return nil
}

func (d *dentry) notifyMoved(ctx context.Context, oldDir *dentry, oldName string) {
	vfs.InotifyRename(ctx, &d.inode.watches, &oldDir.inode.watches, &d.parent.inode.watches, oldName, d.name, d.inode.isDir())
}

package sentry

import (
	"errors"
	"fmt"
	"os"
	"path"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/diskfs"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// further is a disk other than the root.
type further struct {
	ipc.Disk
	backing diskfs.Backing
	fs      *diskfs.Filesystem // nil until it is mounted, or found in a saved kernel
}

func (s *sentry) openDisk(o disk.Options) diskfs.Backing {
	o.Packs, o.Now = s.packs, func() int64 {
		s.meter.diskChanges.Add(1) // a disk asks the time for every change, and for nothing else
		return s.kernel.RealtimeClock().Now().Nanoseconds()
	}
	return diskfs.Backing{Disk: disk.Open(o), Packs: s.packs, Memory: s.memory.MemoryFile, Now: o.Now}
}

// addDisk mounts a disk, or keeps it for the start.
func (s *sentry) addDisk(d ipc.Disk, log *os.File) error {
	backing := s.openDisk(disk.Options{Root: d.Root, Log: log, LogID: d.Log})
	backing.Disk.SetLimit(d.Limit)
	s.busy.Lock()
	defer s.busy.Unlock()
	if s.disks = append(s.disks, &further{Disk: d, backing: backing}); s.root == nil {
		return nil
	}
	return s.mountDisks()
}

// bindDisks gives each file system of a loaded kernel its disk.
func (s *sentry) bindDisks(ctx context.Context, root diskfs.Backing) (err error) {
	for _, loaded := range s.kernel.VFS().GetFilesystems() {
		defer loaded.DecRef(ctx)
		fs, ok := loaded.Impl().(*diskfs.Filesystem)
		if !ok {
			continue
		}
		switch slot := fs.Slot(); {
		case slot == diskfs.RootSlot:
			s.root, fs.Backing = fs, root
		case slot < len(s.disks):
			s.disks[slot].fs, fs.Backing = fs, s.disks[slot].backing
		default:
			err = fmt.Errorf("the checkpoint lacks mount %d of its kernel", slot)
		}
	}
	return err
}

// mountDisks mounts the disks that the guest does not have yet.
func (s *sentry) mountDisks() error {
	namespace := s.kernel.GlobalInit().Leader().MountNamespace()
	ctx := vfs.WithMountNamespace(s.kernel.SupervisorContext(), namespace)
	top := namespace.Root(ctx)
	defer top.DecRef(ctx)
	for slot, d := range s.disks {
		if d.fs == nil {
			if err := s.mountDisk(ctx, top, slot, d); err != nil {
				return err
			}
			if d.Docker {
				s.grantAll()
			}
		}
	}
	return nil
}

func (s *sentry) mountDisk(ctx context.Context, top vfs.VirtualDentry, slot int, d *further) (err error) {
	v, creds := s.kernel.VFS(), s.superuser()
	if err := d.prepare(); err != nil {
		return err
	}
	var dir *vfs.Dentry
	if d.fs, dir, err = diskfs.New(v, d.backing, slot); err != nil {
		return err
	}
	options := &vfs.MountOptions{Flags: vfs.MountFlags{NoATime: true}, ReadOnly: d.Log == 0}
	whole := v.NewDisconnectedMount(d.fs.VFSFilesystem(), dir, options)
	defer whole.DecRef(ctx)

	refuse := func(what string, err error) error {
		if linuxerr.Equals(linuxerr.EIO, err) {
			return fmt.Errorf("mount %s: %w", d.Path, err)
		}
		return fmt.Errorf("%w: %s: %v", plane.ErrMountPoint, what, err) //nolint:errorlint // the guest's ENOSPC is not the host's
	}
	shown, err := v.GetDentryAt(ctx, creds, following(vfs.MakeVirtualDentry(whole, dir), "/"+d.Sub), &vfs.GetDentryOptions{})
	if err != nil {
		return refuse(d.Sub, err)
	}
	defer shown.DecRef(ctx)
	if err := s.makeMountPoint(ctx, top, d.Path, diskfs.IsDir(shown.Dentry())); err != nil {
		return refuse(d.Path, err)
	}
	mount := v.NewDisconnectedMount(d.fs.VFSFilesystem(), shown.Dentry(), options)
	defer mount.DecRef(ctx)
	if err := v.ConnectMountAt(ctx, creds, mount, following(top, d.Path)); err != nil {
		return refuse(d.Path, err)
	}
	return nil
}

// prepare readies a writable disk of which nothing is open.
func (d *further) prepare() error {
	switch {
	case d.Log == 0:
		return nil
	case d.Root.LastIno != 0:
		return d.backing.Disk.ForgetAll() // files that were deleted but open
	}
	// Whichever user the sandbox's commands run as can write in an empty disk.
	return d.backing.Disk.Update(disk.RootIno, func(a *disk.Attr) error {
		a.Mode, a.Mtime = 0o777, d.backing.Now()
		return nil
	})
}

func (s *sentry) makeMountPoint(ctx context.Context, top vfs.VirtualDentry, point string, isDir bool) error {
	v, creds := s.kernel.VFS(), s.superuser()
	stat, err := v.StatAt(ctx, creds, following(top, point), &vfs.StatOptions{Mask: linux.STATX_TYPE})
	switch wasDir := stat.Mode&linux.S_IFMT == linux.S_IFDIR; {
	case err == nil && isDir && !wasDir:
		return linuxerr.ENOTDIR
	case err == nil && wasDir && !isDir:
		return linuxerr.EISDIR
	case !linuxerr.Equals(linuxerr.ENOENT, err) || point == "/":
		return err
	}
	if err := s.makeMountPoint(ctx, top, path.Dir(point), true); err != nil {
		return err
	}
	if isDir {
		return v.MkdirAt(ctx, creds, pathIn(top, point), &vfs.MkdirOptions{Mode: 0o755})
	}
	return v.MknodAt(ctx, creds, pathIn(top, point), &vfs.MknodOptions{Mode: linux.S_IFREG | 0o644})
}

func following(top vfs.VirtualDentry, path string) *vfs.PathOperation {
	op := pathIn(top, path)
	op.FollowFinalSymlink = true
	return op
}

// trimDisks drops the cached names of every disk.
func (s *sentry) trimDisks() {
	ctx := s.kernel.SupervisorContext()
	s.root.Trim(ctx)
	for _, d := range s.disks {
		d.fs.Trim(ctx)
	}
}

// flushDisks writes out every disk's shared mappings. The kernel must be paused.
// It is urgent for a checkpoint of the disks alone, which may be their last.
func (s *sentry) flushDisks(urgent bool) error {
	flush := func(fs *diskfs.Filesystem) error {
		fs.Disk.SetUrgent(urgent)
		defer fs.Disk.SetUrgent(false)
		return fs.Flush()
	}
	err := flush(s.root)
	for _, d := range s.disks {
		err = errors.Join(err, flush(d.fs))
	}
	return err
}

// commitDisks freezes what has been written to every disk, and says so in r.
func (s *sentry) commitDisks(r *ipc.Reply) (err error) {
	r.Disk, r.LogSize, err = s.root.Disk.Commit()
	r.Mounts = make([]ipc.Committed, len(s.disks))
	for i, d := range s.disks {
		if err == nil && d.Log != 0 {
			r.Mounts[i].Root, r.Mounts[i].LogSize, err = d.fs.Disk.Commit()
		}
	}
	return err
}

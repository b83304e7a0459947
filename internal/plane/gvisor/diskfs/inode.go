package diskfs

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/fsutil"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/kernel/pipe"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/socket/unix/transport"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// inode is the state of a file that is not on the disk.
type inode struct {
	fs   *Filesystem
	ino  uint64
	kind uint32 // the S_IFMT bits

	// Guarded by Filesystem.mu.
	dentries int
	pipe     *pipe.VFSPipe
	endpoint transport.BoundEndpoint

	locks     vfs.FileLocks
	watches   vfs.Watches
	executing vfs.WriteCount
	landlock  vfs.LandlockFileSlot

	writeMu sync.Mutex `state:"nosave"` // makes each write and truncation atomic

	mapsMu   sync.Mutex `state:"nosave"`
	mappings memmap.MappingSet
	// translated is whether any mapping may have pages behind it.
	translated atomic.Bool `state:"nosave"`

	dataMu sync.RWMutex `state:"nosave"`
	size   int64
	// writable counts the bytes mapped shared and writable. mapsMu guards it too.
	writable uint64
	cached   fsutil.FileRangeSet `state:"nosave"`
	dirty    fsutil.DirtySet     `state:"nosave"`
}

func (i *inode) id() disk.Ino { return disk.Ino(i.ino) }
func (i *inode) isDir() bool  { return i.kind == linux.S_IFDIR }

// pinned reports whether i holds state that outlasts its dentries.
func (i *inode) pinned() bool {
	return i.endpoint != nil || i.watches.Size() > 0 || i.caching()
}

func (i *inode) attr() (disk.Attr, error) {
	a, err := i.fs.Disk.Stat(i.id())
	return a, errno(err)
}

func ownership(a disk.Attr) (linux.FileMode, auth.KUID, auth.KGID) {
	return linux.FileMode(a.Mode), auth.KUID(a.UID), auth.KGID(a.GID)
}

func permits(a disk.Attr, creds *auth.Credentials, access vfs.AccessTypes) error {
	mode, uid, gid := ownership(a)
	return vfs.GenericCheckPermissions(creds, access, mode, nil, uid, gid)
}

// check returns i's attributes if creds have the given access.
func (i *inode) check(creds *auth.Credentials, access vfs.AccessTypes) (disk.Attr, error) {
	a, err := i.attr()
	if err != nil {
		return a, err
	}
	return a, permits(a, creds, access)
}

func (i *inode) stat() (linux.Statx, error) {
	a, err := i.attr()
	if a.IsDir() {
		a.Size = pack.BlockSize
	}
	return linux.Statx{
		Mask: linux.STATX_BASIC_STATS, Blksize: pack.BlockSize,
		Ino: i.ino, Mode: uint16(a.Mode), Nlink: a.Nlink, UID: a.UID, GID: a.GID,
		Size: uint64(a.Size), Blocks: uint64(a.Allocated / 512),
		Atime:    linux.NsecToStatxTimestamp(a.Atime),
		Mtime:    linux.NsecToStatxTimestamp(a.Mtime),
		Ctime:    linux.NsecToStatxTimestamp(a.Ctime),
		DevMajor: linux.UNNAMED_MAJOR, DevMinor: i.fs.minor, RdevMajor: a.Major, RdevMinor: a.Minor,
	}, err
}

func (i *inode) setStat(ctx context.Context, creds *auth.Credentials, opts *vfs.SetStatOptions) error {
	const settable = linux.STATX_MODE | linux.STATX_UID | linux.STATX_GID | linux.STATX_SIZE |
		linux.STATX_ATIME | linux.STATX_MTIME | linux.STATX_CTIME
	want := &opts.Stat
	if want.Mask == 0 {
		return nil
	} else if want.Mask&^settable != 0 {
		return linuxerr.EPERM
	}
	a, err := i.attr()
	if err != nil {
		return err
	}
	mode, uid, gid := ownership(a)
	if want.GID == a.GID && creds.FilesystemKUID == uid {
		want.Mask &^= linux.STATX_GID // an owner may keep a group that it is not in
	}
	if err := vfs.CheckSetStat(ctx, creds, opts, mode, nil, uid, gid); err != nil {
		return err
	}
	if want.Mask&linux.STATX_SIZE != 0 {
		if err := i.executing.CheckWrite(); err != nil && opts.NeedWritePerm {
			return err
		}
		if err := i.truncate(int64(want.Size)); err != nil {
			return err
		}
		opts.ClearPrivs = dropsPrivileges(creds)
	}
	return i.update(opts.ClearPrivs, func(a *disk.Attr) {
		if want.Mask&linux.STATX_MODE != 0 {
			a.Mode = a.Type() | uint32(want.Mode)&^linux.S_IFMT
		}
		if want.Mask&linux.STATX_UID != 0 {
			a.UID = want.UID
		}
		if want.Mask&linux.STATX_GID != 0 {
			a.GID = want.GID
		}
		if want.Mask&linux.STATX_ATIME != 0 {
			a.Atime = i.fs.timestamp(want.Atime)
		}
		if want.Mask&linux.STATX_MTIME != 0 {
			a.Mtime = i.fs.timestamp(want.Mtime)
		}
	})
}

// modified records a change to the file's data.
func (i *inode) modified(dropPrivileges bool) error {
	return i.update(dropPrivileges, func(a *disk.Attr) { a.Mtime = i.fs.Now() })
}

func (i *inode) modifiedBy(ctx context.Context) error {
	return i.modified(dropsPrivileges(auth.CredentialsFromContext(ctx)))
}

// dropsPrivileges reports whether a write by creds takes away setuid and the like.
func dropsPrivileges(creds *auth.Credentials) bool { return !creds.HasRootCapability(linux.CAP_FSETID) }

func (i *inode) update(dropPrivileges bool, change func(*disk.Attr)) error {
	if dropPrivileges && !i.isDir() {
		err := i.fs.Disk.RemoveXattr(i.id(), linux.XATTR_SECURITY_CAPABILITY)
		if err != nil && !errors.Is(err, syscall.ENODATA) {
			return errno(err)
		}
	}
	return errno(i.fs.Disk.Update(i.id(), func(a *disk.Attr) error {
		if change(a); dropPrivileges {
			a.Mode = vfs.ClearSUIDAndSGID(a.Mode)
		}
		return nil
	}))
}

func (fs *Filesystem) timestamp(t linux.StatxTimestamp) int64 {
	if t.Nsec == linux.UTIME_NOW {
		return fs.Now()
	}
	return t.ToNsecCapped()
}

// Package diskfs presents a disk.FS to gVisor's kernel as a file system.
//
// The disk is the truth. Dentries and inodes are a cache that holds only what
// the disk cannot: who has a file open, mapped, locked or watched. A checkpoint
// drops the rest, so its cost does not grow with the number of files, and a
// file that is open but deleted is just an inode on the disk that has no name.
//
// Lock order:
//
//	regularFD.mu, directoryFD.mu
//	  inode.writeMu
//	    (the memory manager's mappingMu)
//	      Filesystem.mu
//	        Filesystem.ancestryMu
//	      inode.mapsMu
//	        (the memory manager's activeMu)
//	          inode.dataMu
package diskfs

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/packfile"
)

// Name is the file system type that the guest sees.
const Name = "numinous"

const magic = 0x4e554d49 // "NUMI", for statfs(2)

// Backing is what a Filesystem needs from outside the checkpoint.
type Backing struct {
	Disk   *disk.FS
	Packs  *pack.Reader
	Memory *pgalloc.MemoryFile
	Now    func() int64
}

// Filesystem implements vfs.FilesystemImpl.
type Filesystem struct {
	vfsfs vfs.Filesystem
	minor uint32

	mu       sync.Mutex `state:"nosave"`
	root     *dentry
	inodes   map[uint64]*inode
	lookedUp int `state:"nosave"` // dentries cached since the last trim

	ancestryMu sync.RWMutex `state:"nosave"` // with mu, guards each dentry's parent and name

	Backing `state:"nosave"`
	files   packfile.Set `state:"nosave"`
}

// New returns a file system on b and its top directory, each with a reference. The
// slot tells it from the machine's others once the kernel has been saved and loaded.
func New(vfsObj *vfs.VirtualFilesystem, b Backing, slot int) (*Filesystem, *vfs.Dentry, error) {
	top, err := b.Disk.Stat(disk.RootIno)
	if err != nil {
		return nil, nil, err
	}
	minor, err := vfsObj.GetAnonBlockDevMinor()
	if err != nil {
		return nil, nil, err
	}
	fs := &Filesystem{minor: minor, inodes: map[uint64]*inode{}, Backing: b}
	var kind vfs.FilesystemType = &filesystemType{}
	if slot != RootSlot {
		kind = &slottedType{slot: slot}
	}
	fs.vfsfs.Init(vfsObj, kind, fs)
	fs.root = fs.newDentry(nil, "", top)
	fs.root.IncRef()
	return fs, &fs.root.vfsd, nil
}

// RootSlot is the slot of the root disk. Those of mounts count from 0.
const RootSlot = -1

// Slot returns what was given to New.
func (fs *Filesystem) Slot() int {
	if kind, ok := fs.vfsfs.FilesystemType().(*slottedType); ok {
		return kind.slot
	}
	return RootSlot
}

// IsDir reports whether a dentry of a Filesystem is a directory.
func IsDir(d *vfs.Dentry) bool { return asDentry(d).inode.isDir() }

// VFSFilesystem returns fs as the kernel knows it.
func (fs *Filesystem) VFSFilesystem() *vfs.Filesystem { return &fs.vfsfs }

// Trim drops the cached names that nothing refers to.
func (fs *Filesystem) Trim(ctx context.Context) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.trim(ctx)
}

// Flush writes to the disk what was written through shared mappings, and frees
// the memory that held it. The kernel must be paused.
func (fs *Filesystem) Flush() error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	var errs []error
	for _, i := range fs.inodes {
		errs = append(errs, i.flush())
	}
	return errors.Join(errs...)
}

// PrepareSave implements vfs.FilesystemImplSaveRestoreExtension.
func (fs *Filesystem) PrepareSave(ctx context.Context, _ vfs.PrepareSaveOptions) error {
	fs.Trim(ctx)
	return fs.Flush()
}

// BeforeResume implements vfs.FilesystemImplSaveRestoreExtension.
func (*Filesystem) BeforeResume(context.Context) {}

// CompleteRestore implements vfs.FilesystemImplSaveRestoreExtension. Whoever
// restores the kernel sets fs.Backing before starting it.
func (*Filesystem) CompleteRestore(context.Context, vfs.CompleteRestoreOptions) error { return nil }

// Release implements vfs.FilesystemImpl. The reference from New is never dropped.
func (*Filesystem) Release(context.Context) {}

// Sync implements vfs.FilesystemImpl. A disk outlives its machine only in
// checkpoints, which sync it themselves.
func (*Filesystem) Sync(context.Context) error { return nil }

// DrainDentryCache implements vfs.FilesystemImpl.
func (fs *Filesystem) DrainDentryCache(ctx context.Context) error {
	fs.Trim(ctx)
	return nil
}

// MountOptions implements vfs.FilesystemImpl.
func (*Filesystem) MountOptions() string { return "" }

func (fs *Filesystem) statfs() linux.Statfs {
	used, capacity := fs.Disk.Usage()
	blocks, free := uint64(capacity/pack.BlockSize), uint64(max(capacity-used, 0)/pack.BlockSize)
	return linux.Statfs{
		Type: magic, BlockSize: pack.BlockSize, FragmentSize: pack.BlockSize, NameLength: disk.MaxName,
		Blocks: blocks, BlocksFree: free, BlocksAvailable: free, Files: blocks, FilesFree: free,
	}
}

// filesystemType only gives the file system its name: a guest cannot mount one.
type filesystemType struct{}

func (*filesystemType) Name() string            { return Name }
func (*filesystemType) Release(context.Context) {}

func (*filesystemType) GetFilesystem(context.Context, *vfs.VirtualFilesystem, *auth.Credentials, string, vfs.GetFilesystemOptions) (*vfs.Filesystem, *vfs.Dentry, error) {
	return nil, nil, linuxerr.ENODEV
}

// slottedType is the type of one file system other than the root.
type slottedType struct {
	filesystemType `state:"nosave"`
	slot           int
}

// errno turns an error of the disk's into one for the guest.
func errno(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[unix.Errno](err); ok && !errors.Is(err, pack.ErrDamaged) {
		return linuxerr.ErrorFromUnix(e)
	}
	log.Warningf("disk: %v", err)
	return linuxerr.EIO
}

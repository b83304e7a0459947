package diskfs

import (
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"

	"github.com/numinous-sandbox/numinous/internal/disk"
)

// directoryFD lists ".", "..", then the names in order. It resumes by name, so
// entries that come and go meanwhile never hide or repeat the others.
type directoryFD struct {
	openFile

	mu   sync.Mutex `state:"nosave"`
	read int64      // entries passed so far
	last string     // the name of the last, other than the dots
	skip int64      // entries to pass over, after a seek
}

// IterDirents implements vfs.FileDescriptionImpl.
func (f *directoryFD) IterDirents(_ context.Context, cb vfs.IterDirentsCallback) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := asDentry(f.vfsfd.Dentry())
	if d.vfsd.IsDead() {
		return linuxerr.ENOENT
	}
	parent, _ := d.place()
	if parent == nil {
		parent = d
	}
	dots := []disk.Entry{{Name: ".", Ino: d.inode.id(), Type: linux.S_IFDIR}, {Name: "..", Ino: parent.inode.id(), Type: linux.S_IFDIR}}
	for _, e := range dots[min(f.read, 2):] {
		if err := f.emit(cb, e); err != nil {
			return err
		}
	}
	const batch = 128
	for {
		entries, err := d.inode.fs.Disk.ReadDir(d.inode.id(), f.last, batch)
		for _, e := range entries {
			if err := f.emit(cb, e); err != nil {
				return err
			}
			f.last = e.Name
		}
		if len(entries) < batch {
			return errno(err)
		}
	}
}

func (f *directoryFD) emit(cb vfs.IterDirentsCallback, e disk.Entry) error {
	if f.skip > 0 {
		f.skip--
	} else if err := cb.Handle(vfs.Dirent{Name: e.Name, Type: linux.FileMode(e.Type).DirentType(), Ino: uint64(e.Ino), NextOff: f.read + 1}); err != nil {
		return err
	}
	f.read++
	return nil
}

// Seek implements vfs.FileDescriptionImpl.
func (f *directoryFD) Seek(_ context.Context, offset int64, whence int32) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if whence == linux.SEEK_CUR {
		offset += f.read + f.skip
	}
	if offset < 0 || whence != linux.SEEK_SET && whence != linux.SEEK_CUR {
		return 0, linuxerr.EINVAL
	}
	if offset < f.read {
		f.read, f.last = 0, ""
	}
	f.skip = offset - f.read
	return offset, nil
}

// Read implements vfs.FileDescriptionImpl.
func (*directoryFD) Read(context.Context, usermem.IOSequence, vfs.ReadOptions) (int64, error) {
	return 0, linuxerr.EISDIR
}

// PRead implements vfs.FileDescriptionImpl.
func (*directoryFD) PRead(context.Context, usermem.IOSequence, int64, vfs.ReadOptions) (int64, error) {
	return 0, linuxerr.EISDIR
}

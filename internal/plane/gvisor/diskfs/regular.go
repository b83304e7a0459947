package diskfs

import (
	"io"
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"
)

// harmlessFlags are the flags of preadv2(2) and pwritev2(2) that ask for nothing more.
const harmlessFlags = linux.RWF_HIPRI | linux.RWF_DSYNC | linux.RWF_SYNC

// regularFD is an open regular file.
type regularFD struct {
	openFile

	mu  sync.Mutex `state:"nosave"`
	off int64
}

// PRead implements vfs.FileDescriptionImpl.
func (f *regularFD) PRead(ctx context.Context, dst usermem.IOSequence, off int64, opts vfs.ReadOptions) (int64, error) {
	if off < 0 {
		return 0, linuxerr.EINVAL
	} else if opts.Flags&^harmlessFlags != 0 {
		return 0, linuxerr.EOPNOTSUPP
	}
	// Asking for no more than there is spares a large buffer being faulted in.
	i := f.inode()
	left := i.length() - off
	if left <= 0 && dst.NumBytes() > 0 {
		return 0, io.EOF
	}
	return dst.TakeFirst64(max(left, 0)).CopyOutFrom(ctx, &cursor{i, off})
}

// Read implements vfs.FileDescriptionImpl.
func (f *regularFD) Read(ctx context.Context, dst usermem.IOSequence, opts vfs.ReadOptions) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.PRead(ctx, dst, f.off, opts)
	f.off += n
	return n, err
}

// PWrite implements vfs.FileDescriptionImpl.
func (f *regularFD) PWrite(ctx context.Context, src usermem.IOSequence, off int64, opts vfs.WriteOptions) (int64, error) {
	return f.write(ctx, src, &off, opts)
}

// Write implements vfs.FileDescriptionImpl.
func (f *regularFD) Write(ctx context.Context, src usermem.IOSequence, opts vfs.WriteOptions) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.write(ctx, src, &f.off, opts)
}

// write leaves *off just past what it wrote.
func (f *regularFD) write(ctx context.Context, src usermem.IOSequence, off *int64, opts vfs.WriteOptions) (int64, error) {
	if *off < 0 {
		return 0, linuxerr.EINVAL
	} else if opts.Flags&^harmlessFlags != 0 {
		return 0, linuxerr.EOPNOTSUPP
	} else if src.NumBytes() == 0 {
		return 0, nil
	}
	i := f.inode()
	i.writeMu.Lock()
	defer i.writeMu.Unlock()
	if f.vfsfd.StatusFlags()&linux.O_APPEND != 0 {
		*off = i.length()
	}
	allowed, err := vfs.CheckLimit(ctx, *off, src.NumBytes())
	if err != nil {
		return 0, err
	}
	if err := i.modifiedBy(ctx); err != nil {
		return 0, err
	}
	n, err := src.TakeFirst64(allowed).CopyInTo(ctx, &cursor{i, *off})
	i.moved(*off, *off+n)
	*off += n
	return n, err
}

// Allocate implements vfs.FileDescriptionImpl. The kernel lets only mode 0 through.
func (f *regularFD) Allocate(ctx context.Context, _, off, length uint64) error {
	i := f.inode()
	i.writeMu.Lock()
	defer i.writeMu.Unlock()
	if err := i.modifiedBy(ctx); err != nil {
		return err
	}
	end := int64(off + length)
	if err := i.fs.Disk.Reserve(i.id(), int64(off), end); err != nil || end <= i.length() {
		return errno(err)
	}
	return i.resize(end)
}

// Seek implements vfs.FileDescriptionImpl.
func (f *regularFD) Seek(_ context.Context, off int64, whence int32) (_ int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch whence {
	case linux.SEEK_SET:
	case linux.SEEK_CUR:
		off += f.off
	case linux.SEEK_END:
		off += f.inode().length()
	case linux.SEEK_DATA, linux.SEEK_HOLE:
		if off, err = f.inode().seek(off, whence == linux.SEEK_DATA); err != nil {
			return 0, err
		}
	default:
		off = -1
	}
	if off < 0 {
		return 0, linuxerr.EINVAL
	}
	f.off = off
	return off, nil
}

// ConfigureMMap implements vfs.FileDescriptionImpl.
func (f *regularFD) ConfigureMMap(_ context.Context, opts *memmap.MMapOpts) error {
	return vfs.GenericConfigureMMap(&f.vfsfd, f.inode(), opts)
}

package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

func faultf(class wire.Class, format string, args ...any) *wire.Fault {
	return &wire.Fault{Class: class, Message: fmt.Sprintf(format, args...)}
}

// faultOf sorts an error by its errno, and adds what to do about it.
func faultOf(err error) *wire.Fault {
	if f, ok := errors.AsType[*wire.Fault](err); ok {
		return f
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOENT:
		return faultf(wire.NotFound, "%v; check the path", err)
	case syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.ETXTBSY, syscall.EBUSY:
		return faultf(wire.Denied, "%v; choose another user or another path", err)
	case syscall.EISDIR, syscall.ENOTEMPTY:
		return faultf(wire.IsDirectory, "%v; name a file, or transfer an archive", err)
	case syscall.ENOTDIR:
		return faultf(wire.NotDirectory, "%v; check the path", err)
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return faultf(wire.DiskFull, "%v; delete files, or create the sandbox with more disk", err)
	case syscall.ENOMEM:
		return faultf(wire.OutOfMemory, "%v; end some processes, or create the sandbox with more memory", err)
	case syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EINVAL, syscall.EXDEV, syscall.EEXIST, syscall.ENXIO:
		return faultf(wire.Invalid, "%v; check the path", err)
	}
	return faultf(wire.Internal, "%v", err)
}

// about restates an error in terms of the path that the user named.
func about(op, path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: op, Path: path, Err: errno}
	}
	return err
}

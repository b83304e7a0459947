package agent

import (
	"errors"
	"io"
	"syscall"
)

// descriptor is a regular file of an archive. In a guest, a small one costs what its
// system calls do, and an os.File would add some.
type descriptor int

func openDescriptor(path string, flags int, mode uint32) (descriptor, error) {
	fd, err := uninterrupted(func() (int, error) { return syscall.Open(path, flags|syscall.O_CLOEXEC, mode) })
	return descriptor(fd), err
}

// uninterrupted repeats a call that a signal has ended, as can happen on FUSE.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}

func (fd descriptor) close() { syscall.Close(int(fd)) }

func (fd descriptor) Read(b []byte) (int, error) {
	n, err := uninterrupted(func() (int, error) { return syscall.Read(int(fd), b) })
	if n == 0 && len(b) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func (fd descriptor) Write(b []byte) (written int, err error) {
	for n := 0; written < len(b) && err == nil; written += max(n, 0) {
		n, err = uninterrupted(func() (int, error) { return syscall.Write(int(fd), b[written:]) })
	}
	return written, err
}

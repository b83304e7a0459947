// Package quiet reads and writes without telling Go's scheduler, for the programs of a guest.
//
// An ordinary system call wakes the runtime's monitor thread, which then polls every
// 20 µs until the program is idle. In a guest that takes a core from the command. So
// a short command or a model call is served with raw calls alone, which cannot block.
package quiet

import (
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxBurst is how much a File may move without a wait. A loop that moves more must
// wake the monitor, which is what lets other goroutines run meanwhile.
const maxBurst = 512 << 10

// File is a non-blocking descriptor whose transfers are raw calls.
type File struct {
	file  *os.File
	raw   syscall.RawConn
	burst atomic.Int64
}

// NewFile takes over fd.
func NewFile(fd uintptr, name string) (*File, error) {
	file := os.NewFile(fd, name)
	raw, err := file.SyscallConn()
	return &File{file: file, raw: raw}, err
}

func (f *File) Read(b []byte) (n int, err error) {
	if len(b) == 0 {
		return f.file.Read(b)
	}
	var errno syscall.Errno
	err = f.raw.Read(func(fd uintptr) bool {
		if n, errno = transfer(unix.SYS_READ, fd, b); errno == unix.EAGAIN {
			f.burst.Store(0)
		}
		return errno != unix.EAGAIN
	})
	switch f.count(n); {
	case err != nil:
		return 0, err
	case errno == unix.EINTR:
		return f.file.Read(b)
	case errno != 0: // a socket tells of a reset only once
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (f *File) Write(b []byte) (n int, err error) {
	var errno syscall.Errno
	if len(b) > 0 {
		_ = f.raw.Control(func(fd uintptr) { n, errno = transfer(unix.SYS_WRITE, fd, b) }) // if it is closed, the write below says so
	}
	switch f.count(n); {
	case errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR:
		return 0, os.NewSyscallError("write", errno)
	case n == len(b):
		return n, nil
	}
	rest, err := f.file.Write(b[n:])
	return n + rest, err
}

func (f *File) count(moved int) {
	if f.burst.Add(int64(moved)) > maxBurst {
		f.burst.Store(0)
		_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) // any ordinary call wakes it
	}
}

func (f *File) Close() error { return f.file.Close() }

// SyscallConn is that of os.File.
func (f *File) SyscallConn() syscall.RawConn { return f.raw }

// SetReadDeadline is that of os.File.
func (f *File) SetReadDeadline(t time.Time) error { return f.file.SetReadDeadline(t) }

// SetWriteDeadline is that of os.File.
func (f *File) SetWriteDeadline(t time.Time) error { return f.file.SetWriteDeadline(t) }

// Read is a raw read(2), of a descriptor that never blocks.
func Read(fd int, b []byte) (int, syscall.Errno) { return transfer(unix.SYS_READ, uintptr(fd), b) }

// Write is a raw write(2), of a descriptor that never blocks.
func Write(fd int, b []byte) (int, syscall.Errno) { return transfer(unix.SYS_WRITE, uintptr(fd), b) }

func transfer(call, fd uintptr, b []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return max(int(n), 0), errno
}

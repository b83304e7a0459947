package agent

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call wakes the Go runtime's monitor thread, which then
// polls every 20 µs until the program is idle, all through a fork. Under gVisor
// that takes a core from the command. So the calls that lead up to a fork are
// made raw: they are short, and cannot block.

// maxQuiet is the largest transfer that is made raw. A loop over larger ones
// must wake the monitor, which is what lets other goroutines run meanwhile.
const maxQuiet = 4 << 10

// quietFile is a non-blocking descriptor whose small transfers are raw calls.
type quietFile struct {
	file *os.File
	raw  syscall.RawConn
}

func newQuietFile(fd uintptr, name string) (*quietFile, error) {
	file := os.NewFile(fd, name)
	raw, err := file.SyscallConn()
	return &quietFile{file, raw}, err
}

func (f *quietFile) Read(b []byte) (n int, err error) {
	if len(b) == 0 || len(b) > maxQuiet {
		return f.file.Read(b)
	}
	var errno syscall.Errno
	err = f.raw.Read(func(fd uintptr) bool {
		n, errno = transfer(unix.SYS_READ, fd, b)
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return f.file.Read(b)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (f *quietFile) Write(b []byte) (n int, err error) {
	if len(b) > 0 && len(b) <= maxQuiet {
		// Whatever this does not write meets its error, or waits, below.
		_ = f.raw.Control(func(fd uintptr) { n, _ = transfer(unix.SYS_WRITE, fd, b) })
		if n == len(b) {
			return n, nil
		}
	}
	rest, err := f.file.Write(b[n:])
	return n + rest, err
}

func (f *quietFile) Close() error { return f.file.Close() }

func transfer(call, fd uintptr, b []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return max(int(n), 0), errno
}

// statRegular describes the file at path, and reports whether it is a regular one.
func statRegular(path string) (st unix.Statx_t, ok bool) {
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return st, false
	}
	cwd := unix.AT_FDCWD
	_, _, errno := unix.RawSyscall6(unix.SYS_STATX,
		uintptr(cwd), uintptr(unsafe.Pointer(name)), 0, unix.STATX_BASIC_STATS, uintptr(unsafe.Pointer(&st)), 0)
	return st, errno == 0 && st.Mode&unix.S_IFMT == unix.S_IFREG
}

// setNonblocking sets the one status flag that a new pipe needs.
func setNonblocking(fd int) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK); errno != 0 {
		return os.NewSyscallError("fcntl", errno)
	}
	return nil
}

// setDefaultAction gives a signal SIG_DFL, unless it is one that has no other.
func setDefaultAction(sig syscall.Signal) {
	const maskSize = maxSignal / 8
	var action [4]uint64 // a struct sigaction
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
}

package agent

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxSignal = 64

// sigaction is Linux's struct of that name. Its zero value is SIG_DFL.
type sigaction struct{ handler, flags, restorer, mask uintptr }

func (a *sigaction) set(sig syscall.Signal) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(a)), 0, maxSignal/8, 0, 0)
	return os.NewSyscallError("rt_sigaction", errorOf(errno))
}

// The handler of SIGCHLD writes ring to bell, an eventfd.
var (
	bell int
	ring uint64 = 1 //nolint:unused // the assembly reads it
)

func bellHandler() (handler, restorer uintptr)

// takeSignals makes the process survive every signal, and returns a descriptor
// that has an edge after each SIGCHLD. Package os/signal would keep two more
// threads in every checkpoint, and wake three for each command.
func takeSignals() (fd int, err error) {
	// The kernel drops any signal that init leaves at the default.
	for sig := syscall.Signal(1); sig <= maxSignal; sig++ {
		if sig != syscall.SIGURG { // with which Go preempts
			_ = new(sigaction).set(sig) // SIGKILL and SIGSTOP refuse
		}
	}
	if bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return 0, os.NewSyscallError("eventfd", err)
	}
	const noStops, hasRestorer, onStack, restart = 1, 1 << 26, 1 << 27, 1 << 28
	action := sigaction{flags: noStops | hasRestorer | onStack | restart, mask: ^uintptr(0)}
	action.handler, action.restorer = bellHandler()
	return bell, action.set(syscall.SIGCHLD)
}

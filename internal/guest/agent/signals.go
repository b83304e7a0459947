package agent

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

const maxSignal = 64

// caught are the signals that keep a handler: those that report faults to the Go
// runtime, which dies of them unless they are asked for, and those of our own.
var caught = []os.Signal{
	syscall.SIGILL, syscall.SIGTRAP, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGSTKFLT, syscall.SIGSYS,
	syscall.SIGCHLD, syscall.SIGPIPE,
}

// childSignals makes the process survive every signal, and returns a channel
// that is ready after, among others, each SIGCHLD.
func childSignals() <-chan os.Signal {
	// A forked child resets each of Go's handlers with a system call, and that is
	// most of the calls in an exec. Init needs no handler: the kernel drops any
	// signal that it leaves at the default. Ignore has Go let go of one.
	for sig := syscall.Signal(1); sig <= maxSignal; sig++ {
		const firstOfLibc, lastOfLibc = 32, 34
		runtimes := sig == syscall.SIGURG || sig == syscall.SIGPROF || sig >= firstOfLibc && sig <= lastOfLibc
		if !runtimes && !slices.Contains(caught, os.Signal(sig)) {
			signal.Ignore(sig)
			setDefaultAction(sig) // or commands would inherit the ignoring
		}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, caught...)
	return signals
}

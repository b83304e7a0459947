package sentry

import (
	"time"

	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// A checkpoint interrupts every waiting system call. gVisor starts most of them
// again; these wrappers do that for the rest, which would fail with EINTR.

func interrupted(err error) bool {
	return err == linuxerr.ErrInterrupted || linuxerr.Equals(linuxerr.EINTR, err) //nolint:errorlint // gVisor wraps neither
}

// restarting turns an interruption into the given restart, unless the call has a
// timeout at the given argument, which a restart would lengthen.
func restarting(call kernel.SyscallFn, restart error, timeout int) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		n, control, err := call(t, number, args)
		if err != nil && interrupted(err) && (timeout == untimed || args[timeout].Value == 0) {
			err = restart
		}
		return n, control, err
	}
}

const (
	untimed      = -1
	epollTimeout = 3 // the argument, in milliseconds
)

// restartingEpoll restarts epoll_wait with the time that it has left.
func restartingEpoll(call kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		timeout := time.Duration(args[epollTimeout].Int()) * time.Millisecond
		if timeout <= 0 {
			return restarting(call, linuxerr.ERESTARTNOHAND, untimed)(t, number, args)
		}
		deadline := t.Kernel().MonotonicClock().Now().Add(timeout).Nanoseconds()
		n, control, err := call(t, number, args)
		if err == nil || !interrupted(err) {
			return n, control, err
		}
		rest := &epollRest{number: number, deadline: deadline}
		for i, arg := range args {
			rest.args[i] = arg.Value
		}
		t.SetSyscallRestartBlock(rest)
		return 0, nil, linuxerr.ERESTART_RESTARTBLOCK
	}
}

// epollRest is a kernel.SyscallRestartBlock.
type epollRest struct {
	number   uintptr
	args     [6]uintptr
	deadline int64
}

func (r *epollRest) Restart(t *kernel.Task) (uintptr, error) {
	var args arch.SyscallArguments
	for i, value := range r.args {
		args[i].Value = value
	}
	left := time.Duration(r.deadline - t.Kernel().MonotonicClock().Now().Nanoseconds())
	args[epollTimeout].Value = uintptr(max((left + time.Millisecond - 1).Milliseconds(), 0))
	n, _, err := t.SyscallTable().Lookup(r.number)(t, r.number, args)
	return n, err
}

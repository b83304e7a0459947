package sentry

import (
	"slices"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/abi"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	_ "gvisor.dev/gvisor/pkg/sentry/syscalls/linux" // registers the table

	"github.com/numinous-sandbox/numinous/internal/plane/traceless"
)

// wrapSyscalls wraps the system calls that start, end or reap programs, that could take a
// guest past its shape, or that a checkpoint would make fail or cut short.
func (s *sentry) wrapSyscalls(processes int) {
	table, _ := kernel.LookupSyscallTable(abi.Linux, arch.Host)
	var forking atomic.Int64
	for number, call := range table.Table {
		switch call.Name {
		case "clone", "clone3", "fork", "vfork":
			call.Fn = capped(call.Fn, &forking, int64(processes))
		case "read", "pread64":
			call.Fn = s.inPieces(call.Fn, 1)
		case "execve":
			call.Fn = s.processes.gated(call.Fn, 1)
		case "execveat":
			call.Fn = s.processes.gated(call.Fn, 2)
		case "wait4", "waitid":
			call.Fn = s.processes.reaping(call.Fn)
		case "exit_group":
			call.Fn = s.processes.exiting(call.Fn)
		case "open", "openat", "creat":
			call.Fn = restarting(call.Fn, linuxerr.ERESTARTSYS, untimed)
		case "semop":
			call.Fn = restarting(call.Fn, linuxerr.ERESTARTNOHAND, untimed)
		case "semtimedop", "epoll_pwait2":
			call.Fn = restarting(call.Fn, linuxerr.ERESTARTNOHAND, 3)
		case "rt_sigtimedwait":
			call.Fn = restarting(call.Fn, linuxerr.ERESTARTNOHAND, 2)
		case "epoll_wait", "epoll_pwait":
			call.Fn = restartingEpoll(call.Fn)
		case "write":
			call.Fn = finishing(call.Fn, writes, 0, oneBuffer)
		case "writev":
			call.Fn = finishing(call.Fn, writes, 0, vector)
		case "sendto":
			call.Fn = finishing(call.Fn, sends, bufferFlags, oneBuffer)
		case "sendmsg":
			call.Fn = finishing(call.Fn, sends, messageFlags, messageOut)
		case "recvfrom":
			call.Fn = finishing(call.Fn, receives, bufferFlags, oneBuffer)
		case "recvmsg":
			call.Fn = finishing(call.Fn, receives, messageFlags, messageIn)
		case "setsockopt":
			call.Fn = s.notingRules(call.Fn)
		case "ioctl":
			call.Fn = s.gpu.guardIoctl(call.Fn)
		case "mmap":
			call.Fn = s.gpu.guardMmap(call.Fn)
		case "sysinfo":
			call.Fn = s.countingAbsent(call.Fn)
		case "getrandom":
			call.Fn = s.inPieces(call.Fn, 0)
		}
		if !slices.Contains(traceless.Calls, number) {
			call.Fn = s.noting(call.Fn, tracelessIf(call.Name))
		}
		table.Table[number] = call
	}
	table.Init()
}

// capped refuses a fork at the limit. The agent is exempt, so that a full
// sandbox can still be looked into.
func capped(fork kernel.SyscallFn, forking *atomic.Int64, limit int64) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		defer forking.Add(-1)
		k := t.Kernel()
		if forking.Add(1)+int64(k.RootPIDNamespace().NumTasks()) > limit && t.ThreadGroup() != k.GlobalInit() {
			return 0, nil, linuxerr.EAGAIN
		}
		return fork(t, number, args)
	}
}

// inPieces cuts short a call that fills a huge buffer when memory runs out,
// which would else end the whole machine. The length is the argument after buffer.
func (s *sentry) inPieces(fill kernel.SyscallFn, buffer int) kernel.SyscallFn {
	const (
		piece  = 16 << 20 // more than any pipe or socket holds, so no later piece waits
		most   = 0x7ffff000
		offset = 3 // of pread64; the others have no such argument
	)
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		want := args[buffer+1].Value
		if int64(want) <= piece {
			return fill(t, number, args)
		}
		for done := uintptr(0); ; {
			args[buffer+1].Value = min(min(want, most)-done, piece)
			n, control, err := fill(t, number, args)
			if err != nil && done == 0 {
				return 0, control, err
			} else if err != nil {
				return done, nil, nil
			}
			if done += n; n < piece || done == want || t.Killed() || s.reclaiming.Load() {
				return done, nil, nil
			}
			args[buffer].Value += n
			args[offset].Value += n
		}
	}
}

package sentry

import (
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// traceless are the system calls of which nothing outlasts the processes that
// make them, unless on a descriptor from a call that is not listed here.
var traceless = strings.Fields(`
	read pread64 readv write writev lseek close close_range dup dup2 dup3 pipe pipe2 fcntl ioctl poll ppoll select pselect6 fadvise64
	stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
	getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr getcwd chdir fchdir umask
	brk mmap munmap mremap mprotect madvise arch_prctl prctl futex rseq set_tid_address set_robust_list
	clone clone3 fork vfork execve execveat wait4 waitid exit exit_group setsid
	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend sigaltstack restart_syscall nanosleep clock_nanosleep sched_yield
	getpid gettid getppid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setgroups
	uname sysinfo getrlimit getrusage getrandom sched_getaffinity clock_gettime gettimeofday time`)

// noting counts a call in plane.Usage.Effects, unless it is traceless this time.
func (s *sentry) noting(call kernel.SyscallFn, traceless func(*kernel.Task, arch.SyscallArguments, uintptr) bool) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		n, control, err := call(t, number, args)
		if t.ThreadGroup() != t.Kernel().GlobalInit() && (traceless == nil || err == nil && !traceless(t, args, n)) {
			s.meter.effects.Add(1)
		}
		return n, control, err
	}
}

// tracelessIf returns the test for a call that is traceless with some arguments, or nil.
func tracelessIf(name string) func(t *kernel.Task, args arch.SyscallArguments, result uintptr) bool {
	switch name {
	case "prlimit64":
		return func(_ *kernel.Task, args arch.SyscallArguments, _ uintptr) bool { return args[0].Int() == 0 }
	case "openat":
		return func(t *kernel.Task, args arch.SyscallArguments, fd uintptr) bool {
			return args[2].Uint()&(linux.O_ACCMODE|linux.O_CREAT|linux.O_TRUNC) == linux.O_RDONLY && rereadable(t, int32(fd))
		}
	}
	return nil
}

// rereadable reports whether reading a file leaves it as it was, unlike a FIFO.
func rereadable(t *kernel.Task, fd int32) bool {
	file := t.GetFile(fd)
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	stat, err := file.Stat(t, vfs.StatOptions{Mask: linux.STATX_TYPE})
	return err == nil && (stat.Mode&linux.S_IFMT == linux.S_IFREG || stat.Mode&linux.S_IFMT == linux.S_IFDIR)
}

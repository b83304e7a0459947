package sentry

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/socket"
	calls "gvisor.dev/gvisor/pkg/sentry/syscalls/linux"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
)

// A call that has moved some of its bytes when a checkpoint interrupts it cannot be
// started again, and gVisor returns the short count. That is right if a signal's handler
// runs next, which is known only when the task is about to return to its program. So the
// rest is left as work for that moment, which checkpoints save with the task.

// transferRest is a kernel.TaskWorker.
type transferRest struct {
	fd      uintptr
	way     uint8
	flags   uintptr
	buffers []hostarch.AddrRange // what is left of them
	stack   uintptr              // which a handler's frame moves
}

// The ways of a transfer. They are saved.
const (
	writes = iota
	sends
	receives
)

// The arguments of sendto and recvfrom, and of sendmsg and recvmsg, that have their flags.
const bufferFlags, messageFlags = 3, 2

// buffersOf finds the buffers of a call, or none if it is to stay short.
type buffersOf func(*kernel.Task, arch.SyscallArguments) []hostarch.AddrRange

func oneBuffer(_ *kernel.Task, args arch.SyscallArguments) []hostarch.AddrRange {
	start := args[1].Pointer()
	return []hostarch.AddrRange{{Start: start, End: start + hostarch.Addr(min(args[2].SizeT(), uint(linux.MAX_RW_COUNT)))}}
}

func vector(t *kernel.Task, args arch.SyscallArguments) []hostarch.AddrRange {
	buffers, _ := t.CopyInIovecsAsSlice(args[1].Pointer(), int(args[2].Int()))
	return buffers
}

func messageOut(t *kernel.Task, args arch.SyscallArguments) []hostarch.AddrRange {
	var m calls.MessageHeader64
	if _, err := m.CopyIn(t, args[1].Pointer()); err != nil || m.IovLen > linux.UIO_MAXIOV {
		return nil
	}
	return vector(t, arch.SyscallArguments{1: {Value: uintptr(m.Iov)}, 2: {Value: uintptr(m.IovLen)}})
}

// messageIn leaves short a message with room for control data, which the rest would drop.
func messageIn(t *kernel.Task, args arch.SyscallArguments) []hostarch.AddrRange {
	var m calls.MessageHeader64
	if _, err := m.CopyIn(t, args[1].Pointer()); err != nil || m.Control != 0 {
		return nil
	}
	return messageOut(t, args)
}

// finishing has an interrupted call go on with the rest of its buffers. Unless it
// writes, it has flags at the given argument.
func finishing(call kernel.SyscallFn, way uint8, flags int, find buffersOf) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		n, control, err := call(t, number, args)
		if err == nil && n > 0 && t.Interrupted() {
			rest := &transferRest{fd: args[0].Value, way: way, buffers: find(t, args), stack: t.Arch().Stack()}
			if way != writes {
				rest.flags = uintptr(args[flags].Uint() &^ linux.MSG_CMSG_CLOEXEC)
			}
			if rest.drop(n); len(rest.buffers) > 0 && rest.waitsForAll(t) {
				t.RegisterWork(rest)
			}
		}
		return n, control, err
	}
}

// drop takes n bytes from the front, and any empty buffers that follow.
func (r *transferRest) drop(n uintptr) {
	for ; len(r.buffers) > 0; r.buffers = r.buffers[1:] {
		first := &r.buffers[0]
		if n < uintptr(first.Length()) {
			first.Start += hostarch.Addr(n)
			return
		}
		n -= uintptr(first.Length())
	}
}

// waitsForAll reports whether the call waits, without a timeout, until all its bytes have moved.
func (r *transferRest) waitsForAll(t *kernel.Task) bool {
	file := t.GetFile(int32(r.fd))
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	if file.StatusFlags()&linux.O_NONBLOCK != 0 || r.flags&linux.MSG_DONTWAIT != 0 {
		return false
	}
	s, ok := file.Impl().(socket.Socket)
	if !ok {
		stat, err := file.Stat(t, vfs.StatOptions{Mask: linux.STATX_TYPE})
		return err == nil && stat.Mode&linux.S_IFMT == linux.S_IFIFO
	}
	_, kind, _ := s.Type()
	if r.way == receives {
		return kind == linux.SOCK_STREAM && s.RecvTimeout() == 0 && r.flags&^linux.MSG_NOSIGNAL == linux.MSG_WAITALL
	}
	return kind == linux.SOCK_STREAM && s.SendTimeout() == 0
}

// wasReset reports whether a restore has broken the connection. That error is
// returned once, and must be left for the program's next call.
func (r *transferRest) wasReset(t *kernel.Task) bool {
	file := t.GetFile(int32(r.fd))
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	s, ok := file.Impl().(socket.Socket)
	if !ok {
		return false
	} else if family, _, _ := s.Type(); family != linux.AF_INET && family != linux.AF_INET6 {
		return false
	}
	conn, ok := (*reach.Field[*tcpip.Endpoint](s, "Endpoint")).(interface{ EndpointState() tcp.EndpointState })
	return ok && conn.EndpointState() == tcp.StateError
}

// TaskWork moves the rest, and adds it to the call's result. An error ends it with the
// count so far, as it would have ended the call.
func (r *transferRest) TaskWork(t *kernel.Task) {
	if t.Arch().Stack() != r.stack || r.wasReset(t) {
		return
	}
	move := [...]kernel.SyscallFn{writes: calls.Write, sends: calls.SendTo, receives: calls.RecvFrom}[r.way]
	for len(r.buffers) > 0 {
		start, want := uintptr(r.buffers[0].Start), uintptr(r.buffers[0].Length())
		n, _, err := move(t, 0, arch.SyscallArguments{{Value: r.fd}, {Value: start}, {Value: want}, {Value: r.flags}})
		t.Arch().SetReturn(t.Arch().Return() + n)
		if r.drop(n); n < want {
			if t.Interrupted() && (err == nil || linuxerr.IsRestartError(err)) {
				t.RegisterWork(r)
				t.Interrupt() // so that the program does not run first
			}
			return
		}
	}
}

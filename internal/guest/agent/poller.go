package agent

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// poller reports the events of descriptors that come and go with each command.
// Go's own would cost three more system calls for each, and wake its monitor.
type poller struct {
	fd int

	mu       sync.Mutex
	last     int32
	handlers map[int32]func(events uint32)
}

// The modes of a watch.
const (
	eachEdge = unix.EPOLLET
	once     = unix.EPOLLONESHOT // until again is called
)

// watch is a descriptor in a poller. An event names its key, since the number
// may be another file's by the time that the event is handled.
type watch struct {
	poller *poller
	fd     int
	key    int32
	mode   uint32
}

func startPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := setNonblocking(fd); err != nil { // or Go would not poll it
		return nil, err
	}
	raw, err := os.NewFile(uintptr(fd), "poller").SyscallConn()
	if err != nil {
		return nil, err
	}
	p := &poller{fd: fd, handlers: map[int32]func(uint32){}}
	go func() {
		panic(raw.Read(func(uintptr) bool { // without it no command would ever end
			p.dispatch()
			return false
		}))
	}()
	return p, nil
}

func (p *poller) dispatch() {
	var events [32]unix.EpollEvent
	for n := len(events); n == len(events); {
		n = readyEvents(p.fd, events[:])
		for _, event := range events[:n] {
			p.mu.Lock()
			handle := p.handlers[event.Fd]
			p.mu.Unlock()
			if handle != nil {
				handle(event.Events)
			}
		}
	}
}

// add has handle called when fd gets something to read, or is hung up on.
// All handlers share a goroutine.
func (p *poller) add(fd int, mode uint32, handle func(events uint32)) (watch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.last++; p.handlers[p.last] != nil; {
		p.last++
	}
	w := watch{p, fd, p.last, mode}
	err := w.control(unix.EPOLL_CTL_ADD)
	if err == nil {
		p.handlers[w.key] = handle
	}
	return w, err
}

func (w watch) control(op int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | w.mode, Fd: w.key}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(w.poller.fd, op, w.fd, &event))
}

// again has the handler called once more when there is something to read, after
// others have had their turn. The watch must be open.
func (w watch) again() { _ = w.control(unix.EPOLL_CTL_MOD) }

func (w watch) close() {
	w.poller.mu.Lock()
	defer w.poller.mu.Unlock()
	delete(w.poller.handlers, w.key)
	closeRaw(w.fd)
}

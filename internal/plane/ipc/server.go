package ipc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Server is a kernel's way to its server, or to the next one if that dies.
type Server struct {
	// Claimed says that the kernel is to outlive its server.
	Claimed atomic.Bool

	mu       sync.Mutex
	events   *Conn[Event, struct{}]
	replaced chan struct{}

	listening sync.Once
	rejoins   chan rejoin
	accept    func() (*os.File, error)
}

// rejoin is a new server and its first command, or the reason that none can come.
type rejoin struct {
	socket *os.File
	first  Message[Command]
	err    error
}

// Connect takes the first server's EventsFD.
func (s *Server) Connect() {
	s.accept = acceptRoot
	s.connect(os.NewFile(EventsFD, "events"))
}

func (s *Server) connect(events *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replaced != nil {
		close(s.replaced)
	}
	s.events, s.replaced = NewConn[Event, struct{}](events), make(chan struct{})
}

func (s *Server) current() (*Conn[Event, struct{}], <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events, s.replaced
}

// Tell sends news, which is lost if there is no server.
func (s *Server) Tell(e Event) {
	events, _ := s.current()
	_, _ = events.Call(Message[Event]{Body: e})
}

// OpenPack waits for a server if need be, since a failure would be the guest's.
func (s *Server) OpenPack(id pack.ID, part pack.Part) (*os.File, error) {
	for {
		events, replaced := s.current()
		answer, err := events.Call(Message[Event]{Body: Event{OpenPack: id, Part: part}})
		if !errors.Is(err, ErrBroken) {
			return answer.File, err
		}
		s.listen()
		<-replaced
	}
}

// Serve handles commands until the server hangs up. A claimed kernel then waits for
// other servers for good, and calls orphaned whenever it has lost one.
func (s *Server) Serve(handle func(Message[Command]) (Message[Reply], error), orphaned func()) error {
	return s.serve(os.NewFile(ControlFD, "control"), handle, orphaned)
}

func (s *Server) serve(socket *os.File, handle func(Message[Command]) (Message[Reply], error), orphaned func()) error {
	err := NewConn[Command, Reply](socket).Serve(handle)
	socket.Close() // not deferred: the server would kill this process before it could report a panic
	if !s.Claimed.Load() {
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	for s.listen(); ; {
		orphaned()
		next := <-s.rejoins
		if next.err != nil {
			return fmt.Errorf("wait for a server: %w", next.err)
		}
		if conn := NewConn[Command, Reply](next.socket); conn.answer(next.first, handle) == nil {
			_ = conn.Serve(handle)
		}
		next.socket.Close()
	}
}

// listen takes the events of each new server at once. Its commands must wait for
// the last server's, which may be waiting in OpenPack.
func (s *Server) listen() {
	s.listening.Do(func() {
		s.rejoins = make(chan rejoin)
		go func() {
			for {
				socket, err := s.accept()
				if err != nil {
					s.rejoins <- rejoin{err: err}
					return
				}
				first, err := receive[Command](socket)
				if err != nil {
					socket.Close()
					continue
				}
				s.connect(first.File)
				go func() { s.rejoins <- rejoin{socket: socket, first: first} }()
			}
		}()
	})
}

func acceptRoot() (*os.File, error) {
	for {
		fd, _, errno := unix.Syscall6(unix.SYS_ACCEPT4, RejoinFD, 0, 0, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
		if errno == unix.EINTR || errno == unix.ECONNABORTED {
			continue
		} else if errno != 0 {
			return nil, errno
		}
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && peer.Uid == 0 {
			return os.NewFile(fd, "control"), nil
		}
		unix.Close(int(fd))
	}
}

package agent

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/duplex"
	"github.com/numinous-sandbox/numinous/internal/guest/quiet"
	"github.com/numinous-sandbox/numinous/internal/guest/tunnel"
	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

// connectTimeout is how long a server may leave a connection unanswered, as one
// does whose backlog is full.
const connectTimeout = 10 * time.Second

// connection is a socket to one of the guest's servers, joined to the host.
type connection struct {
	end    *tunnel.End
	socket *socket
}

// reset drops a connection that no host will come back for.
func (c connection) reset() {
	c.end.Abort()
	c.socket.Abort()
}

// connect carries a connection for as long as the stream lasts.
func (a *Agent) connect(conn *wire.Conn, serial uint64, request *wire.Connect) error {
	end, err := a.connection(serial, request)
	if err != nil {
		return err
	}
	if conn.Send(&wire.End{}) == nil && end.Carry(conn) == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.connections, request.ID)
	}
	return errBroken
}

// connection finds the connection of a request, or makes it.
func (a *Agent) connection(serial uint64, request *wire.Connect) (*tunnel.End, error) {
	var s *socket
	if !request.Started {
		var err error
		if s, err = dialLoopback(int(request.Port)); err != nil {
			return nil, err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	c, known := a.connections[request.ID]
	if s != nil && (known || serial < a.horizon) {
		s.Abort()
	}
	switch {
	case serial < a.horizon:
		return nil, errVoid
	case known:
		return c.end, nil
	case s == nil:
		return nil, faultf(wire.Internal, "the sandbox resumed from a checkpoint that does not hold the connection; connect again")
	}
	c = connection{tunnel.New(), s}
	a.connections[request.ID] = c
	go duplex.Join(c.end, c.socket)
	return c.end, nil
}

// dialLoopback tries both addresses, since "localhost" means either to a server.
func dialLoopback(port int) (*socket, error) {
	s, err := dial(unix.AF_INET, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if errors.Is(err, syscall.ECONNREFUSED) {
		if s, err := dial(unix.AF_INET6, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); err == nil {
			return s, nil
		}
	}
	if err != nil {
		return nil, faultf(wire.PortClosed, "port %d of the sandbox takes no connection (%v); start a server there, on localhost or on all addresses", port, err)
	}
	return s, nil
}

// socket is a TCP connection. Package net would add to the memory of every sandbox.
type socket struct {
	*quiet.File
	ended atomic.Bool
}

func dial(family int, to unix.Sockaddr) (*socket, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // only speed depends on it
	s := new(socket)
	if s.File, err = quiet.NewFile(uintptr(fd), "socket"); err == nil {
		err = s.connect(to)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *socket) connect(to unix.Sockaddr) (outcome error) {
	if err := s.SetWriteDeadline(time.Now().Add(connectTimeout)); err != nil {
		return err
	}
	// Each call after the first reports how the first has fared.
	err := s.SyscallConn().Write(func(fd uintptr) bool {
		outcome = unix.Connect(int(fd), to)
		return !errors.Is(outcome, syscall.EINPROGRESS) && !errors.Is(outcome, syscall.EALREADY)
	})
	if err != nil {
		return err
	} else if outcome != nil && !errors.Is(outcome, syscall.EISCONN) {
		return outcome
	}
	return s.SetWriteDeadline(time.Time{})
}

func (s *socket) CloseWrite() (err error) {
	s.ended.Store(true)
	closed := s.SyscallConn().Control(func(fd uintptr) { err = unix.Shutdown(int(fd), unix.SHUT_WR) })
	return errors.Join(closed, err)
}

func (s *socket) Abort() {
	if !s.ended.Load() { // a reset would discard the end of a whole stream
		// These fail only if s is closed.
		_ = s.SyscallConn().Control(func(fd uintptr) {
			_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		})
	}
	s.Close()
}

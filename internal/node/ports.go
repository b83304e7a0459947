package node

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/guest/tunnel"
	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

const (
	// maxConns bounds the connections into one sandbox, and so the memory of their buffers.
	maxConns = 512
	// replyPatience is how long a server that owes a reply keeps its sandbox in use.
	replyPatience = 5 * time.Minute
	// closeGrace is how long the agent has to take the last bytes of a connection.
	closeGrace = 10 * time.Second
)

// Conn is a duplex.Conn to a port in a sandbox. It lasts through suspends, and
// is reset if the sandbox goes back in its history or ends.
type Conn struct {
	end     *tunnel.End
	s       *sandbox
	request guest.Connect
	wake    func() error

	ctx     context.Context // ends when the connection is lost
	abort   context.CancelCauseFunc
	closing context.Context // ends with ctx, and when its user lets go
	close   context.CancelFunc

	mu      sync.Mutex
	replied func() // nil unless the server owes a reply
}

// Connect connects to a port on a sandbox's loopback. It calls wake whenever it
// has something for a sandbox that does not run. When ctx ends, the connection is aborted.
func (n *Node) Connect(ctx context.Context, sandbox string, port uint16, wake func() error) (*Conn, error) {
	s, err := n.find(sandbox)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		end: tunnel.New(), s: s, request: guest.Connect{ID: rand.Text(), Port: uint32(port)},
		wake: wake,
	}
	if err := s.addConn(c); err != nil {
		return nil, err
	}
	defer c.Hold()()
	connected := make(chan struct{})
	unwatch := context.AfterFunc(ctx, c.Abort)
	go func() {
		err := c.carry(sync.OnceFunc(func() { close(connected) }))
		unwatch()
		s.removeConn(c)
		c.abort(err)
		c.end.Fail(context.Cause(c.ctx))
		c.expectReply(false)
	}()
	select {
	case <-connected:
	case <-c.ctx.Done():
		select {
		case <-connected: // and the server has had its say already
		default:
			return nil, context.Cause(c.ctx)
		}
	}
	return c, nil
}

func (s *sandbox) addConn(c *Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= maxConns {
		return api.Errorf(api.UserConnectionLimit, "the sandbox has %d connections to its ports; close some", maxConns)
	}
	c.ctx, c.abort = context.WithCancelCause(context.Background())
	c.closing, c.close = context.WithCancel(c.ctx)
	s.conns = append(s.conns, c)
	return nil
}

func (s *sandbox) removeConn(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = slices.DeleteFunc(s.conns, func(other *Conn) bool { return other == c })
}

// resetConns breaks the connections into a sandbox. The caller holds s.mu.
func (s *sandbox) resetConns() {
	for _, c := range s.conns {
		c.abort(api.Errorf(api.WrongState, "the sandbox went back to a checkpoint or ended; connect again if it runs"))
	}
	s.conns = nil
}

// carry stays with the connection through each machine that the sandbox resumes in.
func (c *Conn) carry(connected func()) error {
	for {
		m, err := c.machine()
		if err != nil {
			return err
		}
		m.awaitClaim(c.ctx)
		err = m.agent.Carry(c.ctx, c.request, c.end, func() {
			c.request.Started = true
			connected()
		})
		if !errors.Is(err, guest.ErrDisconnected) || !m.retired() {
			return err
		}
	}
}

// machine waits for the sandbox to run, and wakes it if there is cause.
func (c *Conn) machine() (*machine, error) {
	for {
		m, resumed := c.s.current()
		switch {
		case c.ctx.Err() != nil: // m may be from after a rewind
			return nil, context.Cause(c.ctx)
		case m != nil:
			return m, nil
		case c.closing.Err() != nil:
			return nil, context.Canceled
		case !c.request.Started || c.end.Undelivered():
			if err := c.wake(); err != nil {
				return nil, err
			}
			continue
		}
		select {
		case <-resumed:
		case <-c.closing.Done():
		}
	}
}

// Hold keeps the sandbox in use until release is called, which may be repeated.
func (c *Conn) Hold() (release func()) { return sync.OnceFunc(c.s.keeper.transfer(c.ctx, false)) }

// expectReply notes that bytes have moved, and whether it is now the server's turn.
func (c *Conn) expectReply(expect bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.replied != nil {
		defer c.replied()
	}
	if c.replied = nil; expect && c.ctx.Err() == nil {
		release := c.Hold()
		patience := time.AfterFunc(replyPatience, release)
		c.replied = func() {
			patience.Stop()
			release()
		}
	}
}

func (c *Conn) Read(b []byte) (int, error) {
	n, err := c.end.Read(b)
	c.s.keeper.locked(func() { c.s.keeper.vitals.used = time.Now() })
	c.expectReply(false)
	return n, err
}

func (c *Conn) Write(b []byte) (n int, err error) {
	for chunk := range slices.Chunk(b, wire.MaxChunk) {
		c.expectReply(true)
		if _, err := c.end.Write(chunk); err != nil {
			return n, err
		}
		n += len(chunk)
		if m, _ := c.s.current(); m == nil { // if it goes later, carry sees to it
			if err := c.wake(); err != nil {
				c.abort(err)
				return n, err
			}
		}
	}
	return n, nil
}

// CloseWrite gives the server the end of its input. That does not wake a sandbox.
func (c *Conn) CloseWrite() error { return c.end.CloseWrite() }

// Close is CloseWrite and then Abort.
func (c *Conn) Close() error {
	defer c.Abort()
	return c.CloseWrite()
}

// Abort drops the connection, after what has been written.
func (c *Conn) Abort() {
	c.end.Abort()
	c.close()
	grace := time.AfterFunc(closeGrace, func() { c.abort(nil) })
	context.AfterFunc(c.ctx, func() { grace.Stop() })
}

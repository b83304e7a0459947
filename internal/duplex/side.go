package duplex

import (
	"errors"
	"io"
	"sync/atomic"
	"syscall"
	"time"
)

// writeGrace is ample for a write that has failed to return. One that takes longer is waiting for room.
const writeGrace = 250 * time.Millisecond

// side is a Conn whose reads report a reset that a write has met. A socket tells of
// one only once, and its reads then seem to end cleanly.
type side struct {
	Conn
	writing chan struct{} // full during a write
	reset   atomic.Bool
}

// keepingResets leaves alone a Conn whose end is a message, and so is never false.
func keepingResets(c Conn) Conn {
	if _, ok := c.(leaver); ok {
		return c
	}
	return &side{Conn: c, writing: make(chan struct{}, 1)}
}

func (s *side) Write(b []byte) (int, error) {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	n, err := s.Conn.Write(b)
	if errors.Is(err, syscall.ECONNRESET) { // and not EPIPE, which may follow a clean end
		s.reset.Store(true)
	}
	return n, err
}

func (s *side) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	select {
	case s.writing <- struct{}{}:
		<-s.writing
	case <-time.After(writeGrace):
	}
	if s.reset.Load() {
		return n, syscall.ECONNRESET
	}
	return n, err
}

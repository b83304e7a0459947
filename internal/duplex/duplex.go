// Package duplex joins two-way byte streams, as each hop of a tunnel must. It
// does not import net, since the guest's agent uses it too.
//
// Invariant: a stream that breaks is passed on as a reset, never as a clean end.
package duplex

import (
	"errors"
	"io"
	"sync"
)

// A buffer grows while reads fill it: idle connections are many, and a guest's
// system calls are dear.
const minBuffer, maxBuffer = 4 << 10, 128 << 10

// Conn is a stream each way. One goroutine may read while another writes, and
// any may call Close or Abort, which end both.
type Conn interface {
	io.ReadWriteCloser
	// CloseWrite gives the peer io.EOF after what has been written.
	CloseWrite() error
	// Abort is Close, but the peer's reads fail unless CloseWrite came first.
	Abort()
}

// leaver is a Conn that can tell a peer that has gone from one that has only
// stopped sending, as TCP cannot.
type leaver interface {
	// AwaitGone returns once the peer reads no more, at the latest soon after Abort.
	AwaitGone()
}

// Join copies each stream to the other until both have ended, and closes them.
func Join(a, b Conn) {
	var back sync.WaitGroup
	a, b = keepingResets(a), keepingResets(b)
	back.Go(func() { pass(a, b) })
	pass(b, a)
	back.Wait()
	// Each direction that ended cleanly has said so.
	a.Abort()
	b.Abort()
}

// pass copies one direction. If dst takes no more, what it has sent may still be
// on its way back, so the other direction is left to finish.
func pass(dst, src Conn) {
	buf := make([]byte, minBuffer)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return
			}
		}
		if n == len(buf) && n < maxBuffer {
			buf = make([]byte, 2*n)
		}
		if errors.Is(err, io.EOF) {
			_ = dst.CloseWrite() // if dst is broken, its reader finds out
			if src, ok := src.(leaver); ok {
				go func() { // or a silent dst would keep the join for ever
					src.AwaitGone()
					dst.Abort()
				}()
			}
			return
		} else if err != nil {
			dst.Abort()
			return
		}
	}
}

// Package wire is the protocol between a host and the agent in its guest.
//
// A stream carries one operation at a time, as frames: a kind, a length and the
// fields of one message. The host sends a request first. Each direction marks
// its own end, and a Fault ends the stream.
//
// Invariant: old checkpoints hold old agents, so kinds and fields are only ever
// appended. A reader leaves the fields that a frame lacks at zero, and ignores
// those that it does not know.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// MaxChunk bounds the bytes in one Data or Output.
	MaxChunk = 128 << 10
	// MaxReply bounds a frame from the agent.
	MaxReply = MaxChunk + 1<<10
	// MaxRequest bounds a frame from the host.
	MaxRequest = 40 << 20

	headerSize = 5
)

// Conn frames a stream. One goroutine may send while another receives.
type Conn struct {
	r       *bufio.Reader
	w       io.Writer
	limit   uint32
	in, out []byte
}

// NewConn returns a Conn that refuses frames of more than limit bytes.
func NewConn(rw io.ReadWriter, limit uint32) *Conn {
	return &Conn{r: bufio.NewReaderSize(rw, 4<<10), w: rw, limit: limit}
}

// Send writes the messages at once.
func (c *Conn) Send(messages ...Message) error {
	b := c.out[:0]
	for _, m := range messages {
		start := len(b)
		b = encode(append(b, byte(m.kind()), 0, 0, 0, 0), m.fields())
		binary.LittleEndian.PutUint32(b[start+1:], uint32(len(b)-start-headerSize))
	}
	c.out = reusable(b)
	_, err := c.w.Write(b)
	return err
}

// Receive reads a message. The bytes of a Data or an Output are valid until the
// next call. A stream never ends cleanly here: the error is never io.EOF.
func (c *Conn) Receive() (Message, error) {
	header, err := c.read(headerSize)
	if err != nil {
		return nil, err
	}
	k, size := kind(header[0]), binary.LittleEndian.Uint32(header[1:])
	m := newMessage(k)
	if m == nil || size > c.limit {
		return nil, fmt.Errorf("%w: kind %d, %d bytes", ErrMalformed, k, size)
	}
	body, err := c.read(int(size))
	if err != nil {
		return nil, err
	}
	if k == kindExec {
		c.in = nil // the command keeps its input
	}
	return m, decode(body, m.fields())
}

func (c *Conn) read(n int) ([]byte, error) {
	b := slices.Grow(c.in[:0], n)[:n]
	c.in = reusable(b)
	_, err := io.ReadFull(c.r, b)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return b, err
}

// reusable returns b unless it is too large to keep for the life of a stream.
func reusable(b []byte) []byte {
	if cap(b) > 4*MaxChunk {
		return nil
	}
	return b
}

// Write sends b as Data.
func (c *Conn) Write(b []byte) (int, error) {
	sent := 0
	for chunk := range slices.Chunk(b, MaxChunk) {
		if err := c.Send(&Data{Bytes: chunk}); err != nil {
			return sent, err
		}
		sent += len(chunk)
	}
	return sent, nil
}

// Body returns a reader of the Data that comes next. It ends with io.EOF at an
// End, with the Fault if one comes instead, and otherwise with the stream's error.
func (c *Conn) Body() io.Reader { return &body{conn: c} }

type body struct {
	conn *Conn
	rest []byte
	err  error
}

func (b *body) Read(p []byte) (int, error) {
	for len(b.rest) == 0 {
		if b.err != nil {
			return 0, b.err
		}
		b.rest, b.err = b.next()
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

func (b *body) next() ([]byte, error) {
	m, err := b.conn.Receive()
	if err != nil {
		return nil, err
	}
	switch m := m.(type) {
	case *Data:
		return m.Bytes, nil
	case *End:
		return nil, io.EOF
	}
	return nil, Unexpected(m)
}

// Expect receives a message of type M.
func Expect[M Message](c *Conn) (M, error) {
	m, err := c.Receive()
	want, ok := m.(M)
	if err == nil && !ok {
		err = Unexpected(m)
	}
	return want, err
}

// Unexpected returns the error for a message out of turn: itself, if a Fault.
func Unexpected(m Message) error {
	if f, ok := m.(*Fault); ok {
		return f
	}
	return fmt.Errorf("%w: %T out of turn", ErrMalformed, m)
}

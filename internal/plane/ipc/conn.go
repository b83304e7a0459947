package ipc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// maxLength bounds a message. Only a Reply, which lists pages and carries a saved
// kernel, can be large.
func maxLength[T any]() int64 {
	if _, large := any((*T)(nil)).(*Reply); large {
		return 512 << 20
	}
	return 16 << 20
}

// ErrBroken reports that the other process is gone or talks nonsense.
var ErrBroken = errors.New("lost contact with the machine's kernel")

// sentinels keep their identity from one process to the other.
var sentinels = []error{pack.ErrDamaged, plane.ErrIncompatible, plane.ErrMountPoint, plane.ErrPinned, syscall.ENOSPC}

// Message is what travels on a Conn.
type Message[T any] struct {
	Body T
	Data []byte   `json:"-"`
	File *os.File `json:"-"` // the receiver closes its copy

	Failure *failure `json:",omitempty"`
}

type failure struct {
	Text     string
	Sentinel string
}

func (f *failure) Error() string        { return f.Text }
func (f *failure) Is(target error) bool { return f.Sentinel == target.Error() }

// Conn carries requests of type Q one way, and answers of type A back. A frame
// is the lengths of a message's JSON and of its data, then the two.
type Conn[Q, A any] struct {
	mu     sync.Mutex
	socket *os.File
}

// NewConn uses socket, which is a non-blocking stream.
func NewConn[Q, A any](socket *os.File) *Conn[Q, A] { return &Conn[Q, A]{socket: socket} }

// Call sends a request and waits for its answer.
func (c *Conn[Q, A]) Call(request Message[Q]) (answer Message[A], err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err = send(c.socket, request); err == nil {
		answer, err = receive[A](c.socket)
	}
	if err != nil {
		return answer, fmt.Errorf("%w: %w", ErrBroken, err)
	} else if answer.Failure != nil {
		return answer, answer.Failure
	}
	return answer, nil
}

// Serve answers requests until the connection fails. It closes the file of each
// answer once that is sent.
func (c *Conn[Q, A]) Serve(handle func(Message[Q]) (Message[A], error)) error {
	for {
		request, err := receive[Q](c.socket)
		if err == nil {
			err = c.answer(request, handle)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn[Q, A]) answer(request Message[Q], handle func(Message[Q]) (Message[A], error)) error {
	answer, err := handle(request)
	if err != nil {
		answer.Failure = &failure{Text: err.Error()}
		for _, s := range sentinels {
			if errors.Is(err, s) {
				answer.Failure.Sentinel = s.Error()
			}
		}
	}
	defer answer.File.Close()
	return send(c.socket, answer)
}

func send[T any](socket *os.File, m Message[T]) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	frame := binary.NativeEndian.AppendUint32(nil, uint32(len(body)))
	frame = append(binary.NativeEndian.AppendUint32(frame, uint32(len(m.Data))), body...)
	if err := Write(socket, frame, m.File); err != nil || len(m.Data) == 0 {
		return err
	}
	_, err = socket.Write(m.Data)
	return err
}

func receive[T any](socket *os.File) (m Message[T], err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return m, err
	}
	var (
		head  [8]byte
		n, fd int
	)
	waited := raw.Read(func(s uintptr) bool {
		n, fd, err = TryRead(int(s), head[:])
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := cmp.Or(waited, err); err != nil {
		return m, err
	}
	if fd >= 0 {
		m.File = os.NewFile(uintptr(fd), "received")
	}
	if _, err := io.ReadFull(socket, head[n:]); err != nil {
		return m, err
	}
	bodyLen, dataLen := binary.NativeEndian.Uint32(head[:]), binary.NativeEndian.Uint32(head[4:])
	if int64(bodyLen)+int64(dataLen) > maxLength[T]() {
		return m, fmt.Errorf("a message of %d and %d bytes is too long", bodyLen, dataLen)
	}
	b := make([]byte, bodyLen+dataLen)
	if _, err := io.ReadFull(socket, b); err != nil {
		return m, err
	}
	m.Data = b[bodyLen:]
	if inflates(b[:bodyLen]) {
		return m, errors.New("a message has a long list of empty items")
	}
	return m, json.Unmarshal(b[:bodyLen], &m)
}

// inflates reports whether JSON would take many times its length once decoded. A sound
// message's only long lists are of ranges.
func inflates(body []byte) bool {
	const harmless, shortestRange = 1 << 20, int64(len(`{"Off":0,"Len":4096}`))
	if len(body) <= harmless {
		return false
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		if _, err := tokens.ReadToken(); err != nil {
			return false // the end, or else for Unmarshal to explain
		}
		if kind, items := tokens.StackIndex(tokens.StackDepth()); kind == '[' && items > plane.MaxArgv+tokens.InputOffset()/shortestRange {
			return true
		}
	}
}

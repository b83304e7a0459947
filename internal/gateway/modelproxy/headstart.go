package modelproxy

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"sync/atomic"

	"github.com/numinous-sandbox/numinous/internal/wake"
)

const (
	// minHeadStart is the size from which a call takes several reads to arrive.
	minHeadStart = 32 << 10
	// withheld is more than the trailer of a compressed body.
	withheld = 256
)

// headStart sends a large call's body while that still arrives. The end is withheld
// until a flight takes over, so no provider acts on a call that the proxy has not made.
type headStart struct {
	body     []byte
	sendable atomic.Int64
	sent     int64
	grew     chan struct{}

	ctx      context.Context
	cancel   context.CancelFunc
	answered chan *answer
	taken    atomic.Bool // by finish or abandon, whichever is first
}

// startAhead gives a call a Body to fill, and begins to send that. It returns nil if
// the call is too small or too large, or may be one that a flight is making already.
func (s *Sandbox) startAhead(c *Call, size int64, t *tab) *headStart {
	if size < minHeadStart || size > maxBody || s.hasOrphans() || !t.afford(int(size)) {
		return nil
	}
	c.Body = make([]byte, size)
	h := &headStart{body: c.Body, grew: make(chan struct{}, 1), answered: make(chan *answer, 1)}
	h.ctx, h.cancel = context.WithCancel(s.ctx)
	go func() {
		a := s.send(h.ctx, c, h, size)
		a.judge(h.ctx) // at once, since a provider that refuses early may then hang up
		h.answered <- a
	}()
	return h
}

// fill reads the body from the guest, unless the context ends first.
func (h *headStart) fill(ctx context.Context, r io.Reader) error {
	for filled := 0; filled < len(h.body); {
		n, err := io.ReadAtLeast(r, h.body[filled:], 1)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		// JSON is whole without the blanks that follow it.
		if text := len(bytes.TrimRight(h.body[filled:filled+n], " \t\r\n")); text > 0 {
			h.allow(max(filled+text-withheld, 0))
		}
		filled += n
	}
	return nil
}

func (h *headStart) allow(size int) {
	h.sendable.Store(int64(size))
	wake.Up(h.grew)
}

// Read is for the provider's transport.
func (h *headStart) Read(b []byte) (int, error) {
	for h.sent == h.sendable.Load() {
		if h.sent == int64(len(h.body)) {
			return 0, io.EOF
		}
		select {
		case <-h.grew:
		case <-h.ctx.Done():
			return 0, h.ctx.Err()
		}
	}
	n := copy(b, h.body[h.sent:h.sendable.Load()])
	h.sent += int64(n)
	return n, nil
}

// finish is a flight's first attempt. It returns nil if the head start has been abandoned.
func (h *headStart) finish(ctx context.Context) *answer {
	if h.taken.Swap(true) {
		return nil
	}
	defer h.cancel()
	defer context.AfterFunc(ctx, h.cancel)()
	h.allow(len(h.body))
	return <-h.answered
}

// abandon cuts the request short, unless a flight has it.
func (h *headStart) abandon() {
	if !h.taken.Swap(true) {
		h.cancel()
		(<-h.answered).close()
	}
}

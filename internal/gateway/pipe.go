package gateway

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/numinous-sandbox/numinous/internal/plane/wire"
)

// laneAfter is how many bytes a stream moves in packets before it is offered a lane.
const laneAfter = 1 << 20

// pipe is one direction of a TCP flow.
type pipe struct {
	to     io.Writer
	from   io.Reader
	check  func([]byte) error // passes what is about to be written
	skips  func() int         // how many of an upload's next bytes check will not look at
	upload bool
	moved  int64 // in packets
}

// run copies until the end of the stream, which is no error.
func (p *pipe) run(ctx context.Context, a *Attachment, guest *guestConn) error {
	small := buffers.Get().(*packetBuffer)
	defer buffers.Put(small)
	err := p.copy(small[:], laneAfter)
	for err == nil && !a.lanes.take() {
		err = p.copy(small[:], p.moved+laneAfter)
	}
	if err == nil {
		err = p.finish(ctx, a, guest, small[:])
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// finish copies the rest, through a lane if the guest takes one. The caller has taken its slot.
func (p *pipe) finish(ctx context.Context, a *Attachment, guest *guestConn, buf []byte) error {
	l, release := a.openLane(ctx, guest, p.upload, p.moved)
	if l == nil {
		return p.copy(buf, math.MaxInt64)
	}
	defer release()
	if !p.upload {
		if err := l.fill(p.read); !errors.Is(err, wire.ErrClosed) || !l.ring.Drained() {
			return err
		}
		return p.copy(buf, math.MaxInt64) // the guest has read it all, and resets any more
	}
	if err := p.copy(buf, l.start); err != nil {
		return err
	}
	err := l.drain(func(b []byte) (int, error) {
		if skipped := p.skips(); skipped > 0 {
			b = b[:min(len(b), skipped)]
		} else { // what is inspected must be what is sent
			b = buf[:copy(buf, b)]
		}
		if err := p.check(b); err != nil {
			return 0, err
		}
		return p.to.Write(b)
	})
	if err != nil {
		return err
	}
	return p.copy(buf, math.MaxInt64) // only the packets can tell whether the stream ended well
}

// copy goes on until at least so many bytes have moved in all, unless it fails.
func (p *pipe) copy(buf []byte, until int64) error {
	for p.moved < until {
		n, err := p.read(buf)
		if err == nil {
			_, err = p.to.Write(buf[:n])
		}
		if err != nil {
			return err
		}
		p.moved += int64(n)
	}
	return nil
}

// read returns bytes that have passed the check, or an error.
func (p *pipe) read(buf []byte) (int, error) {
	n, err := p.from.Read(buf) // a connection returns data or an error, never both
	if err == nil {
		err = p.check(buf[:n])
	}
	if err != nil {
		return 0, err
	}
	return n, nil
}

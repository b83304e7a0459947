package gateway

import (
	"cmp"
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
	"github.com/numinous-sandbox/numinous/internal/plane/wire"
)

// lane is our end of what a wire.Offer describes.
type lane struct {
	ring   *wire.Ring
	socket *os.File
	start  int64           // the bytes of the stream that come before it
	ctx    context.Context // ends its waits
	bell   chan struct{}
	closed chan struct{} // by the guest, or with the link
}

// openLane moves a stream to a lane, and returns nil if the guest declines or the host
// has nothing to spare. It takes over one of the attachment's slots, and keeps that until
// the caller and the guest have both let go: the guest may leave bytes unread for ever.
func (a *Attachment) openLane(ctx context.Context, guest *guestConn, upload bool, moved int64) (_ *lane, release func()) {
	l := &lane{ctx: ctx, bell: make(chan struct{}, 1), closed: make(chan struct{})}
	offer, open := offerFor(guest)
	offer.Upload, offer.Moved = upload, moved
	if !open || l.send(offer, a.link.file) != nil {
		a.lanes.give()
		return nil, nil
	}
	accepted, released := make(chan struct{}), make(chan struct{})
	a.tasks.Go(func() {
		defer a.lanes.give()
		stop := context.AfterFunc(a.ctx, func() { _ = l.socket.Close() })
		l.listen(accepted)
		<-released
		if stop() { // else the guest may still be reading
			l.ring.Discard()
		}
		l.ring.Unmap()
		_ = l.socket.Close()
	})
	select {
	case <-accepted:
	case <-l.closed:
	case <-ctx.Done():
	}
	select {
	case <-accepted: // even if it is closed too, since it may hold an upload's end
		return l, func() { close(released) }
	default:
		close(released)
		return nil, nil
	}
}

// offerFor names a connection. Once that is over, its ports may be another's.
func offerFor(guest *guestConn) (_ wire.Offer, open bool) {
	id := guest.endpoint.Info().(*stack.TransportEndpointInfo).ID
	_, err := guest.endpoint.GetRemoteAddress()
	return wire.Offer{GuestPort: id.RemotePort, RemotePort: id.LocalPort, RemoteAddr: id.LocalAddress.As4()},
		err == nil && tcp.EndpointState(guest.endpoint.State()) != tcp.StateTimeWait
}

func (l *lane) send(offer wire.Offer, link *os.File) error {
	memory, err := wire.NewRingFile()
	if err != nil {
		return err
	}
	defer memory.Close()
	ours, theirs, err := ipc.Pair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer theirs.Close()
	if l.ring, err = wire.MapRing(int(memory.Fd()), !offer.Upload, l.ringBell); err != nil {
		return errors.Join(err, ours.Close())
	}
	l.socket = ours
	if ipc.Write(ours, []byte{0}, memory) == nil {
		_ = offer.Send(link, theirs) // one that is lost reads as declined
	}
	return nil
}

func (l *lane) ringBell() (err error) {
	raw, _ := l.socket.SyscallConn() // fails only for a nil file
	closed := raw.Control(func(fd uintptr) { err = wire.Bell(int(fd)) })
	return cmp.Or(closed, err)
}

// listen reads the guest's answer, and then its bells.
func (l *lane) listen(accepted chan<- struct{}) {
	defer close(l.closed)
	var err error
	if l.start, err = wire.Answer(l.socket); err == nil {
		close(accepted)
	}
	for bells := make([]byte, 64); err == nil; {
		_, err = l.socket.Read(bells)
		select {
		case l.bell <- struct{}{}:
		default:
		}
	}
}

// wait returns nil when the ring may have changed.
func (l *lane) wait() error {
	select {
	case <-l.bell:
		return nil
	case <-l.closed:
		return wire.ErrClosed
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}

// lanePiece is half a ring, so that the guest can use the other half meanwhile.
const lanePiece = wire.RingSize / 2

// transfer is a Read or a Write.
type transfer func([]byte) (int, error)

func (f transfer) Read(b []byte) (int, error)  { return f(b) }
func (f transfer) Write(b []byte) (int, error) { return f(b) }

// drain shows write what the guest sends, until the guest closes the lane. The guest can
// still change those bytes.
func (l *lane) drain(write transfer) error {
	piece := transfer(func(b []byte) (int, error) { return write(b[:min(len(b), lanePiece)]) })
	for closed := false; ; {
		if l.ring.Unread() > 0 {
			if _, err := l.ring.Drain(piece, false); err != nil {
				return err
			}
		} else if closed {
			return nil
		} else if l.ring.Listen(); l.ring.Unread() == 0 {
			err := l.wait()
			if closed = errors.Is(err, wire.ErrClosed); err != nil && !closed {
				return err
			}
		}
	}
}

// fill has read put bytes into the lane, until either fails.
func (l *lane) fill(read transfer) (err error) {
	for err == nil {
		if l.ring.Writable() {
			_, err = l.ring.Fill(read, lanePiece)
		} else {
			err = l.wait()
		}
	}
	return err
}

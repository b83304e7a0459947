package gateway

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/numinous-sandbox/numinous/internal/rawsock"
)

// keepaliveIdle is when a quiet connection is probed, to free those that the
// guest has forgotten. A paused guest has another eleven minutes to answer.
const keepaliveIdle = 2 * time.Minute

// serveTCP dials before it accepts, so that a refusal is an immediate reset
// rather than a connection that opens and closes.
func (a *Attachment) serveTCP(r *tcp.ForwarderRequest, dst netip.AddrPort) {
	if dst == nameServer {
		if guest := accept(a.ctx, r); guest != nil {
			defer context.AfterFunc(a.ctx, guest.endpoint.Abort)()
			a.serveDNSStream(guest)
			_ = guest.CloseWrite()
			guest.finish(dnsStreamIdle)
		}
		return
	}
	if dst == mirrorAddr && a.currentPolicy().mirror {
		if guest := accept(a.ctx, r); guest != nil {
			a.serveMirror(guest)
		}
		return
	}
	if dst == UplinkAddr && a.interceptor != nil {
		a.serveUplink(r)
		return
	}
	p, conn := a.open("tcp", dst)
	if p == nil {
		r.Complete(true)
		return
	}
	defer p.close()
	defer conn.Close()
	if guest := accept(p.ctx, r); guest != nil {
		relay(guest, conn.(*net.TCPConn), p)
	}
}

// guestConn is our end of a guest's connection.
type guestConn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	ended    chan struct{} // signalled when both directions are over, or on a reset
}

// accept completes the guest's handshake, or returns nil.
func accept(ctx context.Context, r *tcp.ForwarderRequest) *guestConn {
	var queue waiter.Queue
	hangUp, ended := waiter.NewChannelEntry(waiter.EventHUp)
	queue.EventRegister(&hangUp)

	// CreateEndpoint takes no context, but gives up if woken early. It may not
	// be listening yet, hence the loop.
	var returned atomic.Bool
	stop := context.AfterFunc(ctx, func() {
		for ; !returned.Load(); time.Sleep(time.Millisecond) {
			queue.Notify(waiter.WritableEvents)
		}
	})
	endpoint, err := r.CreateEndpoint(&queue)
	returned.Store(true)
	stop()
	r.Complete(err != nil)
	if err != nil {
		return nil
	}
	endpoint.SocketOptions().SetKeepAlive(true)
	_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(keepaliveIdle)))
	return &guestConn{gonet.NewTCPConn(&queue, endpoint), endpoint, ended}
}

// finish frees the connection once the guest has closed it too, or resets it.
func (g *guestConn) finish(patience time.Duration) {
	select {
	case <-g.ended:
	case <-time.After(patience):
		g.endpoint.Abort()
	}
	_ = g.Close()
}

// relay copies both ways until both are over. A FIN is passed on as a FIN, and
// any failure as a reset, so that a cut stream never looks complete.
func relay(guest *guestConn, upstream *net.TCPConn, p *passage) {
	ctx, remote := p.ctx, rawsock.Stream(upstream)
	down := pipe{to: guest, from: remote, check: p.inbound}
	up := pipe{to: remote, from: guest, check: p.outbound, skips: p.scanner.Skips, upload: true}
	defer guest.Close()
	reset := sync.OnceFunc(func() {
		guest.endpoint.Abort()
		_ = upstream.SetLinger(0)
		_ = upstream.Close()
		p.cancel() // which ends any wait on a lane
	})
	defer context.AfterFunc(ctx, reset)()

	var (
		download             sync.WaitGroup
		uploaded, downloaded atomic.Bool
	)
	download.Go(func() {
		defer p.end()
		// The kernel reports a reset once. If the upload was told, we see EOF.
		if down.run(ctx, p.attachment, guest) != nil || !isConnected(upstream) && !uploaded.Load() {
			reset()
			return
		}
		downloaded.Store(true)
		_ = guest.CloseWrite()
	})
	if up.run(ctx, p.attachment, guest) != nil || p.outboundEnd() != nil {
		reset()
	} else {
		uploaded.Store(true)
		_ = upstream.CloseWrite()
		// The flow keeps its slot for as long as the stack holds data for it.
		select {
		case <-guest.ended:
		case <-ctx.Done():
		}
		if ctx.Err() != nil || !downloaded.Load() {
			reset()
		}
	}
	download.Wait()
}

// isConnected is false after a reset, or once both sides have sent a FIN.
func isConnected(conn *net.TCPConn) (connected bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := unix.Getpeername(int(fd))
			connected = err == nil
		})
	}
	return connected
}

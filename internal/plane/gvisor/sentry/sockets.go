package sentry

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/socket"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/syserr"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
	"github.com/numinous-sandbox/numinous/internal/plane/wire"
)

func init() {
	for _, family := range []int{linux.AF_INET, linux.AF_INET6} {
		for i, provider := range socketProviders[family] {
			socketProviders[family][i] = lanedProvider{provider}
		}
	}
}

// lanedProvider readies each TCP socket for lanes before anything else can see it.
type lanedProvider struct{ socket.Provider }

// Socket implements socket.Provider.
func (p lanedProvider) Socket(t *kernel.Task, kind linux.SockType, protocol int) (*vfs.FileDescription, *syserr.Error) {
	file, err := p.Provider.Socket(t, kind, protocol)
	if file != nil {
		endpoint := reach.Field[*tcpip.Endpoint](file.Impl(), "Endpoint")
		if conn, ok := (*endpoint).(*tcp.Endpoint); ok {
			*endpoint = &laned{Endpoint: conn}
		}
	}
	return file, err
}

// takeLane gives a lane to the socket that it is for. It declines if there is none,
// as when the guest forwards the connection for a nested namespace.
func (s *sentry) takeLane(offer wire.Offer, fd int) {
	s.busy.Lock() // a checkpoint must know of every lane that holds data
	defer s.busy.Unlock()
	remote := tcpip.AddrFrom4(offer.RemoteAddr)
	for _, record := range s.kernel.ListSockets() {
		file := record.Sock.Impl()
		if family, _, _ := file.(socket.Socket).Type(); family != linux.AF_INET && family != linux.AF_INET6 {
			continue
		}
		conn, ok := (*reach.Field[*tcpip.Endpoint](file, "Endpoint")).(*laned)
		if !ok {
			continue
		}
		id := conn.Info().(*stack.TransportEndpointInfo).ID
		if !isGuest(id.LocalAddress) || id.LocalPort != offer.GuestPort || id.RemoteAddress != remote || id.RemotePort != offer.RemotePort {
			continue
		}
		if _, err := conn.GetRemoteAddress(); err == nil && conn.accept(offer, fd, *reach.Field[**waiter.Queue](file, "Queue")) {
			return
		}
	}
	_ = unix.Close(fd)
}

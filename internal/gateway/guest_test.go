package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/gateway/upstream"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/wire"
)

// patience only keeps a broken test from hanging.
const patience = 30 * time.Second

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// world is a gateway whose dialer reaches only the servers of the test.
type world struct {
	*Gateway
	mu          sync.Mutex
	servers     map[string]string // from the address dialled to a loopback one
	dialled     []string
	offered     func(o wire.Offer, lane int) // stands for the guests' kernel
	interceptor Interceptor
}

func newWorld(tb testing.TB, listed ...string) *world {
	g, err := guard.New(listed)
	check(tb, err)
	w := &world{Gateway: New(Config{Guard: g, Archive: new(archive)}), servers: map[string]string{}}
	w.resolver.conf = os.DevNull
	w.offered = func(_ wire.Offer, lane int) { _ = unix.Close(lane) }
	w.dial = func(ctx context.Context, _ upstream.Route, network string, dst netip.AddrPort) (net.Conn, error) {
		address := dst.String()
		w.mu.Lock()
		w.dialled = append(w.dialled, address)
		server, ok := w.servers[address]
		w.mu.Unlock()
		if !ok {
			return nil, errors.New("no such server")
		}
		return new(net.Dialer).DialContext(ctx, network, server)
	}
	return w
}

func (w *world) route(address string, to net.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.servers[address] = to.String()
}

func (w *world) dials() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dialled
}

func (w *world) serveTCP(tb testing.TB, address string, handle func(*net.TCPConn)) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback.AsSlice()})
	check(tb, err)
	tb.Cleanup(func() { l.Close() })
	w.route(address, l.Addr())
	go func() {
		for c, err := l.AcceptTCP(); err == nil; c, err = l.AcceptTCP() {
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
}

func (w *world) echoUDP(tb testing.TB, address string) {
	c, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback.AsSlice()})
	check(tb, err)
	tb.Cleanup(func() { c.Close() })
	w.route(address, c.LocalAddr())
	go func() {
		buf := make([]byte, plane.MTU)
		for n, from, err := c.ReadFrom(buf); err == nil; n, from, err = c.ReadFrom(buf) {
			_, _ = c.WriteTo(buf[:n], from)
		}
	}()
}

func newLink(tb testing.TB) (host, guest *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(tb, err)
	for _, fd := range fds {
		check(tb, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 8<<20))
	}
	host, guest = os.NewFile(uintptr(fds[0]), "host"), os.NewFile(uintptr(fds[1]), "guest")
	tb.Cleanup(func() {
		host.Close()
		guest.Close()
	})
	return host, guest
}

// guest is a second netstack, set up as a sandbox's is.
type guest struct {
	*Attachment
	tb    testing.TB
	stack *stack.Stack
	host  *os.File
}

func (w *world) boot(tb testing.TB, policy Policy) *guest {
	host, end := newLink(tb)
	fd := int(end.Fd())
	nic := wire.NewNIC(func(parts ...[]byte) error { return wire.Write(fd, parts...) })
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	must(s.CreateNIC(nicID, nic))
	must(s.AddProtocolAddress(nicID, tcpip.ProtocolAddress{
		Protocol:          ipv4.ProtocolNumber,
		AddressWithPrefix: tcpip.AddressWithPrefix{Address: toStack(plane.GuestAddr.Addr()), PrefixLen: plane.GuestAddr.Bits()},
	}, stack.AddressProperties{}))
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nicID}})

	var serving sync.WaitGroup
	serving.Go(func() { nic.Serve(fd, w.offered) })

	g := &guest{w.Attach(host, "org", policy, new(Record), w.interceptor), tb, s, host}
	tb.Cleanup(func() {
		g.Close()
		check(tb, unix.Shutdown(fd, unix.SHUT_RDWR))
		serving.Wait() // Destroy would deadlock with a packet that is arriving
		s.Destroy()
	})
	return g
}

func fullAddress(address string) tcpip.FullAddress {
	dst := netip.MustParseAddrPort(address)
	return tcpip.FullAddress{Addr: toStack(dst.Addr()), Port: dst.Port()}
}

func (g *guest) tryTCP(address string) (*gonet.TCPConn, error) {
	ctx, cancel := context.WithTimeout(g.tb.Context(), patience)
	defer cancel()
	return gonet.DialContextTCP(ctx, g.stack, fullAddress(address), ipv4.ProtocolNumber)
}

func (g *guest) dialTCP(address string) *gonet.TCPConn {
	g.tb.Helper()
	c, err := g.tryTCP(address)
	check(g.tb, err)
	check(g.tb, c.SetDeadline(time.Now().Add(patience)))
	return c
}

func (g *guest) dialUDP(address string) *gonet.UDPConn {
	c, err := gonet.DialUDP(g.stack, nil, new(fullAddress(address)), ipv4.ProtocolNumber)
	check(g.tb, err)
	check(g.tb, c.SetDeadline(time.Now().Add(patience)))
	return c
}

// Package gateway is the far end of every sandbox's network link. It ends the
// guest's TCP, UDP and DNS in user space, and dials out on its behalf.
//
// Invariant: no packet of a guest's is ever forwarded. Only payloads leave, on
// sockets that Attachment.dial opened after asking the policy and the guard.
// What one guest can make the server hold is bounded by the limits below.
//
// Each Attachment reads its link on one goroutine, which alone creates the TCP
// stack. No lock here is held while another is taken.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// What one sandbox may have open at once.
const (
	maxTCPFlows   = 1024
	maxUDPFlows   = 256
	maxDNSQueries = 256
)

// Policy says what a sandbox may reach. Anything but Allow denies.
type Policy string

// The policies.
const (
	Allow Policy = "allow" // whatever the guard admits
	Deny  Policy = "deny"  // nothing, not even DNS
)

var (
	errDenied = errors.New("the sandbox's egress policy denies it")

	loopback   = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	nameServer = netip.AddrPortFrom(plane.GatewayAddr, 53)
)

// Config is the operator's part of the policy.
type Config struct {
	Guard *guard.Guard
	// Resolvers are the DNS servers to ask, as host:port. If there are none,
	// the host's /etc/resolv.conf names them.
	Resolvers []string
}

// Gateway serves links. It holds no resources of its own.
type Gateway struct {
	guard    *guard.Guard
	resolver resolver
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

// New returns a Gateway.
func New(cfg Config) *Gateway {
	return &Gateway{
		guard:    cfg.Guard,
		resolver: resolver{servers: cfg.Resolvers, conf: "/etc/resolv.conf"},
		dial:     (&net.Dialer{Timeout: guard.DialTimeout}).DialContext,
	}
}

// Attachment is the gateway's service of one link.
type Attachment struct {
	gateway *Gateway
	policy  Policy
	record  *Record
	link    link

	ctx   context.Context // ends with the link
	close func()

	tasks   sync.WaitGroup // UDP flows and DNS queries
	queries slots
	tcp     *tcpStack // nil until the first segment
	udp     udpTable
}

// Attach serves a machine's link (see plane.Machine) until Close, or until
// either end of the link is closed. An idle link costs one goroutine.
func (g *Gateway) Attach(file *os.File, policy Policy, record *Record) *Attachment {
	ctx, cancel := context.WithCancel(context.Background())
	a := &Attachment{gateway: g, policy: policy, record: record, link: openLink(file), ctx: ctx, queries: make(slots, maxDNSQueries)}
	done := make(chan struct{})
	a.close = sync.OnceFunc(func() {
		a.link.interrupt()
		<-done
	})
	go func() {
		defer close(done)
		a.link.receive(a.route)
		a.link.interrupt()
		cancel()
		if a.tcp != nil {
			a.tcp.close()
		}
		a.tasks.Wait()
	}()
	return a
}

// Close resets every flow and waits for them to end. It leaves the link open.
func (a *Attachment) Close() { a.close() }

// route takes one packet from the guest, and does not keep it.
func (a *Attachment) route(packet []byte) {
	ip := header.IPv4(packet)
	// Nothing needs options or fragments at this MTU, so neither is parsed.
	if !ip.IsValid(len(packet)) || ip.HeaderLength() != header.IPv4MinimumSize || ip.More() || ip.FragmentOffset() != 0 {
		return
	}
	if fromStack(ip.SourceAddress()) != plane.GuestAddr.Addr() {
		return
	}
	switch ip.TransportProtocol() {
	case header.TCPProtocolNumber:
		if a.tcp == nil {
			a.tcp = newTCPStack(a)
		}
		a.tcp.deliver(packet)
	case header.UDPProtocolNumber:
		a.routeUDP(ip)
	}
}

// dial is the only way out. The gateway's own address stands for the host's
// loopback, which the guard refuses unless the operator listed it.
func (a *Attachment) dial(network string, dst netip.AddrPort) (net.Conn, error) {
	if a.policy != Allow {
		return nil, errDenied
	}
	if dst.Addr() == plane.GatewayAddr {
		dst = netip.AddrPortFrom(loopback, dst.Port())
	}
	if err := a.gateway.guard.Check(dst); err != nil {
		return nil, err
	}
	return a.gateway.dial(a.ctx, network, dst.String())
}

// slots bounds how many of something exist at once.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) give() { <-s }

func fromStack(addr tcpip.Address) netip.Addr { return netip.AddrFrom4(addr.As4()) }
func toStack(addr netip.Addr) tcpip.Address   { return tcpip.AddrFrom4(addr.As4()) }

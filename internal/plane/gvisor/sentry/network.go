package sentry

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/inet"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/socket/netfilter"
	_ "gvisor.dev/gvisor/pkg/sentry/socket/netlink/route" // these add socket families
	_ "gvisor.dev/gvisor/pkg/sentry/socket/netlink/uevent"
	"gvisor.dev/gvisor/pkg/sentry/socket/netstack"
	_ "gvisor.dev/gvisor/pkg/sentry/socket/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/ethernet"
	"gvisor.dev/gvisor/pkg/tcpip/link/loopback"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/raw"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
	"github.com/numinous-sandbox/numinous/internal/plane/wire"
)

const (
	loopbackNIC tcpip.NICID = linux.LOOPBACK_IFINDEX
	linkNIC                 = loopbackNIC + 1
)

// network makes the guest's network stacks.
type network struct {
	kernel *kernel.Kernel
	clock  *kernel.Timekeeper

	mu     sync.Mutex     `state:"nosave"`
	nested []*stack.Stack `state:"nosave"`

	offered func(o wire.Offer, lane int) `state:"nosave"`

	tables4, tables6 map[string]string // of iptables, by name; see notingRules
}

func (n *network) newStack() (*netstack.Stack, error) {
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol, arp.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4, icmp.NewProtocol6},
		Clock:              n.clock, Stats: netstack.Metrics, HandleLocal: true,
		RawFactory: raw.EndpointFactory{}, AllowPacketEndpointWrite: true, DefaultIPTables: netfilter.DefaultLinuxTables,
	})
	// Else a restored download would end as if it were complete. See resetOutbound.
	s.SetAllowConnectedOnSave(true)
	ttl := tcpip.DefaultTTLOption(netstack.DefaultTTL)
	return netstack.NewStack(s, n.kernel.UniqueID()), firstError(
		s.SetNetworkProtocolOption(ipv4.ProtocolNumber, &ttl),
		s.SetNetworkProtocolOption(ipv6.ProtocolNumber, &ttl),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true))),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPModerateReceiveBufferOption(true))),
	)
}

// CreateStack implements inet.NetworkStackCreator, for a nested namespace.
func (n *network) CreateStack() (inet.Stack, error) {
	s, err := n.newStack()
	if err != nil {
		return nil, err
	}
	err = firstError(addLoopback(s.Stack, true))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.nested = append(slices.DeleteFunc(n.nested, ended), s.Stack)
	return s, err
}

// hasNested reports whether a nested namespace is alive, which gVisor cannot save.
func (n *network) hasNested() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.nested = slices.DeleteFunc(n.nested, ended)
	return len(n.nested) > 0
}

func ended(s *stack.Stack) bool { return !s.HasNIC(loopbackNIC) }

func addLoopback(s *stack.Stack, down bool) tcpip.Error {
	options := stack.NICOptions{Name: "lo", DeliverLinkPackets: true, Disabled: down}
	return s.CreateNICWithOptions(s.NextNICID(), ethernet.NewWithNetworkMTU(loopback.New()), options)
}

// ConfigureNetwork gives the root namespace its interfaces, which are not saved.
// It implements inet.NetworkArgs.
func (n *network) ConfigureNetwork(root inet.Stack) error {
	s := root.(*netstack.Stack).Stack
	if s.IPTables() == nil {
		s.SetIPTables(netfilter.DefaultLinuxTables(s.Clock(), s.InsecureRNG()))
	}
	// A connection to the machine's own address arrives through the loopback, on
	// which gVisor would look for that address to restore it.
	for _, conn := range connections(s) {
		if local, _ := conn.GetLocalAddress(); isGuest(local.Addr) && local.NIC == loopbackNIC {
			*reach.Field[*tcpip.NICID](conn, "boundNICID") = 0
		}
	}
	link := wire.NewNIC(func(parts ...[]byte) error { return wire.Write(ipc.LinkFD, parts...) })
	var routes []tcpip.Route
	assign := func(nic tcpip.NICID, prefix netip.Prefix) tcpip.Error {
		addr := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber}
		if prefix.Addr().Is6() {
			addr.Protocol = ipv6.ProtocolNumber
		}
		addr.AddressWithPrefix = tcpip.AddressWithPrefix{Address: tcpip.AddrFromSlice(prefix.Addr().AsSlice()), PrefixLen: prefix.Bits()}
		routes = append(routes, tcpip.Route{Destination: addr.AddressWithPrefix.Subnet(), NIC: nic})
		return s.AddProtocolAddress(nic, addr, stack.AddressProperties{})
	}
	err := firstError(
		addLoopback(s, false),
		assign(loopbackNIC, netip.MustParsePrefix("127.0.0.1/8")),
		assign(loopbackNIC, netip.MustParsePrefix("::1/128")),
		s.CreateNICWithOptions(s.NextNICID(), link, stack.NICOptions{Name: "eth0"}),
		assign(linkNIC, plane.GuestAddr),
	)
	gateway := tcpip.AddrFrom4(plane.GatewayAddr.As4())
	s.SetRouteTable(append(routes,
		tcpip.Route{Destination: header.IPv4EmptySubnet, Gateway: gateway, NIC: linkNIC},
		tcpip.Route{Destination: header.IPv6EmptySubnet, NIC: linkNIC}))
	if err != nil {
		return err
	}
	go link.Serve(ipc.LinkFD, n.offered)
	return firstError(addHiddenIPv6(s))
}

// addHiddenIPv6 lets IPv6 packets leave, so that the gateway refuses and records them.
// The address is a temporary one that is never released, because those are not listed.
// C libraries would take a listed one for working IPv6, and make localhost ::1.
func addHiddenIPv6(s *stack.Stack) tcpip.Error {
	link, err := s.GetNetworkEndpoint(linkNIC, ipv6.ProtocolNumber)
	if err == nil {
		link.(stack.AddressableEndpoint).AcquireAssignedAddress(tcpip.AddrFrom16([16]byte{0xfd, 15: 2}), true, stack.CanBePrimaryEndpoint, false)
	}
	return err
}

// resetOutbound breaks the restored connections whose other end is outside the
// machine. A program that only reads would otherwise wait for ever.
func resetOutbound(root inet.Stack) {
	for _, conn := range connections(root.(*netstack.Stack).Stack) {
		if !slices.Contains([]tcp.EndpointState{tcp.StateEstablished, tcp.StateFinWait1, tcp.StateFinWait2}, conn.EndpointState()) {
			continue
		}
		remote, _ := conn.GetRemoteAddress()
		if addr, _ := netip.AddrFromSlice(remote.Addr.AsSlice()); !addr.IsLoopback() && !isGuest(remote.Addr) {
			conn.Abort()
		}
	}
}

func connections(s *stack.Stack) (all []*tcp.Endpoint) {
	for _, e := range s.RegisteredEndpoints() {
		if conn, ok := e.(*tcp.Endpoint); ok {
			all = append(all, conn)
		}
	}
	return all
}

func isGuest(a tcpip.Address) bool {
	addr, _ := netip.AddrFromSlice(a.AsSlice())
	return addr.Unmap() == plane.GuestAddr.Addr()
}

func firstError(errs ...tcpip.Error) error {
	for _, err := range errs {
		if err != nil {
			return fmt.Errorf("set up the network: %v", err)
		}
	}
	return nil
}

package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// udpIdle ends a flow on which the guest has sent nothing for this long.
const udpIdle = 2 * time.Minute

// udpKey names a flow.
type udpKey struct {
	guestPort uint16
	remote    netip.AddrPort
}

type udpFlow struct {
	net.Conn
	*flow
	used time.Time // guarded by udpTable.mu
}

// udpTable holds an Attachment's UDP flows. UDP needs no stack.
type udpTable struct {
	mu    sync.Mutex
	flows map[udpKey]*udpFlow
}

func (a *Attachment) routeUDP(ip header.IPv4) {
	udp := header.UDP(ip.Payload())
	if len(udp) < header.UDPMinimumSize || int(udp.Length()) != len(udp) {
		return
	}
	key := udpKey{udp.SourcePort(), netip.AddrPortFrom(fromStack(ip.DestinationAddress()), udp.DestinationPort())}
	if key.remote == nameServer {
		a.serveDNSDatagram(key, udp.Payload())
		return
	}
	flow := a.udp.use(key)
	if flow == nil {
		recorded := a.record.begin("udp", key.remote)
		conn, err := a.dial("udp", key.remote)
		if err != nil {
			recorded.end(err)
			a.refuseUDP(key)
			return
		}
		flow = a.udp.add(key, conn, recorded)
		a.tasks.Go(func() { a.relayUDP(key, flow) })
	}
	flow.sent(udp.Payload())
	_ = flow.SetDeadline(time.Now().Add(udpIdle))
	if _, err := flow.Write(udp.Payload()); errors.Is(err, syscall.ECONNREFUSED) {
		a.refuseUDP(key)
	}
}

// relayUDP brings a flow's replies to the guest until the flow ends.
func (a *Attachment) relayUDP(key udpKey, flow *udpFlow) {
	defer a.udp.remove(key, flow)
	defer context.AfterFunc(a.ctx, func() { _ = flow.Close() })()
	buf := buffers.Get().(*packetBuffer)
	defer buffers.Put(buf)
	for {
		switch n, err := flow.Read(buf[:]); {
		case err == nil:
			flow.received(buf[:n])
			a.replyUDP(key, buf[:n])
		case errors.Is(err, syscall.ECONNREFUSED):
			a.refuseUDP(key)
		default:
			return
		}
	}
}

func (a *Attachment) replyUDP(key udpKey, payload []byte) {
	a.link.sendIP(key.remote.Addr(), header.UDPProtocolNumber, udpHeader(key.remote.Port(), key.guestPort, len(payload)), payload)
}

// refuseUDP sends "port unreachable", which fails a connected socket at once.
func (a *Attachment) refuseUDP(key udpKey) {
	quoted := slices.Concat[[]byte](
		ipHeader(plane.GuestAddr.Addr(), key.remote.Addr(), header.UDPProtocolNumber, header.UDPMinimumSize),
		udpHeader(key.guestPort, key.remote.Port(), 0))
	icmp := make(header.ICMPv4, header.ICMPv4MinimumSize)
	icmp.SetType(header.ICMPv4DstUnreachable)
	icmp.SetCode(header.ICMPv4PortUnreachable)
	icmp.SetChecksum(header.ICMPv4Checksum(icmp, checksum.Checksum(quoted, 0))) // never offloaded
	a.link.sendIP(plane.GatewayAddr, header.ICMPv4ProtocolNumber, icmp, quoted)
}

func udpHeader(from, to uint16, payloadSize int) header.UDP {
	udp := make(header.UDP, header.UDPMinimumSize)
	udp.Encode(&header.UDPFields{SrcPort: from, DstPort: to, Length: uint16(len(udp) + payloadSize)})
	return udp
}

// use returns the flow, or nil.
func (t *udpTable) use(key udpKey) *udpFlow {
	t.mu.Lock()
	defer t.mu.Unlock()
	flow := t.flows[key]
	if flow != nil {
		flow.used = time.Now()
	}
	return flow
}

// add makes room by ending the least recently used flow: nothing tells us when
// the guest closes a UDP socket.
func (t *udpTable) add(key udpKey, conn net.Conn, recorded *flow) *udpFlow {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flows == nil {
		t.flows = map[udpKey]*udpFlow{}
	}
	flow := &udpFlow{conn, recorded, time.Now()}
	t.flows[key] = flow
	if len(t.flows) > maxUDPFlows {
		oldest := key
		for k, f := range t.flows {
			if f.used.Before(t.flows[oldest].used) {
				oldest = k
			}
		}
		_ = t.flows[oldest].Close()
		delete(t.flows, oldest)
	}
	return flow
}

func (t *udpTable) remove(key udpKey, flow *udpFlow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = flow.Close()
	if t.flows[key] == flow {
		delete(t.flows, key)
	}
}

package gateway

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/gateway/inspect"
	"github.com/numinous-sandbox/numinous/internal/guest/wire"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// UplinkAddr is where a guest's agent reaches its Interceptor.
var UplinkAddr = netip.AddrPortFrom(netip.MustParseAddr("198.18.1.1"), wire.UplinkPort)

// uplinkLinger is how long the agent has to take the last bytes of an uplink.
const uplinkLinger = time.Minute

// Interceptor serves some names in place of their hosts. They resolve to the guest's
// own address, where its agent takes connections and joins them to UplinkAddr.
type Interceptor interface {
	// Intercepts is asked about a canonical name.
	Intercepts(name string) bool
	// Serve returns soon after ctx has ended. It must admit each host that it contacts.
	Serve(ctx context.Context, uplink io.ReadWriter, admit Admit)
}

// Admit puts an intercepted connection to the policy, and returns nil if that refuses it.
type Admit func(name string, port uint16) *Admitted

// Admitted is an intercepted connection in the sandbox's record.
type Admitted struct{ p *passage }

// Context ends when the policy cuts the connection, or with the link.
func (a *Admitted) Context() context.Context { return a.p.ctx }

// Sent counts a request, after which the guest is taken to wait.
func (a *Admitted) Sent(b []byte) { a.p.sent(b) }

// Received counts a piece of an answer.
func (a *Admitted) Received(b []byte) { a.p.received(b) }

// Close says that the connection is over.
func (a *Admitted) Close() { a.p.close() }

func (a *Attachment) intercepts(name string) bool {
	return a.interceptor != nil && a.interceptor.Intercepts(name)
}

// answerIntercepted points a name at the guest. No other record may say where it really is.
func answerIntercepted(q dns.Question) []dns.RR {
	if q.Qtype != dns.TypeA {
		return nil
	}
	return []dns.RR{&dns.A{
		Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 3600},
		A:   plane.GuestAddr.Addr().AsSlice(),
	}}
}

func (a *Attachment) serveUplink(r *tcp.ForwarderRequest) {
	guest := accept(a.ctx, r)
	if guest == nil {
		return
	}
	defer context.AfterFunc(a.ctx, guest.endpoint.Abort)()
	requests, stop := a.readUplink(guest)
	a.interceptor.Serve(a.ctx, struct {
		io.Reader
		io.Writer
	}{requests, guest}, a.admit)
	stop()
	_ = guest.CloseWrite()
	guest.finish(uplinkLinger)
}

// readUplink returns what the agent sends, which moves to a lane as any upload does.
func (a *Attachment) readUplink(guest *guestConn) (_ io.Reader, stop func()) {
	r, w := io.Pipe()
	ctx, cancel := context.WithCancel(a.ctx)
	// Nothing is inspected here. The interceptor's reads copy the bytes out of the lane.
	up := pipe{to: w, from: guest, upload: true, check: func([]byte) error { return nil }, skips: func() int { return math.MaxInt }}
	a.tasks.Go(func() { w.CloseWithError(up.run(ctx, a, guest)) })
	return r, func() {
		cancel()
		r.Close()
	}
}

func (a *Attachment) admit(name string, port uint16) *Admitted {
	p := &passage{attachment: a, flow: a.record.begin("tcp", netip.AddrPortFrom(plane.GuestAddr.Addr(), port)), request: byName(name, port)}
	p.ctx, p.cancel = context.WithCancel(a.ctx)
	p.claimed(name, true)
	if why := p.enter(); why != "" {
		p.deny(why)
		p.close()
		return nil
	}
	return &Admitted{p}
}

// byName describes a flow whose address the guest does not choose, and no listed range has.
func byName(name string, port uint16) request {
	return request{
		protocol: "tcp", remote: netip.AddrPortFrom(netip.Addr{}, port),
		names: []string{name}, claims: []inspect.Claim{{Kind: inspect.HTTP, Name: name}},
	}
}

// Admits reports whether an intercepted connection may reach a host.
func (p Policy) Admits(name string, port uint16) bool { return p.judge(new(byName(name, port))) == "" }

// enter has the policy watch a passage, or returns why it refuses it.
func (p *passage) enter() api.Denial {
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	why := a.policy.judge(&p.request)
	if why == "" {
		a.passages[p] = struct{}{}
	}
	return why
}

// DialName connects to a host as an org's sandboxes would: by their resolvers, past
// the guard, and on the org's route.
func (g *Gateway) DialName(ctx context.Context, org, name string, port uint16) (conn net.Conn, err error) {
	route, err := g.route(org)
	if err != nil {
		return nil, err
	}
	found, err := g.resolver.lookup(ctx, dns.Question{Name: name + ".", Qtype: dns.TypeA})
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%s has no IPv4 address", name)
	for _, addr := range addressesIn(found.Answer) {
		dst := hostView(netip.AddrPortFrom(addr, port))
		if err = g.guard.Check(dst); err != nil {
			continue
		}
		if conn, err = g.dial(ctx, route, "tcp", dst); err == nil {
			break
		}
	}
	return conn, err
}

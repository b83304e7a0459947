package gateway

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	maxQuerySize = 4096
	// udpAnswerSize is what we offer resolvers: the most that is never fragmented.
	udpAnswerSize = 1232
	// resolverTimeout lets two resolvers be tried within a guest's usual 5 s.
	resolverTimeout = 2 * time.Second
	dnsStreamIdle   = 10 * time.Second
)

// serveDNSDatagram answers a query in the background. Past the limit it drops
// it, and the guest asks again.
func (a *Attachment) serveDNSDatagram(key udpKey, payload []byte) {
	query := new(dns.Msg)
	if len(payload) > maxQuerySize || query.Unpack(payload) != nil || !a.queries.take() {
		return
	}
	a.tasks.Go(func() {
		defer a.queries.give()
		size := dns.MinMsgSize
		if opt := query.IsEdns0(); opt != nil {
			size = int(opt.UDPSize())
		}
		answer := a.answer(query)
		answer.Truncate(size)
		if b, err := answer.Pack(); err == nil {
			a.replyUDP(key, b)
		}
	})
}

// serveDNSStream answers queries in turn until the guest falls silent.
func (a *Attachment) serveDNSStream(guest net.Conn) {
	conn := dns.Conn{Conn: guest}
	for guest.SetDeadline(time.Now().Add(dnsStreamIdle)) == nil {
		query, err := conn.ReadMsg()
		if err != nil || conn.WriteMsg(a.answer(query)) != nil {
			return
		}
	}
}

func (a *Attachment) answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable, reply.Compress = true, true
	if query.IsEdns0() != nil {
		reply.SetEdns0(maxQuerySize, false)
	}
	switch {
	case !isLookup(query):
		reply.Rcode = dns.RcodeRefused
		return reply
	case a.policy != Allow:
		// Not REFUSED, which some C libraries ignore until they time out.
		reply.Rcode = dns.RcodeNameError
	case query.Question[0].Qtype == dns.TypeAAAA:
		// The link has no IPv6, so such an address could only cause a delay.
		return reply
	default:
		found, err := a.gateway.resolver.lookup(a.ctx, query.Question[0])
		if err != nil {
			reply.Rcode = dns.RcodeServerFailure
			break
		}
		reply.Rcode, reply.Answer, reply.Ns = found.Rcode, found.Answer, found.Ns
	}
	a.record.lookedUp(query.Question[0], reply.Answer, a.policy != Allow)
	return reply
}

// isLookup rules out updates, zone transfers and questions about the resolver itself.
func isLookup(m *dns.Msg) bool {
	return !m.Response && m.Opcode == dns.OpcodeQuery && len(m.Question) == 1 &&
		m.Question[0].Qclass == dns.ClassINET &&
		!slices.Contains([]uint16{dns.TypeAXFR, dns.TypeIXFR}, m.Question[0].Qtype)
}

// resolver asks the operator's DNS servers, which the guard does not apply to.
type resolver struct {
	servers []string
	conf    string // read for each query if there are no servers, since it changes
}

func (r resolver) addresses() ([]string, error) {
	if len(r.servers) > 0 {
		return r.servers, nil
	}
	conf, err := dns.ClientConfigFromFile(r.conf)
	if err != nil {
		return nil, err
	}
	for i, host := range conf.Servers {
		conf.Servers[i] = net.JoinHostPort(host, conf.Port)
	}
	return conf.Servers, nil
}

// lookup sends a query of its own, so that only the question is the guest's.
func (r resolver) lookup(ctx context.Context, q dns.Question) (*dns.Msg, error) {
	servers, err := r.addresses()
	if err != nil {
		return nil, err
	}
	query := new(dns.Msg).SetQuestion(q.Name, q.Qtype).SetEdns0(udpAnswerSize, false)
	for _, server := range servers {
		found, err := exchange(ctx, "udp", server, query)
		if err == nil && found.Truncated {
			found, err = exchange(ctx, "tcp", server, query)
		}
		if err == nil && (found.Rcode == dns.RcodeSuccess || found.Rcode == dns.RcodeNameError) {
			return found, nil
		}
	}
	return nil, errors.New("no resolver answered")
}

func exchange(ctx context.Context, network, server string, query *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: resolverTimeout}
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The client heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	found, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	return found, err
}

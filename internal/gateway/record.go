package gateway

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
)

const (
	// A Record keeps the newest maxRecorded flows and as many lookups, with up to
	// maxAddresses each.
	maxRecorded  = 512
	maxAddresses = 8

	// maxAwait is how long a silent remote is taken to owe a reply. A stream does
	// not say who speaks next, so some are awaited that never will.
	maxAwait = 15 * time.Minute
	// TLS and HTTP/2 send up to this much of their own, such as tickets, before a reply.
	tlsChatter   = 1 << 10
	tlsHandshake = 0x16 // the first byte of every TLS connection
)

// Flow is a connection that a guest made, or tried to.
type Flow struct {
	At       time.Time
	Protocol string // tcp or udp
	Remote   netip.AddrPort
	Name     string // that a lookup resolved to the address, if any
	// Sent and Received count the payload bytes, as the guest sees them.
	Sent, Received int64
	Denied         bool // by the policy or the guard
	Failed         bool // the remote did not accept it
}

// Lookup is a question that a guest asked of the name server.
type Lookup struct {
	At        time.Time
	Name      string
	Type      string // such as A
	Addresses []netip.Addr
	Denied    bool
}

// Record is what a sandbox has done on the network, through all its links. The
// zero value is ready, and safe for concurrent use.
type Record struct {
	mu      sync.Mutex
	flows   []*flow
	lookups []Lookup
	open    map[*flow]struct{} // of TCP
	totals  Totals
}

// Totals sums up a Record.
type Totals struct {
	Sent, Received int64
	Last           time.Time // of any flow, payload or lookup
}

// flow is a Flow in progress. Its record's lock guards it.
type flow struct {
	Flow
	record *Record
	tls    bool
	asked  time.Time // when the guest last spoke, or zero if it has been answered
	heard  int       // bytes since then
}

// Totals returns the sums so far.
func (r *Record) Totals() Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}

// Between returns the flows and the lookups that began in a span of time.
func (r *Record) Between(from, to time.Time) (flows []Flow, lookups []Lookup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.flows {
		if !f.At.Before(from) && !f.At.After(to) {
			flows = append(flows, f.Flow)
		}
	}
	for _, l := range r.lookups {
		if !l.At.Before(from) && !l.At.After(to) {
			lookups = append(lookups, l)
		}
	}
	return flows, lookups
}

// Awaited returns the TCP flows whose remotes seem to owe the guest a reply, oldest first.
func (r *Record) Awaited() (flows []Flow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for f := range r.open {
		if time.Since(f.asked) < maxAwait {
			flows = append(flows, f.Flow)
		}
	}
	slices.SortFunc(flows, func(a, b Flow) int { return a.At.Compare(b.At) })
	return flows
}

// appendNewest appends to a list of up to maxRecorded.
func appendNewest[T any](list []T, item T) []T {
	return append(list[max(0, len(list)-maxRecorded+1):], item)
}

// begin records a flow that is about to be dialled.
func (r *Record) begin(protocol string, remote netip.AddrPort) *flow {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	f := &flow{Flow: Flow{At: now, Protocol: protocol, Remote: remote}, record: r, asked: now}
	for _, l := range slices.Backward(r.lookups) {
		if slices.Contains(l.Addresses, remote.Addr()) {
			f.Name = l.Name
			break
		}
	}
	r.flows, r.totals.Last = appendNewest(r.flows, f), now
	if protocol == "tcp" {
		if r.open == nil {
			r.open = map[*flow]struct{}{}
		}
		r.open[f] = struct{}{}
	}
	return f
}

// end says that the remote will send no more. The error is that of the dial.
func (f *flow) end(err error) {
	f.record.mu.Lock()
	defer f.record.mu.Unlock()
	delete(f.record.open, f)
	f.Denied = errors.Is(err, errDenied) || errors.Is(err, guard.ErrRefused)
	f.Failed = err != nil && !f.Denied
}

// sent counts a payload from the guest.
func (f *flow) sent(b []byte) {
	r := f.record
	r.mu.Lock()
	defer r.mu.Unlock()
	f.tls = f.tls || f.Sent == 0 && len(b) > 0 && b[0] == tlsHandshake
	f.Sent += int64(len(b))
	r.totals.Sent += int64(len(b))
	r.totals.Last = time.Now()
	f.asked, f.heard = r.totals.Last, 0
}

// received counts a payload for the guest.
func (f *flow) received(b []byte) {
	r := f.record
	r.mu.Lock()
	defer r.mu.Unlock()
	f.Received += int64(len(b))
	r.totals.Received += int64(len(b))
	r.totals.Last = time.Now()
	if f.heard += len(b); !f.tls || f.heard > tlsChatter {
		f.asked = time.Time{}
	}
}

func (r *Record) lookedUp(q dns.Question, answer []dns.RR, denied bool) {
	l := Lookup{At: time.Now(), Name: strings.TrimSuffix(q.Name, "."), Type: dns.Type(q.Qtype).String(), Denied: denied}
	for _, rr := range answer {
		if a, ok := rr.(*dns.A); ok && len(l.Addresses) < maxAddresses {
			if addr, ok := netip.AddrFromSlice(a.A.To4()); ok {
				l.Addresses = append(l.Addresses, addr)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookups, r.totals.Last = appendNewest(r.lookups, l), l.At
}

package gateway

import (
	"net/netip"
	"time"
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

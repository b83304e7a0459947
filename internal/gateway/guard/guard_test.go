package guard

import (
	"errors"
	"net"
	"net/netip"
	"testing"
)

// newGuard returns a Guard on a pretend host. Check itself sends nothing.
func newGuard(t *testing.T, own *[]string, listed ...string) *Guard {
	t.Helper()
	g, err := New(listed)
	if err != nil {
		t.Fatal(err)
	}
	g.hostAddrs = func() (addrs []net.Addr, _ error) {
		for _, s := range *own {
			addrs = append(addrs, &net.IPNet{IP: net.ParseIP(s)})
		}
		return addrs, nil
	}
	return g
}

func want(t *testing.T, g *Guard, allowed bool, dsts ...string) {
	t.Helper()
	for _, dst := range dsts {
		if err := g.Check(netip.MustParseAddrPort(dst)); errors.Is(err, ErrRefused) == allowed {
			t.Errorf("Check(%s) = %v, want allowed = %t", dst, err, allowed)
		}
	}
}

func TestOnlyPublicAddressesPass(t *testing.T) {
	g := newGuard(t, &[]string{"93.184.0.7", "2600::7"})
	want(t, g, true, "93.184.0.8:443", "172.32.0.1:80", "100.128.0.1:80", "[2600::8]:443", "[64:ff9b::93.184.0.8]:443")
	want(t, g, false,
		"93.184.0.7:443", "[2600::7]:443", "[::ffff:93.184.0.7]:443",
		"0.0.0.0:80", "127.0.0.1:80", "127.9.9.9:80", "10.1.2.3:80", "172.31.0.1:80", "192.168.0.1:80",
		"100.100.100.200:80", "169.254.169.254:80", "168.63.129.16:80", "198.18.0.1:80", "198.18.0.2:80",
		"224.0.0.251:5353", "240.0.0.1:80", "255.255.255.255:67",
		"[::]:80", "[::1]:80", "[fe80::1%eth0]:80", "[fd00:ec2::254]:80", "[ff02::1]:80",
		"[::ffff:127.0.0.1]:80", "[::127.0.0.1]:80", "[64:ff9b::10.0.0.1]:80", "[2002:7f00:1::]:80")
}

func TestHostAddressesAreReadAfresh(t *testing.T) {
	var own []string
	g := newGuard(t, &own)
	want(t, g, true, "93.184.0.7:22")
	own = append(own, "93.184.0.7")
	want(t, g, false, "93.184.0.7:22")

	g.hostAddrs = func() ([]net.Addr, error) { return nil, errors.New("netlink is busy") }
	want(t, g, false, "93.184.0.8:22")
}

func TestExceptions(t *testing.T) {
	g := newGuard(t, &[]string{"10.0.0.5"}, "10.0.0.0/8", "127.0.0.1:5000", "192.168.1.0/24:443", "[fd00::/8]:443", "::1", "0.0.0.0/8")
	want(t, g, true, "10.9.9.9:1", "10.0.0.5:8400", "127.0.0.1:5000", "192.168.1.9:443", "[fd00::1]:443", "[::1]:8400")
	want(t, g, false, "127.0.0.1:5001", "127.0.0.2:5000", "192.168.1.9:80", "192.168.2.9:443", "[fd00::1]:80", "0.0.0.0:80")

	g.Forbid(8400)
	g.Forbid(5000)
	want(t, g, false, "10.0.0.5:8400", "[::1]:8400")
	want(t, g, true, "10.0.0.6:8400", "127.0.0.1:5000")
}

func TestBadExceptions(t *testing.T) {
	for _, s := range []string{"", "localhost:80", "10.0.0.0/33", "10.0.0.1:0", "10.0.0.1:65536", "10.0.0.1:"} {
		if _, err := New([]string{s}); err == nil {
			t.Errorf("New(%q) succeeded", s)
		}
	}
}

func TestDialJudgesTheResolvedAddress(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	_, port, _ := net.SplitHostPort(l.Addr().String())

	if _, err := newGuard(t, new([]string)).DialContext(t.Context(), "tcp4", "localhost:"+port); !errors.Is(err, ErrRefused) {
		t.Errorf("dialling an unlisted name: %v", err)
	}
	c, err := newGuard(t, new([]string), l.Addr().String()).DialContext(t.Context(), "tcp4", "localhost:"+port)
	if err != nil {
		t.Fatal(err)
	}
	c.Close()
}

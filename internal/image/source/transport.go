package source

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
)

// stallTimeout ends a connection on which nothing has moved for this long.
const stallTimeout = time.Minute

var errPlainHTTP = errors.New("plain HTTP is only for addresses that the operator has listed")

type proxyFunc = func(*http.Request) (*url.URL, error)

// transports holds a connection pool for each level of trust.
type transports struct {
	guard *guard.Guard
	proxy proxyFunc

	trusted     *http.Transport // the operator's mirrors and proxy
	secure, raw *http.Transport // what a user named, over HTTPS and HTTP
}

func newTransports(g *guard.Guard, proxy proxyFunc) *transports {
	t := &transports{guard: g, proxy: proxy}
	t.trusted = newTransport(proxy, func(netip.AddrPort) error { return nil })
	t.secure = newTransport(nil, g.Check)
	t.raw = newTransport(nil, t.checkPlain)
	return t
}

func newTransport(proxy proxyFunc, check func(netip.AddrPort) error) *http.Transport {
	return &http.Transport{
		Proxy: proxy,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := guard.Dial(ctx, network, address, check)
			if err != nil {
				return nil, err
			}
			return stallConn{conn}, nil
		},
		// HTTP/1.1 alone: it gives each layer a connection, and a window, of its own.
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    8,
		MaxResponseHeaderBytes: 256 << 10,
		TLSHandshakeTimeout:    10 * time.Second,
		DisableCompression:     true, // digests are of the bytes as stored
	}
}

func (t *transports) checkPlain(dst netip.AddrPort) error {
	if !t.guard.Listed(dst) {
		return errPlainHTTP
	}
	return t.guard.Check(dst)
}

// RoundTrip sends a request whose address a user chose, be it by an image's
// name, a redirect or a token realm.
func (t *transports) RoundTrip(req *http.Request) (*http.Response, error) {
	direct, check, port := t.secure, t.guard.Check, uint64(443)
	if req.URL.Scheme != "https" {
		direct, check, port = t.raw, t.checkPlain, 80
	}
	if proxy, err := t.proxy(req); err != nil {
		return nil, err
	} else if proxy == nil {
		return direct.RoundTrip(req)
	}

	// The proxy does the dialling, so the best we can do is to look first. Behind
	// one, public names often do not resolve at all.
	if n, err := strconv.ParseUint(req.URL.Port(), 10, 16); err == nil {
		port = n
	}
	addrs, err := net.DefaultResolver.LookupNetIP(req.Context(), "ip", req.URL.Hostname())
	if err != nil && direct == t.raw {
		return nil, errPlainHTTP
	}
	for _, addr := range addrs {
		if err := check(netip.AddrPortFrom(addr, uint16(port))); err != nil {
			return nil, err
		}
	}
	return t.trusted.RoundTrip(req)
}

func (t *transports) close() {
	for _, pool := range []*http.Transport{t.trusted, t.secure, t.raw} {
		pool.CloseIdleConnections()
	}
}

// stallConn renews its deadline whenever it is used.
type stallConn struct{ net.Conn }

func (c stallConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c stallConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

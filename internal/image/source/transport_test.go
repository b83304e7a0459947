package source

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
)

func TestAProxyIsTrustedButNotWhatItIsAskedFor(t *testing.T) {
	var direct, proxied atomic.Int32
	serve := func(count *atomic.Int32) string {
		s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { count.Add(1) }))
		t.Cleanup(s.Close)
		return s.Listener.Addr().String()
	}
	listed, unlisted, proxy := serve(&direct), serve(&direct), serve(&proxied)
	g, err := guard.New([]string{listed})
	if err != nil {
		t.Fatal(err)
	}
	transports := newTransports(g, http.ProxyURL(&url.URL{Scheme: "http", Host: proxy}))
	defer transports.close()

	for address, want := range map[string]error{"http://" + listed: nil, "http://" + unlisted: errPlainHTTP, "https://" + unlisted: guard.ErrRefused} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		if err != nil {
			t.Fatal(err)
		}
		resp, err := transports.RoundTrip(req)
		if err == nil {
			resp.Body.Close()
		}
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", address, err, want)
		}
	}
	if direct.Load() != 0 || proxied.Load() != 1 {
		t.Errorf("%d direct and %d proxied requests, want only one proxied", direct.Load(), proxied.Load())
	}
}

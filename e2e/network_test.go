package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// inside returns a sandbox's URL for a server on the host's loopback, which it
// finds at its gateway's address.
func inside(t *testing.T, server string) string {
	t.Helper()
	return "http://" + net.JoinHostPort(plane.GatewayAddr.String(), must(url.Parse(server))(t).Port())
}

func TestEgress(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	unlisted := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer unlisted.Close()
	fetch := func(b box, server string) string {
		return b.sh("curl -s --noproxy '*' " + inside(t, server) + "/v1/healthz || echo refused")
	}

	open := boot(t)
	equal(t, "a listed server", fetch(open, listed.URL), "outside")
	equal(t, "an unlisted server", fetch(open, unlisted.URL), "refused")
	equal(t, "the API", fetch(open, shared.URL), "refused")
	equal(t, "from a fork", fetch(open.fork(1)[0], listed.URL), "outside")
	equal(t, "the unlisted server was reached", reached.Load(), false)

	closed := create(t, shared, api.CreateSandbox{TemplateID: base, Network: api.Network{Egress: api.EgressDeny}})
	equal(t, "under deny", fetch(closed, listed.URL), "refused")
	equal(t, "from a fork under deny", fetch(closed.fork(1)[0], listed.URL), "refused")
	closed.suspend()
	closed.resume()
	equal(t, "resumed under deny", fetch(closed, listed.URL), "refused")
}

func TestSandboxesCannotReachEachOther(t *testing.T) {
	t.Parallel()
	server, other := boot(t), boot(t)
	server.sh(`python3 -c '
import os, socket
server = socket.create_server(("", 7000))
if os.fork(): os._exit(0)
while True: server.accept()[0].close()'`)
	connect := func(b box, addr fmt.Stringer) string {
		return b.sh(fmt.Sprintf("bash -c ': </dev/tcp/%s/7000' && echo reached || echo refused", addr))
	}
	equal(t, "from itself", connect(server, plane.GuestAddr.Addr()), "reached")
	equal(t, "from another", connect(other, plane.GuestAddr.Addr()), "refused")
}

func TestDownloadThroughCheckpoints(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	finish := sync.OnceFunc(func() { close(release) })
	defer finish()
	// The body has no length, so only a reset tells a cut from its end.
	path := "/" + rand.Text()
	listedRoutes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-release
		fmt.Fprintln(w, "ended")
	})
	b := boot(t)
	b.sh(fmt.Sprintf("(curl -sN --http1.0 --noproxy '*' %s; echo exit $?) >/got &", inside(t, listed.URL)+path))
	b.put("/all.py", fmt.Sprintf(`
import socket
s = socket.create_connection((%q, %d))
s.sendall(b"GET %s HTTP/1.0\r\n\r\n")
s.recv(1, socket.MSG_PEEK)
print("waiting", flush=True)
try:
    while s.recv(1 << 20, socket.MSG_WAITALL): pass
    print("exit at the end")
except ConnectionError:
    print("exit by a reset")`, plane.GatewayAddr, listed.Listener.Addr().(*net.TCPAddr).Port, path))
	b.sh("python3 /all.py >/all &")
	b.await("grep -q begun /got && grep -q waiting /all")
	b.snapshot()
	child := b.fork(1)[0]
	finish()

	const curlReceiveError = 56
	for b, want := range map[box]string{b: "begun\nended\nexit 0", child: fmt.Sprint("begun\nexit ", curlReceiveError)} {
		b.await("grep -q exit /got")
		b.expect("cat /got", want)
		b.await("grep -q exit /all")
	}
	b.expect("tail -1 /all", "exit at the end")
	child.expect("tail -1 /all", "exit by a reset")
}

func TestAnExceptionLeavesTheServersPortsClosed(t *testing.T) {
	t.Parallel()
	s := startServer(t, harness.Options{Flags: []string{"--allow-private", "127.0.0.1", "--metrics-listen", "127.0.0.1:0"}})
	metrics := regexp.MustCompile(`http://[0-9.:]+/metrics`).FindString(s.Log())
	b := create(t, s, api.CreateSandbox{Image: harness.Image})
	b.expect("curl -s "+inside(t, listed.URL), "outside")
	for _, own := range []string{s.URL, metrics} {
		b.expect("curl -s "+inside(t, own)+"/metrics; echo $?", "7")
	}
	equal(t, "denials", b.traffic(api.NetworkQuery{}).Totals.Denials, 2)
}

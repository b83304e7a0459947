package e2e

import (
	"bytes"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
)

//go:embed testdata/ports.py
var portServers string

// The ports of portServers.
const webPort, echoPort, echoPort6 = 8000, 7000, 7006

func bootServers(t *testing.T, idleSeconds int) box {
	t.Helper()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, AutoSuspendIdleSeconds: idleSeconds, Network: api.Network{Egress: "deny"}})
	b.put("/ports.py", portServers)
	b.sh("python3 /ports.py & until test -e /tmp/serving; do sleep 0.05; done")
	return b
}

func (b box) dialPort(port int) client.PortConn {
	b.t.Helper()
	conn := must(b.c.DialPort(b.t.Context(), b.ID, port))(b.t)
	b.t.Cleanup(func() { conn.Close() })
	return conn
}

func (b box) proxyPath(port int) string {
	return fmt.Sprintf("/v1/sandboxes/%s/ports/%d/http", b.ID, port)
}

func echoes(t *testing.T, conn io.ReadWriter, text string) {
	t.Helper()
	must(io.WriteString(conn, text))(t)
	got := make([]byte, len(text))
	must(io.ReadFull(conn, got))(t)
	equal(t, "the echo", string(got), text)
}

func isReset(t *testing.T, what string, conn io.Reader) {
	t.Helper()
	if _, err := io.ReadAll(conn); err == nil {
		t.Errorf("%s ended cleanly", what)
	}
}

// seenRequest is what the guest's web server got.
type seenRequest struct {
	Line, Body string
	Headers    map[string]string
}

func TestTunnel(t *testing.T) {
	t.Parallel()
	b := bootServers(t, 0)
	echoes(t, b.dialPort(echoPort6), "on ::1")
	refused(b.c.DialPort(t.Context(), b.ID, 9))(t, api.PortClosed)
	refused(b.c.DialPort(t.Context(), b.ID, 65536))(t, api.Validation)
	_, other := newOrg(t, shared)
	refused(other.DialPort(t.Context(), b.ID, echoPort))(t, api.NotFound)

	res, err := (&http.Client{Transport: b.c.PortTransport(b.ID, webPort)}).Get("http://app.test/x")
	must(0, err)(t)
	defer res.Body.Close()
	seen := decode[seenRequest](t, must(io.ReadAll(res.Body))(t))
	equal(t, "the request", []string{seen.Line, seen.Headers["Host"], seen.Headers["Authorization"]}, []string{"GET /x HTTP/1.1", "app.test", ""})

	// Both directions are full while the sandbox is suspended and woken.
	conn, sent := b.dialPort(echoPort), make([]byte, 16<<20)
	rand.Read(sent)
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		if _, err := conn.Write(sent); errors.Join(err, conn.CloseWrite()) != nil {
			t.Errorf("write: %v", err)
		}
	})
	var got bytes.Buffer
	for range 3 {
		must(io.CopyN(&got, conn, 1<<20))(t)
		b.suspend()
		b.resume()
	}
	if must(io.Copy(&got, conn))(t); !bytes.Equal(got.Bytes(), append(sent, "bye"...)) {
		t.Errorf("got %d bytes for %d, or other bytes", got.Len(), len(sent))
	}

	// Last words wake the sandbox too.
	conn = b.dialPort(echoPort)
	b.suspend()
	must(io.WriteString(conn, "last"))(t)
	conn.Close()
	must(b.c.Wait(t.Context(), b.ID, api.Running))(t)

	conn = b.dialPort(echoPort)
	must(io.WriteString(conn, "!"))(t)
	isReset(t, "a connection that the server reset", conn)

	full := b.dialPort(echoPort)
	echoes(t, full, "?")
	writing.Go(func() { _, _ = io.Copy(full, rand.Reader) })
	isReset(t, "a connection that the server reset during a write", full)
	full.Close()
}

func TestAConnectionStaysWithItsMachine(t *testing.T) {
	t.Parallel()
	b := bootServers(t, 0)
	conn := b.dialPort(echoPort)
	echoes(t, conn, "before")
	snap := b.snapshot()
	child := b.forkSnapshot(snap)
	child.await("test -e /tmp/reset")
	echoes(t, child.dialPort(echoPort), "in the fork")
	echoes(t, conn, "after the fork")

	b.rewind(snap)
	isReset(t, "a connection from before a rewind", conn)
	b.await("test -e /tmp/reset")

	conn = b.dialPort(echoPort)
	b.suspend()
	b.destroy()
	isReset(t, "a connection to a sandbox that ended", conn)
	refused(b.c.DialPort(t.Context(), b.ID, echoPort))(t, api.WrongState)
}

func TestConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.sh(`python3 -c 'import socket, time; s = socket.create_server(("", 7000), backlog=1024); open("/tmp/serving", "w"); time.sleep(1000)' &
		until test -e /tmp/serving; do sleep 0.05; done`)
	var last client.PortConn
	for range 512 {
		last = b.dialPort(echoPort)
	}
	refused(b.c.DialPort(t.Context(), b.ID, echoPort))(t, api.UserConnectionLimit)
	last.Close()
	eventually(t, "there is room", func() bool {
		conn, err := b.c.DialPort(t.Context(), b.ID, echoPort)
		return err == nil && conn.Close() == nil
	})
}

func TestProxy(t *testing.T) {
	t.Parallel()
	b := bootServers(t, 0)
	at := b.proxyPath(webPort)
	hints := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
		return fmt.Errorf("an interim answer got through with %v", h)
	}})
	equal(t, "after early hints", must(send(hints, shared, shared.Key, "GET "+at+"/?hint=Set-Cookie:a", ""))(t).status, http.StatusOK)

	req := must(http.NewRequestWithContext(t.Context(), "PROPFIND", shared.URL+at+"/a//b%2Fc/?x=1;y", strings.NewReader("body")))(t)
	req.Header = http.Header{
		"Authorization": {"Bearer " + shared.Key}, "Cookie": {"api=" + shared.Key}, "Content-Type": {"text/x"},
		"Guest-Authorization": {"Basic app"}, "Connection": {"Upgrade"}, "Upgrade": {"h2c"},
	}
	res, err := http.DefaultTransport.RoundTrip(req)
	must(0, err)(t)
	defer res.Body.Close()
	body := must(io.ReadAll(res.Body))(t)
	if bytes.Contains(body, []byte(shared.Key)) {
		t.Errorf("the guest got the key: %s", body)
	}
	seen := decode[seenRequest](t, body)
	equal(t, "the request", []string{seen.Line, seen.Body, seen.Headers["Host"], seen.Headers["Content-Type"], seen.Headers["Authorization"], seen.Headers["Upgrade"]},
		[]string{"PROPFIND /a//b%2Fc/?x=1;y HTTP/1.1", "body", "localhost:8000", "text/x", "Basic app", ""})

	get := func(header, value string) http.Header {
		res := call(t, shared, shared.Key, "GET "+at+"/dir/page?status=302&"+header+"="+url.QueryEscape(value), "")
		equal(t, "status", res.status, http.StatusFound)
		return res.header
	}
	h := get("Set-Cookie", "a=b")
	equal(t, "headers", []string{h.Get("Set-Cookie"), h.Get("Guest-Set-Cookie"), h.Get(api.ProxiedHeader)}, []string{"", "a=b", "1"})
	policies := get("Content-Security-Policy", "sandbox allow-same-origin").Values("Content-Security-Policy")
	if len(policies) != 2 || !strings.HasPrefix(policies[1], "sandbox ") || strings.Contains(policies[1], "allow-same-origin") {
		t.Errorf("a page would have the API's origin: %q", policies)
	}
	for location, want := range map[string]string{
		"next?a=1#b": at + "/dir/next?a=1#b", "/v1/whoami": at + "/v1/whoami", "http://127.0.0.1:8000": at + "/", "../../../../x": at + "/x",
		"/%2e%2e/%2e%2e/x": "", shared.URL + "/v1/whoami": "", "//elsewhere.test/": "",
	} {
		equal(t, "a redirect to "+location, get("Location", location).Get("Location"), want)
	}

	for path, want := range map[string]api.Cause{at: "", b.proxyPath(9): api.PortClosed, b.proxyPath(echoPort): api.PortClosed, b.proxyPath(0): api.Validation} {
		equal(t, path, call(t, shared, shared.Key, "GET "+path, "").cause(t), want)
	}
}

func TestTrafficWakes(t *testing.T) {
	t.Parallel()
	b := bootServers(t, 1)
	sleep := func() { must(b.c.Wait(t.Context(), b.ID, api.Suspended))(t) }
	sleep()
	refused := call(t, shared, "", "GET "+b.proxyPath(webPort), "")
	equal(t, "without a key", []any{refused.cause(t), b.now().State}, []any{api.Auth, api.Suspended})
	// An answer that takes longer than the idle time would never come if the sandbox slept.
	equal(t, "status", call(t, shared, shared.Key, "GET "+b.proxyPath(webPort)+"/?sleep=1.5", "").status, http.StatusOK)

	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + shared.Key}}}
	ws, _, err := websocket.Dial(t.Context(), shared.URL+b.proxyPath(webPort)+"/ws", options) //nolint:bodyclose // Dial closes it
	defer must(ws, err)(t).CloseNow()                                                         //nolint:errcheck // the test is over
	for i := 1; i <= 2; i++ {
		if i == 2 {
			sleep()
		}
		must(0, ws.Write(t.Context(), websocket.MessageText, []byte("hello")))(t)
		_, got, err := ws.Read(t.Context())
		equal(t, "the answer", string(must(got, err)(t)), fmt.Sprint(i, " hello"))
	}
}

func TestPortForwardCommand(t *testing.T) {
	t.Parallel()
	b := bootServers(t, 0)
	cmd, stderr := cliCommand(t, "port-forward", b.ID, fmt.Sprint(":", echoPort), ":9"), &screen{t: t}
	cmd.Stderr = stderr
	stdout := must(cmd.StdoutPipe())(t)
	must(0, cmd.Start())(t)
	var printed struct{ Ports map[string]string }
	must(0, json.NewDecoder(stdout).Decode(&printed))(t)
	local := map[string]string{}
	for address, port := range printed.Ports {
		local[port] = address
	}

	conn := must(net.Dial("tcp", local["7000"]))(t).(*net.TCPConn)
	defer conn.Close()
	echoes(t, conn, "awake")
	b.suspend()
	echoes(t, conn, "woken")
	must(0, conn.CloseWrite())(t)
	equal(t, "the rest", string(must(io.ReadAll(conn))(t)), "bye")

	if closed, err := net.Dial("tcp", local["9"]); err == nil {
		defer closed.Close()
		isReset(t, "a connection to a closed port", closed)
	}
	stderr.shows("error [port_closed]")
	b.destroy()
	equal(t, "the exit", fmt.Sprint(cmd.Wait()), "exit status 1")
	stderr.shows("is terminated")
}

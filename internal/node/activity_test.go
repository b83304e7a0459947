package node_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

var watchful = node.Config{PoolSize: -1, SampleEvery: 50 * time.Millisecond, StallAfter: 700 * time.Millisecond}

func (h *host) activity(id string) node.Activity {
	a, err := h.Activity(id)
	h.check(err)
	return a
}

func (h *host) idle(id string) bool { return !h.activity(id).IdleSince.IsZero() }

func TestComputingAndTransfersAreNotIdle(t *testing.T) {
	t.Parallel()
	h := newHost(t, watchful)
	h.start("a", h.image)
	h.begin("a", guest.Command{Line: "echo a service; exec sleep 1000"})
	h.sh("a", "while [ ! -e /stop ]; do :; done &", "")
	h.eventually("it computes", func() bool { return !h.idle("a") })
	h.eventually("that is sampled", func() bool {
		return slices.ContainsFunc(h.seen().samples, func(s node.Sample) bool {
			return s.Sandbox == "a" && s.CPU > 0 && s.Memory > 0 && s.Processes == 2
		})
	})
	h.sh("a", "touch /stop", "")
	h.eventually("it is idle", func() bool { return h.idle("a") })
	h.eventually("samples stop", func() bool {
		samples := h.seen().samples
		return time.Since(samples[len(samples)-1].At) > 10*watchful.SampleEvery
	})

	files, err := h.Files("a")
	h.check(err)
	download, err := files.ReadFile(t.Context(), guest.File{Path: "/stop"})
	if h.check(err); h.idle("a") {
		t.Error("idle during a download")
	}
	h.check(download.Close())

	h.suspend("a")
	resumed := time.Now()
	h.resume("a")
	h.eventually("it is idle anew", func() bool { return h.activity("a").IdleSince.After(resumed) })
}

func TestWaitingForAReply(t *testing.T) {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	h := newHost(t, watchful, server.Addr().String())
	spec := specOf(h.image)
	spec.Egress = gateway.Allow
	_, err = h.Start(t.Context(), "a", spec)
	h.check(err)

	port := server.Addr().(*net.TCPAddr).Port
	remote := fmt.Sprintf("%s:%d", plane.GatewayAddr, port)
	ask := fmt.Sprintf("exec 3<>/dev/tcp/%s/%d; echo question >&3; read answer <&3", plane.GatewayAddr, port)
	accept := func() net.Conn {
		conn, err := server.Accept()
		h.check(err)
		t.Cleanup(func() { conn.Close() })
		_, err = conn.Read(make([]byte, 100))
		h.check(err)
		return conn
	}

	e := h.exec("a", guest.Command{Shell: "bash", Line: ask, Timeout: time.Hour})
	conn := accept()
	h.eventually("it stalls", func() bool { return len(h.seen().stalls) > 0 && h.activity("a").Stall != nil })
	stall := h.activity("a").Stall
	if !slices.Equal(stall.Execs, []string{e.ID}) || !slices.Equal(stall.Awaiting, []string{remote}) ||
		!strings.HasPrefix(stall.Processes[0], "bash -c") || stall.LastNetwork.IsZero() {
		t.Errorf("got %+v", stall)
	}
	fmt.Fprintln(conn, "yes")
	h.wait(e)
	r := h.flushed("a")
	if flows := r.steps[0].Flows; len(flows) != 1 || flows[0].Remote.String() != remote || flows[0].Sent != 9 || flows[0].Received != 4 {
		t.Errorf("got %+v", flows)
	}
	if r.stalls[len(r.stalls)-1] != nil {
		t.Error("still stalled")
	}

	h.sh("a", "bash -c '"+ask+"; sleep 1000' &", "")
	conn = accept()
	if time.Sleep(watchful.StallAfter); h.idle("a") {
		t.Error("idle while it waits for a reply")
	}
	fmt.Fprintln(conn, "yes")
	h.eventually("it is idle, with its connection open", func() bool { return h.idle("a") })
}

func TestLightWorkIsNotIdle(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]string{
		"writing files":      `open("/f", "a").write("x")`,
		"starting processes": `os.spawnl(os.P_WAIT, "/bin/true", "true")`,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, node.Config{PoolSize: -1, SampleEvery: time.Second})
			h.start("a", h.image)
			h.begin("a", guest.Command{Argv: []string{"python3", "-uc", "import os, time\nprint()\nwhile not os.path.exists('/stop'): time.sleep(0.3); " + work}})
			time.Sleep(3 * time.Second)
			if since := h.activity("a").IdleSince; !since.IsZero() && time.Since(since) > time.Second {
				t.Errorf("idle for %v", time.Since(since))
			}
			h.sh("a", "touch /stop", "")
			h.eventually("it is idle", func() bool { return h.idle("a") })
		})
	}
}

package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
	"github.com/numinous-sandbox/numinous/internal/plane/wire"
)

func (g *guest) awaitLanes(want int) {
	g.tb.Helper()
	for end := time.Now().Add(patience); len(g.lanes) != want; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			g.tb.Fatalf("%d lanes are held, want %d", len(g.lanes), want)
		}
	}
}

func TestLanesAreBoundedUntilTheGuestClosesThem(t *testing.T) {
	const size = laneAfter + 200_000
	w, held := newWorld(t), make(chan int, maxLanes+1)
	w.offered = func(o wire.Offer, lane int) {
		_ = wire.Accept(lane, o.Moved) // else no lane is held, and the test fails
		held <- lane
	}
	w.serveTCP(t, public, func(c *net.TCPConn) { _, _ = c.Write(make([]byte, size)) })
	g := w.boot(t, Allow)
	for i := range maxLanes + 1 {
		c := g.dialTCP(public)
		n, err := io.Copy(io.Discard, c)
		if check(t, err); (n == size) != (i == maxLanes) {
			t.Errorf("stream %d had %d of %d bytes in packets", i, n, size)
		}
		check(t, c.Close())
	}
	for left := maxLanes; left > 0; left-- {
		g.awaitLanes(left)
		check(t, unix.Close(<-held))
	}
	g.awaitLanes(0)
}

func TestADeclinedStreamStaysInPackets(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(t, public, echo)
	g := w.boot(t, Allow)
	c := g.dialTCP(public)
	for i := range 40 {
		roundTrip(t, c, []byte(strings.Repeat(string(rune('A'+i)), 100_000)))
	}
	g.awaitLanes(0)
}

// fillLane accepts an upload's lane, with what follows laneAfter already in it.
func fillLane(t *testing.T, lane int, rest []byte) {
	t.Helper()
	t.Cleanup(func() { unix.Close(lane) })
	_, memory, err := ipc.TryRead(lane, make([]byte, 1))
	check(t, err)
	defer unix.Close(memory)
	ring, err := wire.MapRing(memory, true, func() error { return wire.Bell(lane) })
	check(t, err)
	defer ring.Unmap()
	_, err = ring.Fill(bytes.NewReader(rest), len(rest))
	check(t, err)
	check(t, wire.Accept(lane, laneAfter))
}

// repeater is an Interceptor that sends back the four bytes after laneAfter.
type repeater struct{ Interceptor }

func (repeater) Serve(_ context.Context, uplink io.ReadWriter, _ Admit) {
	_, _ = io.CopyN(io.Discard, uplink, laneAfter)
	_, _ = io.CopyN(uplink, uplink, 4)
}

func TestAnUplinkMovesToALane(t *testing.T) {
	w, lanes := newWorld(t), make(chan int, 1)
	w.offered, w.interceptor = func(_ wire.Offer, lane int) { lanes <- lane }, repeater{}
	g := w.boot(t, Allow)
	c := g.dialTCP(UplinkAddr.String())
	_, err := c.Write(make([]byte, laneAfter))
	check(t, err)
	select {
	case lane := <-lanes:
		fillLane(t, lane, []byte("lane, and more that is never read"))
	case <-time.After(patience):
		t.Fatal("no lane was offered")
	}
	got, err := io.ReadAll(c)
	if check(t, err); string(got) != "lane" {
		t.Errorf("got %q", got)
	}
}

func TestAHostBehindALongBodyIsCheckedInALane(t *testing.T) {
	w, heard, lanes := newWorld(t), make(chan int64, 1), make(chan int, 1)
	w.offered = func(_ wire.Offer, lane int) { lanes <- lane }
	w.serveAliases(t)
	w.serveTCP(t, public, func(c *net.TCPConn) {
		n, _ := io.Copy(io.Discard, c)
		heard <- n
	})
	g := w.boot(t, only(t, "good.test"))
	g.lookUp(t, "good.test.", "evil.test.")
	const body = 2 * laneAfter
	allowed := append(fmt.Appendf(nil, "PUT / HTTP/1.1\r\nHost: good.test\r\nContent-Length: %d\r\n\r\n", body), make([]byte, body)...)
	c := g.dialTCP(public)
	_, err := c.Write(allowed[:laneAfter])
	check(t, err)

	fillLane(t, <-lanes, slices.Concat(allowed[laneAfter:], requestFor("evil.test")))

	_, err = c.Read(make([]byte, 1))
	wantError(t, err, "reset")
	if flow, n := g.wantLastFlow(t, api.DeniedHost), <-heard; flow.Sent != int64(len(allowed)) || n > flow.Sent {
		t.Errorf("%d bytes were counted and %d arrived, of %d that were allowed", flow.Sent, n, len(allowed))
	}
}

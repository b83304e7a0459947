package planetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// detach runs a line in the background.
func detach(line string) string { return "(" + line + ") </dev/null >/dev/null 2>&1 &" }

// until waits for a shell condition.
func until(condition string) string { return "until " + condition + "; do sleep 0.01; done; " }

func testPause(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	Check(t, g.Pause(t.Context()))
	paused := g.Save()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := g.Client.Attach(ctx, &guest.Session{ID: rand.Text(), Command: &guest.Command{Line: "true"}}); err == nil {
		t.Error("a paused machine answered")
	}
	Check(t, g.Resume(t.Context()))
	g.Want("echo resumed", "resumed")
	g.Restore(paused).Want("echo running", "running")
}

func testDestroy(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Sh(detach("while :; do sleep 1000; done") + detach("while :; do :; done"))
	select {
	case <-g.Done():
		t.Fatal("a running machine is done")
	default:
	}
	g.End()
	<-g.Done()
	Check(t, g.Err())
	if _, err := g.Dial(t.Context()); err == nil {
		t.Error("a destroyed machine took a stream")
	}
	if _, err := g.Checkpoint(t.Context(), plane.CheckpointOptions{}); err == nil {
		t.Error("a destroyed machine took a checkpoint")
	}
	if _, err := g.Link().Write([]byte{0}); !errors.Is(err, os.ErrClosed) {
		t.Errorf("writing to the link gave %v, want it closed", err)
	}
}

func testDestroyDuringCheckpoint(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Sh("head -c 64M /dev/urandom > /dev/shm/big")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		store, _ := Image(t)
		for {
			m, err := g.Checkpoint(t.Context(), plane.CheckpointOptions{})
			if err != nil || store.Delete(m.ID) != nil {
				return
			}
		}
	}()
	time.Sleep(20 * time.Millisecond)
	g.End()
	<-ended
}

// testLink plays the gateway for one datagram, before and after a restore.
func testLink(t *testing.T, p plane.Plane) {
	booted := Boot(t, p)
	for _, g := range []*Guest{booted, booted.Restore(booted.Save())} {
		Check(t, g.Link().SetDeadline(time.Now().Add(time.Minute)))
		go func() {
			b := make([]byte, plane.MTU)
			n, err := g.Link().Read(b)
			if err != nil {
				return
			}
			ip := header.IPv4(b[:n])
			udp, from, to := header.UDP(ip.Payload()), ip.SourceAddress(), ip.DestinationAddress()
			port := udp.SourcePort()
			ip.SetSourceAddress(to)
			ip.SetDestinationAddress(from)
			udp.SetSourcePort(udp.DestinationPort())
			udp.SetDestinationPort(port)
			udp.SetChecksum(0)
			copy(udp.Payload(), bytes.ToUpper(udp.Payload()))
			_, _ = g.Link().Write(ip)
		}()
		got := g.Python(`
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.settimeout(60)
s.connect(("203.0.113.9", 7))
s.send(b"ping" * 15000)
print(s.getsockname()[0], s.recv(65000) == b"PING" * 15000)`)
		if want := plane.GuestAddr.Addr().String() + " True"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func testStreams(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	attach := func(g *Guest, s *guest.Session) (string, error) {
		var out transcript
		s.Output = [2]io.WriterAt{&out, &out}
		_, err := g.Client.Attach(t.Context(), s)
		return strings.TrimSpace(out.String()), err
	}
	id, done := rand.Text(), make(chan error, 1)
	go func() {
		out, err := attach(g, &guest.Session{ID: id, Command: &guest.Command{Line: "touch /began; " + until("test -e /go") + "cat /go"}})
		if err == nil && out != "first" {
			err = errors.New("printed " + out)
		}
		done <- err
	}()
	g.Sh(until("test -e /began"))
	middle := g.Save()
	g.Sh("echo first > /new; mv /new /go")
	Check(t, <-done)

	m, err := p.Start(t.Context(), plane.Spec{Shape: Shape, From: middle})
	Check(t, err)
	fork := &Guest{Machine: m, Client: guest.NewClient(m.Dial), tb: t}
	defer fork.End()
	Check(t, fork.Client.Hello(t.Context(), id))
	fork.Sh("echo second > /new; mv /new /go")
	if out, err := attach(fork, &guest.Session{ID: id}); err != nil || out != "second" {
		t.Errorf("in a fork the command printed %q, %v", out, err)
	}
}

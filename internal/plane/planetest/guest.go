package planetest

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// Shape is enough for most tests.
var Shape = plane.Shape{VCPU: 2, Memory: 512 << 20, Disk: 512 << 20, Processes: 128}

// Guest is a machine under test. Its own methods end the test if they fail.
type Guest struct {
	plane.Machine
	Client *guest.Client

	tb    testing.TB
	plane plane.Plane
	spec  plane.Spec
	ended bool
}

// Start starts a machine, which must leave nothing behind when the test ends.
func Start(tb testing.TB, p plane.Plane, spec plane.Spec) *Guest {
	tb.Helper()
	m, err := p.Start(tb.Context(), spec)
	Check(tb, err)
	g := &Guest{Machine: m, Client: guest.NewClient(m.Dial), tb: tb, plane: p, spec: spec}
	tb.Cleanup(g.End)
	g.check(g.Client.Hello(tb.Context()))
	return g
}

// Boot starts a machine on the test image.
func Boot(tb testing.TB, p plane.Plane) *Guest {
	tb.Helper()
	_, image := Image(tb)
	return Start(tb, p, plane.Spec{Shape: Shape, From: image})
}

// Restore starts another machine like g from a checkpoint.
func (g *Guest) Restore(from *history.Manifest) *Guest {
	g.tb.Helper()
	spec := g.spec
	spec.From = from
	return Start(g.tb, g.plane, spec)
}

// End destroys the machine.
func (g *Guest) End() {
	g.tb.Helper()
	defer g.Client.Close()
	if g.tb.Failed() && !g.ended {
		select {
		case <-g.Done():
			g.tb.Log("the machine had stopped:", g.Err())
		case <-time.After(time.Second):
		}
	}
	g.ended = true
	if residue, err := g.Destroy(context.Background()); err != nil || !residue.Empty() {
		g.tb.Errorf("the machine left %+v: %v", residue, err)
	}
}

// Save takes a checkpoint that must have memory. It lasts until the test ends.
func (g *Guest) Save() *history.Manifest {
	g.tb.Helper()
	m := g.Try(plane.CheckpointOptions{})
	if m.Memory == nil {
		g.tb.Fatalf("the checkpoint has no memory: %s", m.NoMemory)
	}
	return m
}

// Try takes a checkpoint that lasts until the test ends.
func (g *Guest) Try(opts plane.CheckpointOptions) *history.Manifest {
	g.tb.Helper()
	m, err := g.Checkpoint(g.tb.Context(), opts)
	g.check(err)
	store, _ := Image(g.tb)
	g.tb.Cleanup(func() { _ = store.Delete(m.ID) }) // the test may have done it
	return m
}

// Run runs a command, and returns both of its streams together and its exit code.
func (g *Guest) Run(cmd guest.Command) (string, int) {
	g.tb.Helper()
	var out transcript
	cmd.Timeout = time.Minute
	exit, err := g.Client.Attach(g.tb.Context(), &guest.Session{ID: rand.Text(), Command: &cmd, Output: [2]io.WriterAt{&out, &out}})
	g.check(err)
	return strings.TrimSpace(out.String()), int(exit.Code)
}

// Sh runs a shell line that must succeed.
func (g *Guest) Sh(line string) string {
	g.tb.Helper()
	return g.succeed(guest.Command{Line: line})
}

// Python runs a program that must succeed.
func (g *Guest) Python(program string) string {
	g.tb.Helper()
	return g.succeed(guest.Command{Argv: []string{"python3", "-c", program}})
}

// Want runs a shell line that must succeed and print want.
func (g *Guest) Want(line, want string) {
	g.tb.Helper()
	if got := g.Sh(line); got != want {
		g.tb.Errorf("%s printed %q, want %q", line, got, want)
	}
}

func (g *Guest) succeed(cmd guest.Command) string {
	g.tb.Helper()
	out, code := g.Run(cmd)
	if code != 0 {
		g.tb.Fatalf("%s%q: exit code %d\n%s", cmd.Line, cmd.Argv, code, out)
	}
	return out
}

func (g *Guest) check(err error) {
	g.tb.Helper()
	Check(g.tb, err)
}

type transcript struct{ strings.Builder }

func (t *transcript) WriteAt(b []byte, _ int64) (int, error) { return t.Write(b) }

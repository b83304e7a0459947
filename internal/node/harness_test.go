package node_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/gvisortest"
	"github.com/numinous-sandbox/numinous/internal/plane/planetest"
)

func TestMain(m *testing.M) { planetest.Main(m) }

var shape = plane.Shape{VCPU: 1, Memory: 256 << 20, Disk: 256 << 20, Processes: 64}

// host is a node on a real plane, with a record of what it did and reported.
type host struct {
	*node.Node
	t      testing.TB
	config node.Config
	image  *history.Manifest

	badClaims  atomic.Int32 // so many more fail
	slowClaims atomic.Bool

	mu       sync.Mutex
	machines []*machine
	ended    map[string][]node.Result
	died     map[string]*api.Error
	ooms     []string
	reports
}

// machine is a real machine that can be made to misbehave.
type machine struct {
	plane.Machine
	h        *host
	diskOnly string        // the reason for its checkpoints to lack memory
	stall    chan struct{} // unless nil, Pause and Destroy wait for it

	failing atomic.Bool                   // its captures fail
	storing atomic.Pointer[chan struct{}] // unless nil, its captures wait for it to become durable
	claim   atomic.Value
}

func (m *machine) Pause(ctx context.Context) error {
	if m.stall != nil {
		<-m.stall
	}
	return m.Machine.Pause(ctx)
}

func (m *machine) Destroy(ctx context.Context) (plane.Residue, error) {
	if m.stall != nil {
		<-m.stall
	}
	return m.Machine.Destroy(ctx)
}

func (m *machine) Checkpoint(ctx context.Context, opts plane.CheckpointOptions) (*history.Manifest, error) {
	if m.diskOnly != "" {
		opts.DiskOnly = m.diskOnly
	}
	return m.Machine.Checkpoint(ctx, opts)
}

func (m *machine) Capture(ctx context.Context, opts plane.CheckpointOptions) (plane.Pending, error) {
	if m.failing.Load() {
		return nil, errors.New("a capture that was made to fail")
	}
	pending, err := m.Machine.Capture(ctx, opts)
	storing := m.storing.Load()
	return func() (*history.Manifest, error) {
		if storing != nil {
			<-*storing
		}
		return pending()
	}, err
}

func (m *machine) Claim(name string) error {
	if m.h.badClaims.Add(-1) >= 0 {
		return errors.New("the disk is full")
	}
	if m.h.slowClaims.Load() {
		time.Sleep(300 * time.Millisecond)
	}
	m.claim.Store(name)
	return m.Machine.Claim(name)
}

// recorder is the host's plane.
type recorder struct {
	plane.Plane
	h *host
}

func (r recorder) Start(ctx context.Context, spec plane.Spec) (plane.Machine, error) {
	started, err := r.Plane.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	m := &machine{Machine: started, h: r.h}
	r.h.locked(func() { r.h.machines = append(r.h.machines, m) })
	return m, nil
}

// newHost makes a host whose sandboxes can reach only what is listed.
func newHost(t testing.TB, c node.Config, listed ...string) *host {
	store, image := planetest.Image(t)
	backend := gvisortest.Open(t, gvisor.Config{Parked: 1})
	reachable, err := guard.New(listed)
	if err != nil {
		t.Fatal(err)
	}
	h := &host{t: t, image: image, ended: map[string][]node.Result{}, died: map[string]*api.Error{}}
	c.Plane, c.History, c.Observer, c.Dir = recorder{backend, h}, store, h, t.TempDir()
	c.Gateway = gateway.New(gateway.Config{Guard: reachable})
	h.listen(&c)
	h.config = c
	h.open()
	t.Cleanup(func() {
		h.check(h.Close())
		if n := h.alive(); n > 0 {
			t.Errorf("%d machines outlived the node", n)
		}
		for exec, results := range h.ended {
			if len(results) != 1 {
				t.Errorf("command %s ended %d times", exec, len(results))
			}
		}
	})
	return h
}

func (h *host) open() {
	var err error
	h.Node, err = node.New(h.config)
	h.check(err)
}

func (h *host) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *host) Died(sandbox string, why *api.Error) { h.locked(func() { h.died[sandbox] = why }) }

func (h *host) OOMKilled(_, process string) { h.locked(func() { h.ooms = append(h.ooms, process) }) }

func (h *host) ExecEnded(_, exec string, r node.Result) {
	h.locked(func() { h.ended[exec] = append(h.ended[exec], r) })
}

// alive counts the machines that have not stopped.
func (h *host) alive() (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.machines {
		select {
		case <-m.Done():
		default:
			n++
		}
	}
	return n
}

func (h *host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) wantCause(err error, want api.Cause) {
	h.t.Helper()
	if e, ok := errors.AsType[*api.Error](err); !ok || e == nil || e.Cause != want {
		h.t.Errorf("got %v, want %s", err, want)
	}
}

// eventually waits for a condition.
func (h *host) eventually(what string, condition func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func specOf(from *history.Manifest) node.Spec {
	return node.Spec{Shape: shape, Egress: gateway.Deny, From: from}
}

func (h *host) start(id string, from *history.Manifest) node.Origin {
	h.t.Helper()
	origin, err := h.Start(h.t.Context(), id, specOf(from))
	h.check(err)
	return origin
}

func (h *host) checkpoint(id string) *history.Manifest {
	h.t.Helper()
	m, err := h.Checkpoint(h.t.Context(), id)
	h.check(err)
	return m
}

func (h *host) suspend(id string) (at *history.Manifest) {
	h.t.Helper()
	h.check(h.Suspend(h.t.Context(), id, func(m *history.Manifest) error { at = m; return nil }))
	return at
}

func (h *host) resume(id string) {
	h.t.Helper()
	_, err := h.Resume(h.t.Context(), id)
	h.check(err)
}

func (h *host) destroy(id string, keepDisk bool) node.Teardown {
	h.t.Helper()
	teardown, err := h.Destroy(h.t.Context(), id, keepDisk)
	if h.check(err); !teardown.Residue.Empty() {
		h.t.Errorf("%s left %+v", id, teardown.Residue)
	}
	return teardown
}

func (h *host) exec(id string, cmd guest.Command) *node.Exec {
	h.t.Helper()
	e, err := h.Exec(id, rand.Text(), cmd)
	h.check(err)
	return e
}

// begin starts a command, and returns once it has printed something.
func (h *host) begin(id string, cmd guest.Command) *node.Exec {
	h.t.Helper()
	e := h.exec(id, cmd)
	h.eventually("the command prints", func() bool { return h.OutputSize(id, e.ID)[guest.Stdout] > 0 })
	return e
}

func (h *host) wait(e *node.Exec) node.Result {
	h.t.Helper()
	r, err := e.Wait(h.t.Context())
	h.check(err)
	return r
}

// output follows a stream to its end.
func (h *host) output(id, exec string, stream guest.Stream) string {
	h.t.Helper()
	r, err := h.Output(h.t.Context(), id, exec, stream, 0, true)
	h.check(err)
	defer r.Close()
	b, err := io.ReadAll(r)
	h.check(err)
	return string(b)
}

// sh runs a line that must succeed and print want, give or take a last newline.
func (h *host) sh(id, line, want string) {
	h.t.Helper()
	e := h.exec(id, guest.Command{Line: line, Timeout: time.Minute})
	r, got := h.wait(e), h.output(id, e.ID, guest.Stdout)
	if r.ExitCode != 0 || strings.TrimSuffix(got, "\n") != want {
		h.t.Fatalf("%s: %s: %+v, printed %q and %q; want %q", id, line, r, got, h.output(id, e.ID, guest.Stderr), want)
	}
}

// until is a line that waits for a file.
func until(file string) string { return "until [ -e " + file + " ]; do sleep 0.01; done; " }

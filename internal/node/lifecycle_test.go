package node_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
)

var noPool = node.Config{PoolSize: -1}

func TestRewind(t *testing.T) {
	h := newHost(t, noPool)
	if origin := h.start("a", h.image); origin != node.Booted {
		t.Errorf("an image was %s", origin)
	}
	h.sh("a", "echo before >/f; sleep 1000 & echo $! >/pid", "")
	// In flight at the checkpoint, and with more to say than the agent would keep.
	inFlight := h.begin("a", guest.Command{Line: "echo started; " + until("/go") + "head -c 9M /dev/zero && touch /done"})
	at := h.checkpoint("a")
	h.sh("a", "echo after >/f; kill $(cat /pid)", "")

	damaged := *at
	damaged.Packs = append(damaged.Packs[:0:0], at.Packs...)
	damaged.Packs[0].Sum++
	_, err := h.Rewind(t.Context(), "a", &damaged)
	h.wantCause(err, api.ProviderInfra)
	h.sh("a", "cat /f", "after")

	for range 3 {
		if origin, err := h.Rewind(t.Context(), "a", at); err != nil || origin != node.Restored {
			t.Fatalf("rewind: %s, %v", origin, err)
		}
		h.sh("a", "kill $(cat /pid) && cat /f; touch /go; "+until("/done"), "before")
	}
	h.wantCause(h.wait(inFlight).Err, api.WrongState)

	h.destroy("a", false)
	if n, c := h.alive(), h.Capacity(); n > 0 || c.UsedVCPU > 0 {
		t.Errorf("%d machines and %d vCPUs are left", n, c.UsedVCPU)
	}
}

func TestRewindDoesNotWaitForTheOldMachine(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	at, stall := h.checkpoint("a"), make(chan struct{})
	defer close(stall)
	h.machines[0].stall = stall
	_, err := h.Rewind(t.Context(), "a", at)
	h.check(err)
	h.sh("a", "echo new", "new")
}

func TestForkStillTimesOut(t *testing.T) {
	h := newHost(t, noPool)
	h.start("parent", h.image)
	e := h.begin("parent", guest.Command{Line: "echo $$ | tee /pid; sleep 1000", Timeout: 2 * time.Second})
	h.start("child", h.checkpoint("parent"))
	h.sh("child", "while [ -e /proc/$(cat /pid) ]; do sleep 0.05; done", "")
	h.wantCause(h.wait(e).Err, api.UserTimeout)
}

func TestSuspend(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	var want strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&want, i)
	}
	e := h.begin("a", guest.Command{Line: "i=0; while [ $i -lt 20000 ]; do echo $i; i=$((i+1)); done; " + until("/go") + "exit 5"})
	for range 3 {
		h.suspend("a")
		if n, c := h.alive(), h.Capacity(); n > 0 || c.UsedMemory > 0 {
			t.Errorf("suspended, it holds %d machines and %d bytes", n, c.UsedMemory)
		}
		_, err := h.Exec("a", "refused", guest.Command{})
		h.wantCause(err, api.WrongState)
		h.resume("a")
	}

	at := h.suspend("a")
	h.check(h.Close())
	if _, err := e.Wait(t.Context()); err == nil || len(h.ended) > 0 {
		t.Errorf("closing the node ended a suspended command: %v, %v", err, h.ended)
	}
	h.open()
	h.check(h.Adopt("a", specOf(at), []node.RunningExec{e.RunningExec}))
	h.resume("a")
	h.sh("a", "touch /go", "")
	if got := h.output("a", e.ID, guest.Stdout); got != want.String() {
		t.Errorf("got %d bytes of output, want %d", len(got), want.Len())
	}
	h.locked(func() {
		if r := h.ended[e.ID]; len(r) != 1 || r[0].ExitCode != 5 {
			t.Errorf("the command ended with %+v", r)
		}
	})
}

func TestSuspendedTimeIsNotCounted(t *testing.T) {
	t.Parallel()
	h := newHost(t, noPool)
	h.start("a", h.image)
	const timeout = 8 * time.Second
	e := h.begin("a", guest.Command{Line: "echo started; " + until("/go") + "sleep 0.3", Timeout: timeout})
	h.suspend("a")
	time.Sleep(timeout)
	h.resume("a")
	h.sh("a", "touch /go", "")
	if r := h.wait(e); r.ExitCode != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestFailedSuspendChangesNothing(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	before, err := h.config.History.List()
	h.check(err)

	errFull := errors.New("the database is full")
	if err := h.Suspend(t.Context(), "a", func(*history.Manifest) error { return errFull }); !errors.Is(err, errFull) {
		t.Errorf("a failed commit: got %v", err)
	}
	h.machines[0].diskOnly = "a reason"
	h.wantCause(h.Suspend(t.Context(), "a", nil), api.WrongState)

	h.sh("a", "echo running", "running")
	if after, err := h.config.History.List(); err != nil || len(after) != len(before) {
		t.Errorf("checkpoints went from %v to %v, %v", before, after, err)
	}
}

func TestExportAfterDestroy(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	e := h.begin("a", guest.Command{Line: "echo last words >/f; echo started; sleep 1000"})
	last := h.destroy("a", true).Last
	h.wantCause(h.wait(e).Err, api.WrongState)
	if got := h.output("a", e.ID, guest.Stdout); got != "started\n" {
		t.Errorf("output: %q", got)
	}
	if again := h.destroy("a", true); again.Last != nil {
		t.Error("a second destroy made a checkpoint")
	}

	var b bytes.Buffer
	size, digest, err := h.Export(t.Context(), last, "/f", &b)
	if h.check(err); size != int64(b.Len()) || digest != fmt.Sprintf("%x", sha256.Sum256(b.Bytes())) {
		t.Errorf("%d bytes were described as %d, %s", b.Len(), size, digest)
	}
	archive := tar.NewReader(&b)
	_, err = archive.Next()
	h.check(err)
	if got, err := io.ReadAll(archive); string(got) != "last words\n" {
		t.Errorf("exported %q, %v", got, err)
	}
	for path, want := range map[string]api.Cause{"/none": api.FileNotFound, "/f/g": api.NotDirectory} {
		_, _, err := h.Export(t.Context(), last, path, io.Discard)
		h.wantCause(err, want)
	}

	h.check(h.SweepOutput(func(string) (bool, error) { return false, nil }))
	if got := h.output("a", e.ID, guest.Stdout); got != "" {
		t.Errorf("output after a sweep: %q", got)
	}
}

func TestDeathIsReported(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	e := h.begin("a", guest.Command{Line: "echo started; sleep 1000"})
	_, err := h.machines[0].Destroy(t.Context())
	h.check(err)

	var why *api.Error
	h.eventually("the death is reported", func() bool {
		h.locked(func() { why = h.died["a"] })
		return why != nil
	})
	h.wantCause(why, api.ProviderInfra)
	_, err = h.Revive(t.Context(), "a", h.image)
	h.check(err)
	h.wantCause(h.wait(e).Err, api.ProviderInfra)
	h.destroy("a", false)
	if c := h.Capacity(); c.UsedVCPU > 0 {
		t.Errorf("%d vCPUs are still taken", c.UsedVCPU)
	}
}

func TestAdmission(t *testing.T) {
	h := newHost(t, node.Config{PoolSize: -1, OvercommitCPU: 1.5 / float64(runtime.NumCPU())})
	h.start("a", h.image)
	_, err := h.Start(t.Context(), "b", specOf(h.image))
	h.wantCause(err, api.ProviderCapacity)
	h.sh("a", "echo unharmed", "unharmed")

	h.suspend("a")
	h.start("b", h.image)
	_, err = h.Resume(t.Context(), "a")
	h.wantCause(err, api.ProviderCapacity)
	h.destroy("b", false)
	h.resume("a")

	huge := *h.image
	huge.Resident = 1 << 60
	_, err = h.Rewind(t.Context(), "a", &huge)
	h.wantCause(err, api.ProviderCapacity)
}

// Whatever the order, each call ends, with success or a typed refusal, and nothing leaks.
func TestRacingOperations(t *testing.T) {
	// A Revive ends the commands that are in flight, since its checkpoint has none.
	var (
		h        *host
		revival  *history.Manifest
		starting sync.Mutex
		begun    []string
		lost     = map[string]bool{}
	)
	h = newHost(t, node.Config{PoolSize: 2, OnRewound: func(_ string, to *history.Manifest) {
		starting.Lock()
		defer starting.Unlock()
		for _, exec := range begun {
			h.locked(func() { lost[exec] = lost[exec] || to == revival && h.ended[exec] == nil })
		}
	}})
	h.start("a", h.image)
	at, ctx := h.checkpoint("a"), t.Context()
	revival = h.checkpoint("a")
	spec := specOf(at)
	spec.Policy = node.Continuous
	h.destroy("a", false)
	h.startWith("a", at, spec.Policy)
	operations := []func() error{
		func() error { _, err := h.Start(ctx, "a", spec); return err },
		func() error { _, err := h.Revive(ctx, "a", revival); return err },
		func() error { // a command that has just ended takes it for its own
			return h.Snapshot(ctx, "a", func(m *history.Manifest) error { return h.config.OnCheckpoint("a", node.Checkpoint{Manifest: m}) })
		},
		func() error { _, err := h.Rewind(ctx, "a", at); return err },
		func() error { _, err := h.Resume(ctx, "a"); return err },
		func() error { _, err := h.Checkpoint(ctx, "a"); return err },
		func() error { _, err := h.Destroy(ctx, "a", true); return err },
		func() error { return h.Suspend(ctx, "a", func(*history.Manifest) error { return nil }) },
	}
	var wg sync.WaitGroup
	for worker := range uint64(4) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(worker, 0))
			for i := range 25 {
				exec := fmt.Sprint(worker, "-", i)
				starting.Lock()
				_, execErr := h.Exec("a", exec, guest.Command{Line: "echo hi; sleep 0.01"})
				begun = append(begun, exec)
				starting.Unlock()
				for _, err := range []error{execErr, operations[random.IntN(len(operations))]()} {
					if err != nil {
						h.wantCause(err, api.WrongState)
					}
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			}
		})
	}
	wg.Wait()
	h.destroy("a", false)
	if c := h.Capacity(); c.UsedVCPU+int(c.UsedMemory) != 0 {
		t.Errorf("still taken: %+v", c)
	}
	h.locked(func() {
		for exec, r := range h.ended {
			if lost[exec] && r[0].Err != nil && r[0].Err.Cause == api.ProviderInfra && strings.Contains(r[0].Err.Message, "does not hold the command") {
				continue
			}
			if r[0].Err != nil && r[0].Err.Cause != api.WrongState || r[0].Err == nil && r[0].Size[guest.Stdout] != 3 {
				t.Errorf("command %s: %+v", exec, r[0])
			}
		}
	})
}

// A suspend may catch a command at any point of its start or its end. It still runs, and only once.
func TestCommandsRacingSuspends(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	var execs []*node.Exec
	for round := range 12 {
		var suspending sync.WaitGroup
		suspending.Go(func() {
			if err := h.Suspend(t.Context(), "a", func(*history.Manifest) error { return nil }); err != nil {
				t.Error(err)
			}
		})
		for i := range 6 {
			e, err := h.Exec("a", fmt.Sprint(round, "-", i), guest.Command{Line: "echo hi; echo >>/runs"})
			if err != nil {
				h.wantCause(err, api.WrongState)
				break
			}
			execs = append(execs, e)
			time.Sleep(time.Duration(round*i) * 100 * time.Microsecond) // to vary the point
		}
		suspending.Wait()
		h.resume("a")
	}
	for _, e := range execs {
		if r := h.wait(e); r.Err != nil || h.output("a", e.ID, guest.Stdout) != "hi\n" {
			t.Errorf("command %s: %+v", e.ID, r)
		}
	}
	h.sh("a", "touch /runs; wc -l </runs", fmt.Sprint(len(execs)))
}

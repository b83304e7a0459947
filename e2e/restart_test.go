package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGracefulRestart(t *testing.T) {
	t.Parallel()
	s := ownServer(t)
	must(s.Client.PackTemplate(t.Context(), base, harness.Image, ""))(t)
	req := api.CreateSandbox{TemplateID: base, Env: map[string]string{"KEPT": "yes"}}
	running, suspended := create(t, s, req), create(t, s, req)
	pid := running.sh("sleep 1000 & echo $!")
	e := running.start("echo before; until [ -e /go ]; do sleep 0.05; done; echo after")
	suspended.suspend()
	doomed := create(t, s, api.CreateSandbox{TemplateID: base, TTLSeconds: 2, Wait: new(false)})
	must(s.Client.Wait(t.Context(), doomed.ID, ""))(t)

	machines := descendants(t, s)
	succeed(t, s.Stop())
	equal(t, "machines gone", gone(t, machines), true)
	time.Sleep(time.Until(doomed.ExpiresAt))
	succeed(t, s.Restart())

	equal(t, "states", []any{running.now().State, suspended.now().State, doomed.now().Cause}, []any{api.Running, api.Suspended, api.PolicyKilledTTL})
	running.expect("kill -0 "+pid+" && echo $KEPT", "yes")
	running.put("/go", "")
	e = running.finish(e)
	equal(t, "the command", []any{e.ExitCode, e.Stdout}, []any{0, "before\nafter\n"})
	suspended.resume()
	create(t, s, req).sh("true")
}

func TestKillNine(t *testing.T) {
	t.Parallel()
	s := ownServer(t)
	req := api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyManual} // so that only a salvage keeps it
	running, suspended := create(t, s, req), create(t, s, req)
	pid := running.sh("echo saved >/state; sleep 1000 & echo $!")
	snap := running.snapshot()
	running.put("/state", "unsaved")
	e := running.start("echo begun; until [ -e /go ]; do sleep 0.05; done; echo ended")
	eventually(t, "the command has begun", func() bool { return must(s.Client.Exec(t.Context(), e.ID))(t).Stdout != "" })
	suspended.put("/state", "suspended")
	suspended.suspend()

	machines := descendants(t, s)
	succeed(t, s.Kill())
	// What a crash in the middle of an operation leaves.
	strays := []string{"checkpoints/snap_torn", "exports/exp_torn", "packs/00000000000000ff"}
	for _, name := range strays {
		succeed(t, os.WriteFile(filepath.Join(s.DataDir, name), []byte("torn"), 0o600))
	}
	succeed(t, s.Restart())

	equal(t, "machines gone", gone(t, machines), true)
	for _, name := range strays {
		equal(t, name+" is left", slices.Contains(stored(t, s, filepath.Dir(name)), filepath.Base(name)), false)
	}
	equal(t, "states", []api.State{running.now().State, suspended.now().State}, []api.State{api.Running, api.Suspended})
	equal(t, "events", running.eventKinds(), []string{"created", "started", "snapshot", "suspended", "resumed"})
	running.expect("kill -0 "+pid+" && cat /state", "unsaved")

	// And again, from a machine that was itself salvaged.
	running.put("/state", "later")
	succeed(t, s.Kill())
	succeed(t, s.Restart())
	running.put("/go", "")
	e = running.finish(e)
	equal(t, "its command", []any{e.Status, e.ExitCode, e.Stdout}, []any{api.ExecDone, 0, "begun\nended\n"})
	running.expect("kill -0 "+pid+" && cat /state", "later")
	running.forkSnapshot(snap).expect("kill -0 "+pid+" && cat /state", "saved")
	suspended.resume()
	suspended.expect("cat /state", "suspended")
}

func TestKillNineAmidOperations(t *testing.T) {
	t.Parallel()
	s := ownServer(t)
	c := s.Client
	for round := range 4 {
		b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: "off"})
		b.put("/mark", b.ID)
		acknowledged := make(chan string, 1000)
		var load sync.WaitGroup
		for _, operate := range []func() error{
			func() error {
				snap, err := c.Snapshot(t.Context(), b.ID, "")
				if err == nil {
					acknowledged <- snap.ID
				}
				return err
			},
			func() error {
				forked, err := c.Fork(t.Context(), b.ID, api.Fork{})
				if err == nil {
					_, err = c.Destroy(t.Context(), forked.Children[0].ID)
				}
				return err
			},
		} {
			load.Go(func() {
				for range cap(acknowledged) {
					if operate() != nil {
						return
					}
				}
			})
		}
		eventually(t, "snapshots are being taken", func() bool { return len(acknowledged) > 2*round })
		succeed(t, s.Kill())
		load.Wait()
		close(acknowledged)
		succeed(t, s.Restart())

		for id := range acknowledged {
			child := b.forkSnapshot(id)
			child.expect("cat /mark", b.ID)
			child.destroy()
		}
		b.expect("cat /mark", b.ID)
	}
	var named []string
	for _, sb := range must(c.Sandboxes(t.Context(), api.SandboxQuery{}))(t).Items {
		must(c.Destroy(t.Context(), sb.ID))(t)
		for _, snap := range must(c.Snapshots(t.Context(), sb.ID, api.LimitQuery{}))(t) {
			named = append(named, snap.ID)
		}
	}
	slices.Sort(named)
	eventually(t, "only snapshots are stored", func() bool { return slices.Equal(stored(t, s, "checkpoints"), named) })
}

func TestDamagedCheckpointIsRefused(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-size", "0")
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: "off"})
	before := stored(t, s, "packs")
	snap := b.snapshot()
	b.destroy()
	succeed(t, s.Stop())
	for _, name := range stored(t, s, "packs") {
		if path := filepath.Join(s.DataDir, "packs", name); !slices.Contains(before, name) {
			pages := must(os.ReadFile(path))(t)
			if len(pages) > 0 {
				pages[len(pages)/2] ^= 1
			}
			succeed(t, os.WriteFile(path, pages, 0o600))
		}
	}
	succeed(t, s.Restart())

	equal(t, "verified", must(b.c.VerifySnapshots(t.Context(), b.ID, api.LimitQuery{}))(t)[0].DurableVerified, new(false))
	res := call(t, s, s.Key, "POST /v1/snapshots/"+snap+"/fork", "")
	if res.cause(t) != api.ProviderInfra || !strings.Contains(string(res.body), "damaged") {
		t.Errorf("got %d %s, want a refusal that names the damage", res.status, res.body)
	}
	equal(t, "sandboxes", must(s.Client.Sandboxes(t.Context(), api.SandboxQuery{}))(t).Total, 1)
	create(t, s, api.CreateSandbox{Image: harness.Image}).expect("echo whole", "whole")
}

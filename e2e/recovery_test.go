package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// bareServer has no processes below it but its sandboxes' machines.
func bareServer(t *testing.T) *harness.Server {
	t.Helper()
	return ownServer(t, "--pool-size", "0", "--parked", "0")
}

func TestDeadKernelResumesFromItsLastCheckpoint(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image})
	pid := b.sh("sleep 1000 & echo $!")
	e := b.start("echo before; : >/begun; until [ -e /go ]; do sleep 0.05; done; echo after")
	b.await("test -e /begun")
	b.sh("echo kept >/state")
	b.listed()

	kill(descendants(t, s))
	event := b.event("recovered", 1)
	equal(t, "the event", []any{event["cause"], event["memory"], event["lost_execs"]}, []any{"provider_infra", true, 0.0})
	b.expect("kill -0 "+pid+" && cat /state", "kept")
	b.put("/go", "")
	e = b.finish(e)
	equal(t, "the command in flight", []any{e.ExitCode, e.Stdout}, []any{0, "before\nafter\n"})
}

func TestRecoverySaysWhatWasLost(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyManual})
	b.put("/state", "first")
	first := b.snapshot()
	b.put("/state", "second")
	b.snapshot()
	b.rewind(first)
	b.sh("echo lost >/state")
	e := b.start("sleep 1000")

	kill(descendants(t, s))
	event := b.event("recovered", 1)
	equal(t, "the event", []any{event["checkpoint"], event["lost_execs"]}, []any{first, 2.0})
	if seconds, _ := event["lost_seconds"].(float64); seconds <= 0 {
		t.Errorf("lost_seconds is %v", event["lost_seconds"])
	}
	b.expect("cat /state", "first")
	e = b.finish(e)
	equal(t, "the later command", []any{e.Status, e.Cause}, []any{api.ExecError, api.ProviderInfra})
}

func TestCrashLoopFails(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image})
	b.sh("echo kept >/state")
	e := b.start("sleep 1000")
	b.snapshot()
	for deaths := 1; deaths < 5; deaths++ {
		kill(descendants(t, s))
		b.event("recovered", deaths)
	}
	kill(descendants(t, s))
	ended := must(b.c.Wait(t.Context(), b.ID, api.Failed))(t)
	equal(t, "the end", []any{ended.State, ended.Cause, strings.Contains(ended.Message, "5 times")}, []any{api.Failed, api.ProviderInfra, true})
	equal(t, "its command", b.finish(e).Cause, api.ProviderInfra)
	equal(t, "its export", b.export("/state")["state"].Content, "kept\n")
}

func TestReboot(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	must(s.Client.PackTemplate(t.Context(), base, harness.Image, "echo packed >/state"))(t)
	with := func(policy string) box {
		return create(t, s, api.CreateSandbox{TemplateID: base, SnapshotPolicy: policy})
	}

	busy := with(api.PolicyAuto)
	e := busy.start("echo before; : >/begun; until [ -e /go ]; do sleep 0.05; done; echo after")
	busy.await("test -e /begun")
	busy.listed()

	resumed := with(api.PolicyOff)
	resumed.put("/state", "suspended")
	resumed.suspend()
	resumed.resume()

	damaged := with(api.PolicyManual)
	damaged.put("/state", "older")
	older := damaged.snapshot()
	damaged.put("/state", "newer")
	newer := damaged.snapshot()

	fresh, image := with(api.PolicyOff), create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyOff})
	ran, written := with(api.PolicyOff), with(api.PolicyOff)
	ran.sh("echo lost >/state")
	written.put("/state", "lost")

	reboot(t, s, func() { succeed(t, os.Truncate(filepath.Join(s.DataDir, "checkpoints", newer), 100)) })

	busy.event("recovered", 1)
	busy.put("/go", "")
	equal(t, "the command in flight", busy.finish(e).Stdout, "before\nafter\n")
	resumed.expect("cat /state", "suspended")
	equal(t, "the checkpoint fallen back on", damaged.event("recovered", 1)["checkpoint"], any(older))
	damaged.expect("cat /state", "older")
	fresh.expect("cat /state", "packed")
	image.expect("echo whole", "whole")
	for _, b := range []box{ran, written} {
		equal(t, "one with work and no checkpoint", []any{b.now().State, b.now().Cause}, []any{api.Failed, api.ProviderInfra})
	}
}

func TestUnsavableMemoryCostsOnlyProcesses(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyOff})
	for i, stop := range []func() error{s.Stop, s.Kill} {
		b.sh("unshare -rn sh -c ': >/dev/shm/nested; sleep 1000' &")
		b.await("test -e /dev/shm/nested")
		b.put("/state", strings.Repeat("x", i+1))
		succeed(t, stop())
		succeed(t, s.Restart())
		event := b.event("recovered", i+1)
		equal(t, "the event", []any{event["memory"], event["start"]}, []any{false, "booted"})
		b.expect("cat /state", strings.Repeat("x", i+1))
	}
}

func TestCommandThatKillsItsKernelIsBlamed(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyPerExec})
	b.sh("echo kept >/state")
	b.listed()
	limitMachines(t, s, 128<<20) // or the kernel would end the process, and live
	e := b.exec(api.RunCommand{Command: "dd if=/dev/urandom of=/dev/null bs=1G count=1 iflag=fullblock"})
	equal(t, "the command", []any{e.Status, e.Cause}, []any{api.ExecError, api.UserOOM})
	b.expect("cat /state", "kept")
	equal(t, "the event", b.event("recovered", 1)["cause"], "user_oom")
}

func TestRestartFallsBackFromADamagedSuspend(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyManual})
	b.put("/state", "older")
	older := b.snapshot()
	before := stored(t, s, "packs")
	b.rewind(older) // the new machine has packs of its own
	b.put("/state", "newer")
	succeed(t, s.Stop())
	for _, name := range stored(t, s, "packs") {
		if !slices.Contains(before, name) {
			succeed(t, os.Truncate(filepath.Join(s.DataDir, "packs", name), 100))
		}
	}
	succeed(t, s.Restart())
	equal(t, "the checkpoint fallen back on", b.event("recovered", 1)["checkpoint"], any(older))
	b.expect("cat /state", "older")
}

func TestRequestsWaitForARecovery(t *testing.T) {
	t.Parallel()
	s := bareServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image})
	b.sh("echo kept >/state")
	b.listed()
	for deaths := 1; deaths < 5; deaths++ {
		kill(descendants(t, s))
		time.Sleep(time.Duration(deaths*deaths) * time.Millisecond)
		// One that reached the dying machine is lost with it.
		if e := b.exec(api.RunCommand{Command: "cat /state"}); e.Stdout != "kept\n" && e.Cause != api.ProviderInfra {
			t.Errorf("a command during a recovery: %+v", e)
		}
		b.event("recovered", deaths)
	}
}

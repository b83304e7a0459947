package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

func TestEachCommandHasItsOwnCheckpoint(t *testing.T) {
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.PerExec)
	for i := range 5 {
		h.sh("a", fmt.Sprintf("echo %d >/f", i), "")
	}
	files, err := h.Files("a")
	h.check(err)
	_, err = files.WriteFile(t.Context(), guest.File{Path: "/f"}, guest.WriteOptions{}, strings.NewReader("uploaded"))
	h.check(err)
	h.wait(h.exec("a", guest.Command{Argv: []string{"python3", "-c", "a = b'x' * (30 << 20); exit(3)"}}))

	r := h.flushed("a")
	if len(r.steps) != 6 || len(r.checkpoints) != 8 || r.checkpoints[0].Kind != node.KindBoot {
		t.Fatalf("%d steps, and checkpoints %q", len(r.steps), r.log)
	}
	for i, s := range r.steps[:5] {
		if got := h.file(s.After, "/f"); got != fmt.Sprint(i) || s.Before != r.checkpoints[i].Manifest.ID || h.find(s.After).Command != s.Command {
			t.Errorf("step %+v left %q", s, got)
		}
	}
	s := r.steps[5]
	if s.ExitCode != 3 || s.PeakMemory < 30<<20 || s.ProcessCount != 1 || s.Processes[0].Argv[0] != "python3" || h.file(s.Before, "/f") != "uploaded" {
		t.Errorf("got %+v", s)
	}

	h.startWith("b", r.checkpoints[1].Manifest, node.PerExec)
	h.sh("b", "cat /f", "0")
	if r = h.flushed("b"); len(r.checkpoints) != 9 || r.steps[6].Before != r.checkpoints[1].Manifest.ID {
		t.Errorf("a fork made %q, and %+v", r.log[8:], r.steps[6])
	}
}

func TestOnlyCommandsWithoutATraceShareCheckpoints(t *testing.T) {
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.PerExec)
	h.eventually("a burst shares", func() bool {
		h.sh("a", "true", "")
		return slices.ContainsFunc(h.seen().steps, func(s node.Step) bool { return s.After == s.Before })
	})
	lines := []string{"echo >/f", "echo >/dev/shm/f", "sleep 1000 & echo $! >&2", "rm /dev/shm/f"}
	for _, line := range lines {
		h.sh("a", line, "")
		h.sh("a", "true", "")
	}
	for _, s := range h.flushed("a").steps {
		if s.After == "" || slices.Contains(lines, s.Command) && h.find(s.After).Command != s.Command {
			t.Errorf("%q has checkpoint %q", s.Command, s.After)
		}
	}
}

func TestCommandsInALargeFork(t *testing.T) {
	h := newHost(t, noPool)
	h.start("parent", h.image)
	h.begin("parent", guest.Command{Argv: []string{"python3", "-c", "import time; a = b'x' * (100 << 20); print(flush=True); time.sleep(1000)"}})
	large := h.checkpoint("parent")

	h.startWith("a", large, node.PerExec)
	h.sh("a", "true", "")
	h.eventually("a lone command has its checkpoint", func() bool { return len(h.seen().steps) == 1 })
	h.startWith("b", large, node.PerExec)
	h.sh("b", "true", "")
	h.sh("b", "echo new >/f", "")
	steps := h.flushed("b").steps
	if h.find(steps[0].After).Command != "true" || h.file(steps[1].After, "/f") != "" || h.file(steps[2].After, "/f") != "new" {
		t.Errorf("got %+v", steps)
	}
}

func TestToolCalls(t *testing.T) {
	const calls = 4
	for name, agent := range map[string]string{
		"a shell for each": `
for i in range(4):
    subprocess.run(["bash", "-c", f"echo {i} >/f; ls / | wc -l"])`,
		"one shell for all": `
shell = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
for i in range(4):
    shell.stdin.write(f"sed -i s/.*/{i}/ /f; echo\n")
    shell.stdout.readline()`,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, noPool)
			h.startWith("a", h.image, node.PerTool)
			e := h.exec("a", guest.Command{Line: `echo none >/f; python3 -c "$A"; true`, Env: []string{"A=import subprocess" + agent}})
			if r := h.wait(e); r.ExitCode != 0 {
				t.Fatalf("%+v: %s", r, h.output("a", e.ID, guest.Stderr))
			}
			r := h.flushed("a")
			if len(r.steps) != calls+1 || r.steps[calls].Tool {
				t.Fatalf("got %+v", r.steps)
			}
			before := "none"
			for i, s := range r.steps[:calls] {
				c, after := h.find(s.Before), fmt.Sprint(i)
				if !s.Tool || s.Exec != e.ID || i == 0 && (c.Kind != node.KindPreExec || c.Command != "tool:"+s.Command) {
					t.Errorf("step %+v follows %s %q", s, c.Kind, c.Command)
				}
				if from, to := h.file(s.Before, "/f"), h.file(s.After, "/f"); from != before || to != after {
					t.Errorf("call %d went from %q to %q: %q", i, from, to, r.log)
				}
				before = after
			}

			// A fork from before the first call makes it, and the rest. They are its steps.
			h.startWith("b", h.find(r.steps[0].Before).Manifest, node.PerTool)
			h.eventually("the fork's agent is done", func() bool { return len(h.seen().steps) == 2*calls+1 })
			h.sh("b", "cat /f", "3")
		})
	}
}

func TestAToolCallsCheckpointPrecedesWhatFollows(t *testing.T) {
	for name, call := range map[string]string{
		"wait4":          `subprocess.run(argv)`,
		"waitid":         `os.waitid(os.P_PID, os.posix_spawnp("bash", argv, os.environ), os.WEXITED)`,
		"with a handler": `signal.signal(signal.SIGCHLD, lambda *_: None); subprocess.run(argv)`,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, noPool)
			h.startWith("a", h.image, node.PerTool)
			h.wait(h.exec("a", guest.Command{Argv: []string{"python3", "-c", `import os, signal, subprocess, time
time.sleep(0.1)
for i in range(3):
    argv = ["bash", "-c", f"echo call {i} >/f"]
    ` + call + `
    with open("/f", "w") as f: f.write("agent")
    time.sleep(0.1)`}}))
			steps := h.flushed("a").steps
			if len(steps) != 4 || steps[3].Ended.Sub(steps[0].Started) > 2*plane.MaxHold {
				t.Fatalf("got %+v", steps)
			}
			for i, s := range steps[:3] {
				if got := h.file(s.After, "/f"); got != fmt.Sprint("call ", i) {
					t.Errorf("call %d left %q", i, got)
				}
			}
		})
	}
}

func TestAnAgentGoesOnIfACheckpointFails(t *testing.T) {
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.PerTool)
	e := h.begin("a", guest.Command{Argv: []string{"python3", "-c", `import os, time; time.sleep(0.1); os.system("echo; sleep 0.3; :")`}})
	h.machines[0].failing.Store(true)
	began := time.Now()
	if h.wait(e); time.Since(began) >= plane.MaxHold {
		t.Errorf("it took %v", time.Since(began))
	}
}

func TestAToolCallOutlastsARestart(t *testing.T) {
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.PerTool)
	const call = "echo; until [ -e /go ]; do :; done; echo broken >/f; exit 3"
	e := h.begin("a", guest.Command{Argv: []string{"python3", "-c", `import os, sys; os.system(sys.argv[1]); os.system("echo next >/f")`, call}})
	spec := specOf(h.suspend("a"))
	spec.Policy = node.PerTool
	h.check(h.Close())
	h.open()
	h.check(h.Adopt("a", spec, []node.RunningExec{e.RunningExec}))
	h.resume("a")
	h.sh("a", "touch /go", "")
	h.eventually("the agent is done", func() bool {
		return slices.ContainsFunc(h.seen().steps, func(s node.Step) bool { return s.Exec == e.ID && !s.Tool })
	})
	calls := slices.DeleteFunc(h.flushed("a").steps, func(s node.Step) bool { return !s.Tool })
	if len(calls) != 2 || calls[0].Command != call || calls[0].ExitCode != 3 || calls[0].Exec != e.ID || h.file(calls[0].After, "/f") != "broken" {
		t.Errorf("got %+v", calls)
	}
}

func TestABuildIsOneStep(t *testing.T) {
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.Continuous)
	began := time.Now()
	h.sh("a", "seq 120 | xargs -n 1 sh -c 'echo $0 >/f'", "")
	r := h.flushed("a")
	if len(r.steps) != 1 || r.steps[0].ProcessCount != 123 || len(r.steps[0].Processes) != 100 {
		t.Errorf("%d steps, of which the first has %d processes", len(r.steps), r.steps[0].ProcessCount)
	}
	if took := time.Since(began); len(r.checkpoints) > 2+int(2*took.Seconds()) {
		t.Errorf("in %v: %q", took, r.log)
	}
}

func TestOnlyAMachineThatChangesIsCheckpointed(t *testing.T) {
	t.Parallel()
	h := newHost(t, node.Config{PoolSize: -1, SampleEvery: 100 * time.Millisecond})
	h.startWith("idle", h.image, node.Continuous)
	h.begin("idle", guest.Command{Line: "echo started; exec sleep 1000"})
	h.eventually("the command has a checkpoint", func() bool { return slices.Contains(h.seen().log, "process") })

	quiet := newHost(t, h.config)
	quiet.startWith("quiet", quiet.image, node.Continuous)
	quiet.exec("quiet", guest.Command{Argv: []string{"python3", "-c", "import time\nwhile True: open('/f', 'a').write('x'); time.sleep(0.2)"}})
	quiet.eventually("the timer has fired", func() bool { return slices.Contains(quiet.seen().log, "timer") })
	time.Sleep(time.Second)
	if log := h.seen().log; slices.Contains(log, "timer") {
		t.Errorf("an idle machine got %q", log)
	}
}

func TestLifecycleLosesNoCheckpoint(t *testing.T) {
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.PerExec)
	boot := h.flushed("a").checkpoints[0].Manifest

	// Commands go on while a checkpoint is being stored, and a rewind waits for it.
	slow := make(chan struct{})
	h.machines[0].storing.Store(&slow)
	h.sh("a", ": 1", "")
	h.sh("a", ": 2", "")
	time.AfterFunc(200*time.Millisecond, func() { close(slow) })
	_, err := h.Rewind(t.Context(), "a", boot)
	h.check(err)
	h.sh("a", ": 3", "")
	if old := h.machines[0].claim.Load(); old != "" {
		t.Errorf("the old machine is claimed for %q", old)
	}
	h.eventually("the new machine is claimed", func() bool { return h.machines[1].claim.Load() == "a" })
	h.check(h.config.History.Delete(h.suspend("a").ID))
	h.resume("a")
	h.sh("a", ": 4", "")
	h.check(h.Snapshot(t.Context(), "a", func(m *history.Manifest) error {
		return h.config.OnCheckpoint("a", node.Checkpoint{Manifest: m, Kind: "asked"})
	}))
	h.sh("a", ": 5", "")
	h.destroy("a", false)

	h.wantLog("a", "boot", "post_exec : 1", "post_exec : 2", "rewound", "post_exec : 3", "post_exec : 4", "asked", "post_exec : 5")
	for i, before := range []int{0, 1, 0, 3, 5} {
		if r := h.seen(); r.steps[i].After == "" || r.steps[i].Before != r.checkpoints[before].Manifest.ID {
			t.Errorf("got %+v", r.steps[i])
		}
	}
}

func TestFailedCheckpointsHarmNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t, noPool)
	h.startWith("a", h.image, node.PerTool)
	boot := h.flushed("a").checkpoints[0].Manifest

	var refused *history.Manifest
	errRefused := errors.New("the database is full")
	if err := h.Snapshot(t.Context(), "a", func(m *history.Manifest) error { refused = m; return errRefused }); !errors.Is(err, errRefused) {
		t.Errorf("got %v", err)
	}
	if _, err := h.config.History.Get(refused.ID); !errors.Is(err, history.ErrNotFound) {
		t.Errorf("a checkpoint that was not recorded: %v", err)
	}
	h.locked(func() { h.refusal = errRefused })
	h.sh("a", "echo 1 >/f", "")
	h.flushed("a")
	h.machines[0].failing.Store(true)
	h.sh("a", `python3 -c 'import os; os.system("echo 2 >/f")'`, "")
	steps := h.flushed("a").steps
	for _, s := range steps {
		if s.Before != boot.ID || s.After != "" || s.ExitCode != 0 || len(steps) != 3 {
			t.Errorf("got %+v", s)
		}
	}

	h.locked(func() { h.refusal = nil })
	h.machines[0].failing.Store(false)
	h.eventually("it is tried again", func() bool { return len(h.seen().checkpoints) > 1 })
	if got := h.file(h.seen().checkpoints[1].Manifest.ID, "/f"); got != "2" {
		t.Errorf("got %q", got)
	}
}

package steps

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// guest makes up process events.
type guest struct {
	*Tracker
	now time.Time
	pid int
}

func newGuest() *guest {
	return &guest{Tracker: New(&Mark{ID: "source"}), now: time.Unix(1e9, 0), pid: 100}
}

func (g *guest) wait(d time.Duration) time.Time {
	g.now = g.now.Add(d)
	return g.now
}

func (g *guest) event(parent int, argv ...string) plane.ProcessEvent {
	return plane.ProcessEvent{At: g.wait(time.Millisecond), PID: g.pid + 1, Parent: parent, Argv: argv}
}

func (g *guest) start(parent int, argv ...string) (pid int) {
	g.Started(g.event(parent, argv...))
	g.pid++
	return g.pid
}

func (g *guest) exit(pid, code int) {
	g.Exited(plane.ProcessEvent{At: g.wait(time.Millisecond), PID: pid, ExitCode: code, CPU: time.Second})
}

func (g *guest) run(parent int, argv ...string) { g.exit(g.start(parent, argv...), 0) }

func (g *guest) checkpoint(id string) {
	g.Checkpointed(&Mark{ID: id, Begun: g.wait(time.Millisecond), Ended: g.wait(time.Millisecond)})
}

func TestWhatIsAToolCall(t *testing.T) {
	for name, c := range map[string]struct {
		root []string
		play func(g *guest, root int)
		want []string
	}{
		"a short script has none": {[]string{"sh", "-c", "…"}, func(g *guest, root int) {
			g.run(root, "mkdir", "a")
			g.run(root, "cp", "b", "a")
		}, nil},
		"nor has one slow program": {[]string{"sh", "-c", "…"}, func(g *guest, root int) {
			g.run(root, "sleep", "1")
			g.wait(time.Second)
			g.run(root, "cat", "f")
		}, nil},
		"a loop": {[]string{"bash", "loop.sh"}, func(g *guest, root int) {
			for i := range 3 {
				g.run(root, "touch", fmt.Sprint("f ", i))
				g.run(root, "sleep", "1")
				g.wait(time.Second)
			}
		}, []string{"touch 'f 0'", "touch 'f 1'", "touch 'f 2'"}},
		"an agent behind wrappers": {[]string{"sh", "-c", "…"}, func(g *guest, root int) {
			agent := g.start(g.start(root, "uv", "run", "mini"), "python3.12", "/bin/mini")
			g.run(agent, "uname")
			call := g.start(agent, "/bin/bash", "-c", "-l", "./test")
			g.run(g.start(call, "./test"), "sh", "-c", "inner")
			g.exit(call, 0)
			g.wait(time.Second)
			g.run(agent, "git", "status")
			g.run(agent, "bash", "-o", "pipefail", "-ec", "ls")
		}, []string{"./test", "ls"}},
		"an agent inside a tool call": {[]string{"python", "harness.py"}, func(g *guest, root int) {
			call := g.start(root, "sh", "-c", "claude -p")
			agent := g.start(call, "claude", "-p")
			g.wait(time.Second)
			g.run(agent, "bash", "-c", "ls")
			g.exit(call, 0)
		}, []string{"ls", "claude -p"}},
		"an agent without a shell": {[]string{"node", "agent.js"}, func(g *guest, root int) {
			g.run(root, "ls")
			g.wait(time.Second)
			g.run(root, "pwd")
		}, []string{"ls", "pwd"}},
		"a shell that is fed": {[]string{"tmux"}, func(g *guest, root int) {
			shell := g.start(root, "-bash")
			first, second := g.start(shell, "ls"), g.start(shell, "wc", "-l")
			g.exit(second, 0)
			g.exit(first, 0)
			build := g.start(shell, "make")
			g.run(build, "sh", "-c", "cc a.c")
			g.exit(build, 0)
		}, []string{"ls | wc -l", "make"}},
		"a test runner": {[]string{"python3", "-m", "pytest"}, func(g *guest, root int) {
			g.wait(time.Second)
			g.run(root, "sh", "-c", "a")
			g.run(g.start(root, "python3", "helper.py"), "sh", "-c", "b")
		}, nil},
		"a shell that came with the checkpoint": {[]string{"true"}, func(g *guest, _ int) {
			g.run(50, "a")
			for _, pid := range g.Strangers() {
				g.Identify(pid, []string{"bash", "--norc"})
			}
			g.run(50, "b")
		}, []string{"a", "b"}},
	} {
		g := newGuest()
		c.play(g, g.start(plane.AgentPID, c.root...))
		var got []string
		for _, call := range g.Take(true) {
			got = append(got, call.Command)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnUnknownBuildMakesFewCalls(t *testing.T) {
	g := newGuest()
	root := g.start(plane.AgentPID, "./build")
	for range 5000 {
		g.run(root, "sh", "-c", "cc")
		g.wait(20 * time.Millisecond)
	}
	if n := len(g.Take(true)); n > 100 {
		t.Errorf("%d calls", n)
	}
	g.wait(2 * time.Second)
	if g.run(root, "sh", "-c", "ls"); len(g.Take(true)) != 1 {
		t.Error("a call after the burst was left out")
	}
}

func TestACommandIsBoundAtAnyTime(t *testing.T) {
	for when := range 3 {
		g := newGuest()
		var call *Call
		root := g.pid + 1
		for i, event := range []func(){
			func() { g.start(plane.AgentPID, "agent") },
			func() { g.run(root, "sh", "-c", "ls"); g.exit(root, 0) },
			func() {},
		} {
			if i == when {
				call = g.Bind("exec", root)
			}
			event()
		}
		if tools := g.Take(true); call.Count != 2 || call.CPU != time.Second || len(tools) != 1 || tools[0].Exec() != "exec" {
			t.Errorf("bound at %d: %+v, with %+v", when, call, tools)
		}
	}
}

func TestCheckpointsOnEitherSide(t *testing.T) {
	for name, c := range map[string]struct {
		play   func(g *guest, e plane.ProcessEvent)
		before string
	}{
		"not held": {func(g *guest, e plane.ProcessEvent) {
			g.checkpoint("during")
			g.Started(e) // late
		}, "source"},
		"held": {func(g *guest, e plane.ProcessEvent) {
			g.Held(e)
			g.checkpoint("held")
			if g.Held(e) != "" {
				t.Error("a search of PATH wants a second checkpoint")
			}
			g.start(e.Parent, e.Argv...)
		}, "held"},
		"started before the capture returned": {func(g *guest, e plane.ProcessEvent) {
			g.Held(e)
			begun := g.wait(time.Millisecond)
			g.start(e.Parent, e.Argv...)
			g.Checkpointed(&Mark{ID: "held", Begun: begun, Ended: g.wait(time.Millisecond)})
		}, "held"},
		"tired of waiting": {func(g *guest, e plane.ProcessEvent) {
			g.Held(e)
			begun := g.wait(time.Millisecond)
			g.wait(plane.MaxHold)
			g.start(e.Parent, e.Argv...)
			g.Checkpointed(&Mark{ID: "slow", Begun: begun, Ended: g.wait(time.Millisecond)})
		}, "source"},
	} {
		g := newGuest()
		e := g.event(g.start(plane.AgentPID, "agent"), "sh", "-c", "ls")
		c.play(g, e)
		if g.exit(e.PID, 3); len(g.Take(false)) > 0 {
			t.Errorf("%s: a call did not wait for its checkpoint", name)
		}
		g.checkpoint("after")
		g.checkpoint("later")
		if call := g.Take(false)[0]; call.Before.ID != c.before || call.After.ID != "after" || call.ExitCode != 3 {
			t.Errorf("%s: %+v lies between %s and %s", name, call, call.Before.ID, call.After.ID)
		}
	}
}

func TestLostExitsAreForgotten(t *testing.T) {
	g := newGuest()
	agent := g.start(plane.AgentPID, "agent")
	call := g.Bind("exec", agent)
	for range 3 * maxTracked {
		g.start(agent, "x")
		g.run(plane.AgentPID, "orphan")
	}
	if len(g.live) > maxTracked || len(g.unbound) > maxUnbound || len(call.listed) > maxListed || g.live[agent] == nil {
		t.Errorf("kept %d, %d and %d, and the agent: %v", len(g.live), len(g.unbound), len(call.listed), g.live[agent])
	}
}

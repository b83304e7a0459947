package planetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// journal collects a machine's process events.
type journal struct {
	mu     sync.Mutex
	events []plane.ProcessEvent
}

func bootWatched(t *testing.T, p plane.Plane) (*Guest, *journal) {
	_, image := Image(t)
	j := new(journal)
	return Start(t, p, plane.Spec{Shape: Shape, From: image, OnProcesses: func(events []plane.ProcessEvent) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.events = append(j.events, events...)
	}}), j
}

func (j *journal) take() (events []plane.ProcessEvent) {
	j.mu.Lock()
	defer j.mu.Unlock()
	events, j.events = j.events, nil
	return events
}

func (g *Guest) usage() plane.Usage {
	g.tb.Helper()
	u, err := g.Usage()
	g.check(err)
	return u
}

func testProcessEvents(t *testing.T, p plane.Plane) {
	g, j := bootWatched(t, p)
	g.Sh(`(ls /missing; :); python3 -c 'import os; b"x" * (64 << 20); os.abort()'; :`)
	g.usage()
	names, got := map[int]string{plane.AgentPID: "agent"}, []string{}
	for _, e := range j.take() {
		if e.Kind == plane.Started {
			names[e.PID] = e.Argv[0]
			got = append(got, names[e.Parent]+" starts "+e.Argv[0])
		} else {
			got = append(got, fmt.Sprint(names[e.PID], " exits ", e.ExitCode, " ", e.PeakMemory > 64<<20))
		}
	}
	want := []string{
		"agent starts /bin/sh", "/bin/sh starts ls", "ls exits 2 false",
		"/bin/sh starts python3", "python3 exits 134 true", "/bin/sh exits 0 true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func testHeldStart(t *testing.T, p plane.Plane) {
	g, j := bootWatched(t, p)
	g.Sh("mkfifo /go; touch /a /b; " + detach("read x < /go; rm /a | rm /b; : > /done"))
	Check(t, g.HoldNextStart(true))
	g.Sh("echo > /go")
	for held := false; !held; time.Sleep(time.Millisecond) {
		held = slices.ContainsFunc(j.take(), func(e plane.ProcessEvent) bool { return e.Kind == plane.Held && e.Argv[0] == "rm" })
	}
	before := g.Try(plane.CheckpointOptions{DiskOnly: "so that the copy does not carry on"})
	g.Want(until("test -e /done")+"echo /[ab]", "/[ab]")
	g.Restore(before).Want("echo /[ab]", "/a /b")

	Check(t, g.HoldNextStart(true))
	g.Want("/bin/echo nobody came; :", "nobody came")
}

func testUsage(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve("kept = b'x' * (64 << 20)\nopen('/file', 'wb').write(kept)\nsum(range(5_000_000))")
	g = g.Restore(g.Save())
	g.Ask("sum(range(5_000_000)), kept.count(b'y')")
	time.Sleep(200 * time.Millisecond)
	busy := g.usage()
	if busy.Memory < 64<<20 || busy.Disk>>20 != 64 || busy.CPU == 0 || busy.Wakes == 0 || busy.Processes != 2 {
		t.Errorf("after some work: %+v", busy)
	}
	g.Save()
	time.Sleep(200 * time.Millisecond)
	if idle := g.usage(); idle.Wakes != busy.Wakes || idle.DiskChanges != busy.DiskChanges {
		t.Errorf("a checkpoint of an idle guest changed %+v to %+v", busy, idle)
	}
	g.Sh("true; /bin/true; cat /etc/passwd | wc -l")
	if got := g.usage(); got.Effects != busy.Effects {
		t.Errorf("commands that only read had %d effects", got.Effects-busy.Effects)
	}
	for _, line := range []string{": > /dev/shm/new", "rm /dev/shm/new", "ipcmk -Q", "pkill -STOP python3"} {
		before := g.usage()
		if g.Sh(line); g.usage().Effects == before.Effects {
			t.Errorf("%s had no effects", line)
		}
	}
	if g.Sh(": > /new"); g.usage().DiskChanges == busy.DiskChanges {
		t.Error("a new file did not count as a change")
	}
}

func testCapturesOverlap(t *testing.T, p plane.Plane) {
	store, _ := Image(t)
	g := Boot(t, p)
	var all []plane.Pending
	for range 20 {
		g.Sh("printf x >> /disk; printf y >> /dev/shm/memory")
		pending, err := g.Capture(t.Context(), plane.CheckpointOptions{})
		Check(t, err)
		all = append(all, pending)
	}
	g.End()
	for i, pending := range all {
		m, err := pending()
		Check(t, err)
		if i%6 == 1 {
			g.Restore(m).Want("cat /disk /dev/shm/memory", strings.Repeat("x", i+1)+strings.Repeat("y", i+1))
		}
		Check(t, store.Delete(m.ID))
	}
}

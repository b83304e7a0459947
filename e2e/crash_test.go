package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// crashSeeds is raised by the soak tag. A seed picks the operation that the kill
// aims at, and how far into it. The other operations run beside it.
var crashSeeds = len(crashTargets)

var crashTargets = []string{"create", "checkpoint", "fork", "expire", "collect", "destroy"}

func TestCrashAtSeededPoints(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--overcommit-cpu", "128", "--overcommit-memory", "64", "--collect-every", "1s")
	// What the first boot of an image stores is no leak.
	create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyOff}).destroy()
	baseline := dataFiles(t, s)
	for seed := range crashSeeds {
		target := crashTargets[seed%len(crashTargets)]
		passed := t.Run(fmt.Sprintf("seed %d in %s", seed, target), func(t *testing.T) {
			c := newCrash(t, s, target, rand.New(rand.NewPCG(uint64(seed), 0)))
			if target == "collect" {
				c.killInCollection()
			} else {
				c.loadUntilKilled()
			}
			cgroups, pids := inCgroups(t, s, "*")
			equal(t, "machines outlived the server", len(pids) > 0, true)
			succeed(t, s.Restart())
			equal(t, "the old server's processes are gone", gone(t, pids), true)
			equal(t, "its cgroups", slices.DeleteFunc(cgroups, absent), []string{})
			c.checkSandboxes()
			c.checkCheckpoints()
			c.expireAll()
		})
		if !passed {
			return
		}
	}
	// Names cannot be compared: each start stores the agent in a new pack.
	defer func() { t.Logf("files at first: %v\nand at last: %v", baseline, dataFiles(t, s)) }()
	eventually(t, "each directory has as many files as at first", func() bool {
		return slices.EqualFunc(dataFiles(t, s), baseline, func(a, b string) bool { return filepath.Dir(a) == filepath.Dir(b) })
	})
	must(s.Admin("verify"))(t)
	if crashSeeds > len(crashTargets) {
		equal(t, "the errors that the server logged", regexp.MustCompile(`.*"level":"ERROR".*`).FindAllString(s.Log(), -1), nil)
	}
}

// A tick adds a file, and a process with the same bytes in its memory. tally
// checks that the two agree, and counts the ticks.
const (
	tick = `printf -v bytes '%%020000d' %[1]d; echo $bytes >/tick%[1]d
(trap 'echo $bytes >/told%[1]d' USR1; echo $BASHPID >>/ticks; while :; do sleep 1000000 & wait; done) >/dev/null 2>&1 &
until [[ -e /ticks && $(</ticks) == *$! ]]; do sleep 0.001; done`
	tally = `n=0; for pid in $(cat /ticks); do
	((++n)); printf -v bytes '%020000d' $n; : >/told$n; kill -USR1 $pid || exit
	until read -r told </told$n; do sleep 0.001; done
	[[ $told == $bytes ]] || { echo "process $n has other bytes" >&2; exit 1; }
	[[ $(</tick$n) == $bytes ]] || { echo "file $n has other bytes" >&2; exit 1; }
done; echo $n`
)

func bash(script string) api.RunCommand {
	return api.RunCommand{Command: script, Shell: "/bin/bash", TimeoutSec: 120}
}

// crash is one round: a load, a kill, and all that the server had acknowledged by then.
type crash struct {
	t     *testing.T
	s     *harness.Server
	c     *client.Client
	label map[string]string

	target string
	skip   int     // so many of the target's operations finish first
	into   float64 // of the last one's duration
	aimed  chan time.Duration
	killed chan struct{}

	mu        sync.Mutex
	took      map[string][]time.Duration
	ticks     map[string]int // by sandbox: how many it has at least
	destroyed map[string]bool
	doomed    map[string]bool // a destroy may have arrived
	snapshots map[string]int  // by id: exactly how many ticks it holds
}

func newCrash(t *testing.T, s *harness.Server, target string, rng *rand.Rand) *crash {
	return &crash{
		t: t, s: s, c: s.Client, label: map[string]string{"round": t.Name()},
		target: target, skip: 1 + rng.IntN(3), into: rng.Float64(),
		aimed: make(chan time.Duration, 1), killed: make(chan struct{}),
		took: map[string][]time.Duration{}, ticks: map[string]int{}, snapshots: map[string]int{},
		destroyed: map[string]bool{}, doomed: map[string]bool{},
	}
}

func (c *crash) note(write func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	write()
}

// operate times an operation, and sets off the kill if it is the chosen one.
func (c *crash) operate(kind string, do func() error) error {
	c.note(func() {
		// Two loops destroy, so the count can pass skip with none starting at it.
		if took := c.took[kind]; kind == c.target && c.skip >= 0 && len(took) >= c.skip && len(c.aimed) == 0 {
			c.aimed <- time.Duration(c.into * float64(slices.Min(took)))
		}
	})
	start := time.Now()
	err := do()
	c.note(func() { c.took[kind] = append(c.took[kind], time.Since(start)) })
	return err
}

func (c *crash) create(ctx context.Context) (id string, err error) {
	err = c.operate("create", func() error {
		sb, err := c.c.Create(ctx, api.CreateSandbox{Image: harness.Image, Labels: c.label})
		if err == nil {
			id = sb.ID
			c.note(func() { c.ticks[id] = 0 })
		}
		return err
	})
	return id, err
}

func (c *crash) tick(ctx context.Context, id string) (n int, err error) {
	c.note(func() { n = c.ticks[id] + 1 })
	e, err := c.c.Run(ctx, id, bash(fmt.Sprintf(tick, n)))
	if err != nil {
		return 0, err
	} else if e.ExitCode != 0 {
		return 0, fmt.Errorf("tick: exit %d %s: %s", e.ExitCode, e.Cause, e.Stderr)
	}
	c.note(func() { c.ticks[id] = n })
	return n, nil
}

func (c *crash) checkpoint(ctx context.Context, id string) error {
	n, err := c.tick(ctx, id)
	if err != nil {
		return err
	}
	return c.operate("checkpoint", func() error {
		snap, err := c.c.Snapshot(ctx, id, "")
		if err == nil {
			c.note(func() { c.snapshots[snap.ID] = n })
		}
		return err
	})
}

func (c *crash) fork(ctx context.Context, id string) (child string, err error) {
	err = c.operate("fork", func() error {
		forked, err := c.c.Fork(ctx, id, api.Fork{})
		if err == nil {
			child = forked.Children[0].ID
			c.note(func() { c.ticks[child], c.snapshots[forked.Snapshot] = c.ticks[id], c.ticks[id] })
		}
		return err
	})
	return child, err
}

func (c *crash) destroy(ctx context.Context, id string) error {
	c.note(func() { c.doomed[id] = true })
	return c.operate("destroy", func() error {
		_, err := c.c.Destroy(ctx, id)
		c.note(func() { c.destroyed[id] = err == nil })
		return err
	})
}

// expire cuts a history down to its last checkpoint and its pins.
func (c *crash) expire(ctx context.Context, id string) error {
	return c.operate("expire", func() error {
		_, err := c.c.PatchSnapshotPolicy(ctx, id, api.PatchSnapshotPolicy{SnapshotRetention: new(1)})
		return err
	})
}

// wholeLife takes a sandbox from its creation to its end.
func (c *crash) wholeLife(ctx context.Context) error {
	id, err := c.create(ctx)
	for range 2 {
		if err == nil {
			_, err = c.tick(ctx, id)
		}
	}
	if err == nil {
		err = c.expire(ctx, id)
	}
	if err != nil {
		return err
	}
	return c.destroy(ctx, id)
}

// loadUntilKilled runs three loops, which between them do every operation.
func (c *crash) loadUntilKilled() {
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Minute)
	defer cancel()
	skip := c.skip
	c.skip = -1 // until the load begins
	writer, parent := must(c.create(ctx))(c.t), must(c.create(ctx))(c.t)
	must(c.tick(ctx, parent))(c.t)
	c.skip = skip + len(c.took[c.target])
	var load sync.WaitGroup
	for _, loop := range []func() error{
		func() error { return c.checkpoint(ctx, writer) },
		func() error {
			child, err := c.fork(ctx, parent)
			if err != nil {
				return err
			}
			return c.destroy(ctx, child)
		},
		func() error { return c.wholeLife(ctx) },
	} {
		load.Go(func() {
			err := loop()
			for ; err == nil; err = loop() {
				time.Sleep(5 * time.Millisecond)
			}
			select {
			case <-c.killed:
			default:
				c.t.Errorf("before the kill: %v", err)
				cancel()
			}
		})
	}
	select {
	case delay := <-c.aimed:
		time.Sleep(delay)
	case <-ctx.Done():
		defer c.t.Fatal("the load never came to the chosen operation")
	}
	close(c.killed)
	err := c.s.Kill()
	cancel()
	load.Wait()
	succeed(c.t, err)
}

// killInCollection leaves holes in a history, and kills once the collector has
// begun to change the packs. No request says when that is.
func (c *crash) killInCollection() {
	t, ctx := c.t, c.t.Context()
	id := must(c.create(ctx))(t)
	for range 4 {
		box{&api.Sandbox{ID: id}, t, c.c}.sh("dd if=/dev/urandom of=/garbage bs=1M count=2; cat /garbage >/dev/shm/garbage")
		succeed(t, c.checkpoint(ctx, id))
	}
	child := must(c.fork(ctx, id))(t) // It runs on what is being collected.
	maps.DeleteFunc(c.snapshots, func(_ string, ticks int) bool { return ticks != c.skip })
	for pinned := range c.snapshots {
		must(c.c.Pin(ctx, pinned))(t)
	}
	must(c.tick(ctx, child))(t)
	succeed(t, c.destroy(ctx, id))

	fd := must(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))(t)
	changes := os.NewFile(uintptr(fd), "inotify")
	defer changes.Close()
	must(unix.InotifyAddWatch(fd, filepath.Join(c.s.DataDir, "packs"), unix.IN_MODIFY|unix.IN_DELETE))(t)
	succeed(t, c.expire(ctx, id))
	succeed(t, changes.SetDeadline(time.Now().Add(2*time.Minute)))
	must(changes.Read(make([]byte, 4096)))(t)
	time.Sleep(time.Duration(c.into * c.into * float64(10*time.Millisecond)))
	succeed(t, c.s.Kill())
	for pinned := range c.snapshots {
		t.Cleanup(func() { must(c.c.Unpin(context.Background(), pinned))(t) })
	}
}

func (c *crash) sandboxes() []api.Sandbox {
	return must(c.c.Sandboxes(c.t.Context(), api.SandboxQuery{Labels: []string{"round:" + c.label["round"]}}))(c.t).Items
}

// count returns the ticks of a sandbox, whose memory and disk must agree.
func (c *crash) count(id string) int {
	c.t.Helper()
	e := must(c.c.Run(c.t.Context(), id, bash(tally)))(c.t)
	if e.ExitCode != 0 {
		c.t.Fatalf("%s: its memory and its disk disagree: exit %d %s: %s", id, e.ExitCode, e.Cause, e.Stderr)
	}
	return must(strconv.Atoi(strings.TrimSpace(e.Stdout)))(c.t)
}

// checkSandboxes wants every sandbox as it was last acknowledged, or one operation further.
func (c *crash) checkSandboxes() {
	missing := maps.Clone(c.ticks)
	for _, sb := range c.sandboxes() {
		delete(missing, sb.ID)
		sb = *must(c.c.Wait(c.t.Context(), sb.ID, ""))(c.t)
		ticks, acknowledged := c.ticks[sb.ID]
		switch {
		case c.destroyed[sb.ID]:
			equal(c.t, sb.ID+", which was destroyed", sb.State, api.Terminated)
		case sb.State.Ended() && (c.doomed[sb.ID] || !acknowledged):
		case sb.State != api.Running:
			c.t.Errorf("%s is %s: %s %s", sb.ID, sb.State, sb.Cause, sb.Message)
		default:
			if got := c.count(sb.ID); acknowledged && got != ticks && got != ticks+1 {
				c.t.Errorf("%s has %d ticks, and %d were acknowledged: %v", sb.ID, got, ticks, must(c.c.Events(c.t.Context(), sb.ID))(c.t))
			}
		}
	}
	equal(c.t, "sandboxes that were forgotten", missing, map[string]int{})
}

// checkCheckpoints restores each one that was acknowledged, and each that is listed.
func (c *crash) checkCheckpoints() {
	all := maps.Clone(c.snapshots)
	for _, sb := range c.sandboxes() {
		// Retention may take a running sandbox's checkpoint at any moment.
		must(c.c.PatchSnapshotPolicy(c.t.Context(), sb.ID, api.PatchSnapshotPolicy{SnapshotRetention: new(0)}))(c.t)
		must(c.c.Destroy(c.t.Context(), sb.ID))(c.t)
		for _, snap := range must(c.c.VerifySnapshots(c.t.Context(), sb.ID, api.LimitQuery{Limit: 10000}))(c.t) {
			equal(c.t, snap.ID+" passes its checksums", snap.DurableVerified, new(true))
			if _, known := all[snap.ID]; !known && snap.Memory {
				all[snap.ID] = -1
			}
		}
	}
	for id, want := range all {
		child := must(c.c.ForkSnapshot(c.t.Context(), id, api.Fork{}))(c.t).Children[0].ID
		if got := c.count(child); want >= 0 && got != want {
			c.t.Errorf("%s holds %d ticks, want %d", id, got, want)
		}
		equal(c.t, "torn down", must(c.c.Destroy(c.t.Context(), child))(c.t).TeardownProof.VerifiedAbsent, true)
	}
	c.t.Logf("restored %d checkpoints, of which %d were asked for", len(all), len(c.snapshots))
}

// expireAll has retention delete all that the round has made.
func (c *crash) expireAll() {
	for _, sb := range c.sandboxes() {
		must(c.c.PatchSnapshotPolicy(c.t.Context(), sb.ID, api.PatchSnapshotPolicy{SnapshotTTLSeconds: new(1)}))(c.t)
	}
}

func absent(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// dataFiles lists the files that hold something in the directories of a server's data.
func dataFiles(t *testing.T, s *harness.Server) []string {
	t.Helper()
	names := []string{}
	succeed(t, fs.WalkDir(os.DirFS(s.DataDir), ".", func(name string, _ fs.DirEntry, _ error) error {
		info, err := os.Stat(filepath.Join(s.DataDir, name)) // Files come and go during the walk.
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 && strings.Contains(name, "/") {
			names = append(names, name)
		}
		return nil
	}))
	return names
}

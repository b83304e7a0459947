package cgroup

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func openTree(tb testing.TB) *Tree {
	tree, err := Open("test-" + rand.Text())
	check(tb, err)
	tb.Cleanup(func() { check(tb, tree.Close()) })
	return tree
}

// eachTree runs test on the host's cgroups. On a hybrid host it runs again on
// the v2 hierarchy, which can hold processes though it cannot limit them.
func eachTree(t *testing.T, test func(*testing.T, *Tree)) {
	tree := openTree(t)
	t.Run("host", func(t *testing.T) { test(t, tree) })
	if _, own, err := ownCgroup(""); err == nil && !tree.dirs.v2 {
		tree := &Tree{dirs: unified(own).child(prefix + "test-" + rand.Text())}
		check(t, os.Mkdir(tree.dirs.pids, 0o755))
		t.Cleanup(func() { check(t, tree.Close()) })
		t.Run("unified", func(t *testing.T) { test(t, tree) })
	}
}

func newGroup(tb testing.TB, tree *Tree) *Group {
	g, err := tree.New(rand.Text())
	check(tb, err)
	return g
}

// startFamily starts a shell with two children, one of them in a session of its own.
func startFamily(t *testing.T, g *Group) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "sleep 60 & setsid sleep 60 & echo; wait")
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, g.Start(cmd))
	_, err = bufio.NewReader(out).ReadByte()
	check(t, err)
	return cmd
}

func wantKilled(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("the process ended with %v, want a kill", err)
	}
}

func wantNoResidue(t *testing.T, g *Group) {
	t.Helper()
	if pids, dirs, err := g.Residue(); len(pids)+len(dirs) != 0 || err != nil {
		t.Errorf("residue: %v, %v, %v", pids, dirs, err)
	}
}

func TestRemoveKillsEveryDescendant(t *testing.T) {
	eachTree(t, func(t *testing.T, tree *Tree) {
		g := newGroup(t, tree)
		cmd := startFamily(t, g)
		pids, dirs, err := g.Residue()
		if len(pids) != 3 || !slices.Contains(pids, cmd.Process.Pid) || len(dirs) == 0 || err != nil {
			t.Errorf("a live group shows %v, %v, %v", pids, dirs, err)
		}
		check(t, g.Remove(t.Context()))
		check(t, g.Remove(t.Context()))
		wantNoResidue(t, g)
		wantKilled(t, cmd)
	})
}

func TestKill(t *testing.T) {
	eachTree(t, func(t *testing.T, tree *Tree) {
		g := newGroup(t, tree)
		cmd := exec.Command("sleep", "60")
		check(t, g.Start(cmd))
		if pids, err := members(g.dirs.pids); !slices.Equal(pids, []int{cmd.Process.Pid}) {
			t.Errorf("members = %v, %v; want %d", pids, err, cmd.Process.Pid)
		}
		check(t, kill(g.dirs.pids))
		wantKilled(t, cmd)
	})
}

func TestStartLeavesNoThreadBehind(t *testing.T) {
	eachTree(t, func(t *testing.T, tree *Tree) {
		var wg sync.WaitGroup
		for range 16 {
			g := newGroup(t, tree)
			wg.Go(func() {
				if g.Start(exec.Command("/no/such/program")) == nil {
					t.Error("started a program that does not exist")
				}
				for _, dir := range g.dirs.all() {
					if pids, err := readPids(dir); len(pids) != 0 || err != nil {
						t.Errorf("%s holds %v, %v", dir, pids, err)
					}
				}
			})
		}
		wg.Wait()
	})
}

// runLimited limits a shell after its start, as a machine's owner does.
func runLimited(t *testing.T, g *Group, l Limits, script string) (string, error) {
	cmd := exec.Command("sh", "-c", "read go; "+script)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	in, err := cmd.StdinPipe()
	check(t, err)
	check(t, g.Start(cmd))
	check(t, g.Limit(l))
	check(t, in.Close())
	err = cmd.Wait()
	return out.String(), err
}

func TestMemoryLimit(t *testing.T) {
	g := newGroup(t, openTree(t))
	if n, err := g.OOMKills(); n != 0 || err != nil {
		t.Fatalf("a new group has %d kills, %v", n, err)
	}
	if _, err := runLimited(t, g, Limits{Memory: 16 << 20}, "exec dd if=/dev/zero of=/dev/null bs=64M count=1"); err == nil {
		t.Error("a 64 MiB buffer fitted in 16 MiB")
	}
	if n, err := g.OOMKills(); n != 1 || err != nil {
		t.Errorf("OOMKills = %d, %v; want 1", n, err)
	}
}

func TestProcessLimit(t *testing.T) {
	g := newGroup(t, openTree(t))
	out, _ := runLimited(t, g, Limits{Pids: 3}, "exec 2>&-; for i in 1 2 3 4; do sleep 60 >&- & echo $i; [ $i = 3 ] && exit; done")
	if pids, err := members(g.dirs.pids); len(pids) != 2 {
		t.Errorf("the shell left %v, %v; want two children\n%s", pids, err, out)
	}
}

func TestCPULimit(t *testing.T) {
	g := newGroup(t, openTree(t))
	check(t, g.Limit(Limits{CPUs: 1}))
	file, want := "cpu.cfs_quota_us", "100000\n"
	if g.dirs.v2 {
		file, want = "cpu.max", "100000 100000\n"
	}
	if got, err := os.ReadFile(filepath.Join(g.dirs.cpu, file)); string(got) != want {
		t.Errorf("%s = %q, %v; want %q", file, got, err, want)
	}
}

func TestDivideWeight(t *testing.T) {
	g := newGroup(t, openTree(t))
	weight := func() string {
		v1, _ := os.ReadFile(filepath.Join(g.dirs.cpu, "cpu.shares"))
		v2, _ := os.ReadFile(filepath.Join(g.dirs.cpu, "cpu.weight"))
		return string(v1) + string(v2)
	}
	usual := weight()
	check(t, g.DivideWeight(25))
	low := weight()
	if check(t, g.DivideWeight(1)); len(low) >= len(usual) || weight() != usual {
		t.Errorf("the weight went from %q to %q and %q", usual, low, weight())
	}

	if err := g.SetIdle(true); errors.Is(err, os.ErrNotExist) { // an old kernel
		return
	}
	idle := weight()
	check(t, g.SetIdle(false))
	if check(t, g.DivideWeight(25)); len(idle) >= len(usual) || weight() != low {
		t.Errorf("through the idle class, the weight went to %q and %q", idle, weight())
	}
}

// Ten times the period makes one CPU a tenth of one, which any host can exceed.
func TestCPULimitHolds(t *testing.T) {
	g := newGroup(t, openTree(t))
	file, period := "cpu.cfs_period_us", "1000000"
	if g.dirs.v2 {
		file, period = "cpu.max", "max 1000000"
	}
	check(t, write(g.dirs.cpu, file, period))
	check(t, g.Limit(Limits{CPUs: 1}))
	cmd := exec.Command("sh", "-c", "while :; do :; done")
	began := time.Now()
	check(t, g.Start(cmd))
	time.Sleep(time.Second)
	check(t, kill(g.dirs.pids))
	wantKilled(t, cmd)
	// The run overlaps a period at each end, and the kernel counts in ticks.
	most := time.Since(began)/10 + 300*time.Millisecond
	if used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(); used > most {
		t.Errorf("the process ran for %v, want at most %v", used, most)
	}
	// The count rises at the end of a period.
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		n, err := g.Throttles()
		if check(t, err); n > 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatal("no throttled period was counted")
		}
	}
}

func TestReclaimFindsATreeElsewhere(t *testing.T) {
	eachTree(t, func(t *testing.T, outer *Tree) {
		name := "test-" + rand.Text()
		crashed := &Tree{home: outer.home, dirs: outer.dirs.child(prefix + name)}
		for _, dir := range crashed.dirs.all() {
			check(t, os.Mkdir(dir, 0o755))
		}
		lost, bystander := newGroup(t, crashed), newGroup(t, outer)
		cmd, other := startFamily(t, lost), startFamily(t, bystander)

		check(t, Reclaim(name))
		wantNoResidue(t, &Group{dirs: crashed.dirs})
		wantKilled(t, cmd)
		if pids, err := members(bystander.dirs.pids); len(pids) != 3 {
			t.Errorf("another tree now holds %v, %v", pids, err)
		}
		check(t, outer.Close())
		wantKilled(t, other)
	})
}

func TestNamesStayInsideTheTree(t *testing.T) {
	tree := openTree(t)
	for _, name := range []string{"", "..", "a/b", "cgroup.procs"} {
		if _, err := tree.New(name); err == nil {
			t.Errorf("New(%q) succeeded", name)
		}
	}
}

func TestChooseHome(t *testing.T) {
	root := t.TempDir()
	unit := filepath.Join(root, "numinous.service")
	check(t, os.MkdirAll(filepath.Join(unit, leaf), 0o755))
	if got := chooseHome(root, unit); got != root {
		t.Errorf("without delegation the home is %s, want the top", got)
	}
	check(t, unix.Setxattr(unit, "trusted.delegate", []byte("1"), 0))
	for _, own := range []string{unit, filepath.Join(unit, leaf)} {
		if got := chooseHome(root, own); got != unit {
			t.Errorf("from %s the home is %s, want the unit", own, got)
		}
	}

	pod := filepath.Join(root, "kubepods.slice/kubepods-pod1.slice/cri-containerd-1.scope")
	check(t, os.MkdirAll(pod, 0o755))
	check(t, unix.Setxattr(pod, "trusted.delegate", []byte("1"), 0))
	if got := chooseHome(root, pod); got != root {
		t.Errorf("in a Pod the home is %s, want the top", got)
	}
}

// BenchmarkStart compares being born in a group with being moved there.
func BenchmarkStart(b *testing.B) {
	tree := openTree(b)
	for name, start := range map[string]func(*Group, *exec.Cmd) error{
		"born": (*Group).Start,
		"moved": func(g *Group, cmd *exec.Cmd) error {
			check(b, cmd.Start())
			for _, dir := range g.dirs.all() {
				if err := write(dir, "cgroup.procs", strconv.Itoa(cmd.Process.Pid)); err != nil {
					return fmt.Errorf("move: %w", err)
				}
			}
			return nil
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				g, cmd := newGroup(b, tree), exec.Command("sleep", "60")
				check(b, start(g, cmd))
				b.StopTimer()
				check(b, g.Remove(b.Context()))
				_ = cmd.Wait()
				time.Sleep(100 * time.Millisecond) // the kernel's lock is cheap only while it is warm
				b.StartTimer()
			}
		})
	}
}

// BenchmarkLife times each step of a group's life, for one machine and for a
// burst of forks. The process exits at once, so "bare" is the cost of that alone.
func BenchmarkLife(b *testing.B) {
	tree := openTree(b)
	for _, n := range []int{1, 50} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			groups := make([]*Group, n)
			wall, cpu := map[string]time.Duration{}, map[string]time.Duration{}
			step := func(name string, do func(i int) error) {
				errs := make([]error, n)
				var wg sync.WaitGroup
				began, used := time.Now(), cpuTime(b)
				for i := range n {
					wg.Go(func() { errs[i] = do(i) })
				}
				wg.Wait()
				wall[name] += time.Since(began)
				cpu[name] += cpuTime(b) - used
				check(b, errors.Join(errs...))
			}
			for b.Loop() {
				step("new", func(i int) (err error) {
					groups[i], err = tree.New(rand.Text())
					return err
				})
				step("bare", func(int) error { return exec.Command("/bin/true").Run() })
				step("start", func(i int) error {
					cmd := exec.Command("/bin/true")
					return errors.Join(groups[i].Start(cmd), cmd.Wait())
				})
				step("limit", func(i int) error { return groups[i].Limit(Limits{CPUs: 1, Memory: 1 << 30, Pids: 64}) })
				step("remove", func(i int) error { return groups[i].Remove(b.Context()) })
				time.Sleep(100 * time.Millisecond) // the kernel's locks are cheap only while they are warm
			}
			b.ReportMetric(0, "ns/op")
			for name := range wall {
				b.ReportMetric(float64(wall[name].Microseconds())/float64(b.N), name+"-µs")
				b.ReportMetric(float64(cpu[name].Microseconds())/float64(b.N), name+"-cpu-µs")
			}
		})
	}
}

// cpuTime covers this process and the children that it has waited for.
func cpuTime(tb testing.TB) time.Duration {
	var self, children unix.Rusage
	check(tb, errors.Join(unix.Getrusage(unix.RUSAGE_SELF, &self), unix.Getrusage(unix.RUSAGE_CHILDREN, &children)))
	return time.Duration(self.Utime.Nano() + self.Stime.Nano() + children.Utime.Nano() + children.Stime.Nano())
}

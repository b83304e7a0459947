//go:build cgroup2

// These tests need the v2 controllers, which scripts/test-cgroup2.sh provides.

package cgroup

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMakeParentMovesProcessesToALeaf(t *testing.T) {
	tree := openTree(t)
	g := newGroup(t, tree)
	cmd := startFamily(t, g)
	check(t, makeParent(g.dirs.pids))
	if pids, err := readPids(filepath.Join(g.dirs.pids, leaf)); len(pids) != 3 {
		t.Errorf("the leaf holds %v, %v; want three processes", pids, err)
	}
	check(t, tree.Close())
	wantKilled(t, cmd)
}

// An exiting process cannot be moved, and freeing its memory takes a while.
func TestMakeParentWaitsForAnExitingProcess(t *testing.T) {
	g := newGroup(t, openTree(t))
	cmd := exec.Command("dd", "if=/dev/zero", "bs=256M", "count=1")
	out, err := cmd.StdoutPipe()
	check(t, err)
	// Huge pages are freed too quickly. The child inherits this setting.
	check(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0))
	check(t, g.Start(cmd))
	_, err = bufio.NewReader(out).ReadByte()
	check(t, err)
	check(t, cmd.Process.Kill())
	check(t, makeParent(g.dirs.pids))
	wantKilled(t, cmd)
}

func TestMakeParentNamesAMissingController(t *testing.T) {
	g := newGroup(t, openTree(t))
	check(t, write(g.dirs.pids, "cgroup.subtree_control", "+memory +pids"))
	dir := filepath.Join(g.dirs.pids, "inner")
	check(t, os.Mkdir(dir, 0o755))
	if err := makeParent(dir); err == nil || !strings.Contains(err.Error(), "no cpu controller") {
		t.Errorf("makeParent = %v, want it to name the cpu controller", err)
	}
}

package agent

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// maxIdleCgroups bounds the empty cgroups that are kept for the next commands.
const maxIdleCgroups = 4

// cgroups lends each command a cgroup, which holds all that it starts, even a
// daemon that has left its session.
type cgroups struct {
	root string

	mu        sync.Mutex
	made      int
	idle      []*cgroup
	lingering []*cgroup // their commands have ended, and left processes behind
}

type cgroup struct {
	path        string
	dir, events int  // descriptors
	spent       bool // killed or broken, and so never reused
}

// get returns an empty cgroup, or nil if the guest's root has made that impossible.
func (cs *cgroups) get() *cgroup {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if last := len(cs.idle) - 1; last >= 0 {
		g := cs.idle[last]
		cs.idle = cs.idle[:last]
		return g
	}
	cs.made++
	g := &cgroup{path: filepath.Join(cs.root, "exec-"+strconv.Itoa(cs.made))}
	err := unix.Mkdir(g.path, 0o755)
	if err != nil {
		return nil
	}
	// If the first open fails, so does the second.
	g.dir, _ = unix.Open(g.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if g.events, err = unix.Openat(g.dir, "cgroup.events", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		g.remove()
		return nil
	}
	return g
}

// put takes back what get returned.
func (cs *cgroups) put(g *cgroup) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if g != nil && !cs.recycle(g) {
		cs.lingering = append(cs.lingering, g)
	}
}

// sweep recycles the cgroups whose last process has ended.
func (cs *cgroups) sweep() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.lingering = slices.DeleteFunc(cs.lingering, cs.recycle)
}

// recycle keeps or removes g if it is empty, and reports whether it was.
func (cs *cgroups) recycle(g *cgroup) bool {
	events, err := readStart(g.events, make([]byte, 64))
	switch {
	case err == nil && bytes.Contains(events, []byte("populated 1")):
		return false
	case err != nil || g.spent || len(cs.idle) == maxIdleCgroups:
		g.remove()
	default:
		cs.idle = append(cs.idle, g)
	}
	return true
}

func (g *cgroup) remove() {
	unix.Close(g.dir)
	unix.Close(g.events)
	os.Remove(g.path)
}

// kill ends every process in g. It fails only if the guest's root took g away.
func (g *cgroup) kill() {
	g.spent = true
	if fd, err := unix.Openat(g.dir, "cgroup.kill", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte("1"))
		unix.Close(fd)
	}
}

package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cpuPeriod is the kernel's default period of CPU quotas, in microseconds.
const cpuPeriod = 100_000

// Group holds one machine's processes. It is safe for concurrent use.
type Group struct {
	home location // the server's cgroup, on v1
	dirs location
}

// Limits caps a group. A zero field is left as it is.
type Limits struct {
	CPUs   int
	Memory int64 // bytes, with no swap beyond them
	Pids   int   // threads count too
}

// Limit applies l with one write for each field.
func (g *Group) Limit(l Limits) error {
	cpuFile, memoryFile := "cpu.cfs_quota_us", "memory.limit_in_bytes"
	if g.dirs.v2 {
		cpuFile, memoryFile = "cpu.max", "memory.max"
	}
	set := func(dir, file string, value int64) error {
		if value == 0 {
			return nil
		}
		return write(dir, file, strconv.FormatInt(value, 10))
	}
	cpuErr := set(g.dirs.cpu, cpuFile, int64(l.CPUs)*cpuPeriod)
	if !g.dirs.v2 && l.CPUs > 0 && errors.Is(cpuErr, unix.EINVAL) {
		cpuErr = nil // v1 refuses a quota above an ancestor's, which then holds
	}
	return errors.Join(cpuErr, set(g.dirs.memory, memoryFile, l.Memory), set(g.dirs.pids, "pids.max", int64(l.Pids)))
}

// OOMKills counts the processes that the host killed at the group's memory
// limit. Read it before Remove.
func (g *Group) OOMKills() (int, error) {
	file := "memory.oom_control"
	if g.dirs.v2 {
		file = "memory.events"
	}
	return counter(g.dirs.memory, file, "oom_kill")
}

// Throttles counts the periods in which the group used up its CPU quota.
func (g *Group) Throttles() (int, error) { return counter(g.dirs.cpu, "cpu.stat", "nr_throttled") }

func counter(dir, file, name string) (int, error) {
	b, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(b)) {
		if count, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.Atoi(strings.TrimSpace(count))
		}
	}
	return 0, fmt.Errorf("%s has no %s count", file, name)
}

// Remove kills every process, waits until all are gone, and removes the group.
// It may be called again.
func (g *Group) Remove(ctx context.Context) error { return remove(ctx, g.dirs.all()) }

// Residue looks for the group's processes and directories on the host.
func (g *Group) Residue() (pids []int, dirs []string, err error) {
	for _, dir := range g.dirs.all() {
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		found, err := members(dir)
		if err != nil {
			return nil, nil, err
		}
		pids, dirs = append(pids, found...), append(dirs, dir)
	}
	slices.Sort(pids)
	return slices.Compact(pids), dirs, nil
}

// members leaves out the server, which is listed while Start lends it a thread.
func members(dir string) ([]int, error) {
	pids, err := readPids(dir)
	self := os.Getpid()
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == self }), err
}

func kill(dir string) error {
	if write(dir, "cgroup.kill", "1") == nil { // v2, since Linux 5.14
		return nil
	}
	_ = write(dir, "pids.max", "0") // stops forks; other controllers' directories lack it
	listed, err := members(dir)
	if err != nil || len(listed) == 0 {
		return err
	}
	// A listed process may exit and its number be reused. So take a handle on
	// each, and signal those that are still listed afterwards.
	handles := make(map[int]*os.Process, len(listed))
	for _, pid := range listed {
		if p, err := os.FindProcess(pid); err == nil {
			defer p.Release() //nolint:errcheck // never fails on Linux
			handles[pid] = p
		}
	}
	listed, err = members(dir)
	for _, pid := range listed {
		if p := handles[pid]; p != nil {
			if killErr := p.Kill(); !errors.Is(killErr, os.ErrProcessDone) {
				err = errors.Join(err, killErr)
			}
		}
	}
	return err
}

// remove empties and deletes dirs, in order. It polls, because v1 has no event
// for a cgroup becoming empty.
func remove(ctx context.Context, dirs []string) error {
	for wait := 200 * time.Microsecond; ; wait = min(wait*3/2, 20*time.Millisecond) {
		var busy []string
		for _, dir := range dirs {
			switch err := unix.Rmdir(dir); {
			case errors.Is(err, unix.EBUSY):
				busy = append(busy, dir)
				if err := kill(dir); err != nil {
					return fmt.Errorf("kill cgroup %s: %w", dir, err)
				}
			case ignoreMissing(err) != nil:
				return fmt.Errorf("remove cgroup %s: %w", dir, err)
			}
		}
		if dirs = busy; len(dirs) == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("cgroup %s still has processes: %w", dirs[0], context.Cause(ctx))
		case <-time.After(wait):
		}
	}
}

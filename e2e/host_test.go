package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// The helpers here look at a server from the host, as its operator could.

// process is what /proc says of one process.
type process struct {
	parent int
	ticks  int // of CPU, its reaped children's too
	zombie bool
}

func processes(t *testing.T) map[int]process {
	t.Helper()
	all := map[int]process{}
	for _, path := range must(filepath.Glob("/proc/[0-9]*/stat"))(t) {
		stat, err := os.ReadFile(path)
		if err != nil || len(stat) == 0 {
			continue // it has ended
		}
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		p := process{parent: must(strconv.Atoi(fields[1]))(t), zombie: fields[0] == "Z"}
		for _, field := range fields[11:15] {
			p.ticks += must(strconv.Atoi(field))(t)
		}
		all[must(strconv.Atoi(filepath.Base(filepath.Dir(path))))(t)] = p
	}
	return all
}

// descendants returns the processes below a server.
func descendants(t *testing.T, s *harness.Server) map[int]process {
	t.Helper()
	all, found := processes(t), map[int]process{}
	for pid, p := range all {
		for up := p.parent; up > 1; up = all[up].parent {
			if up == s.PID() {
				found[pid] = p
				break
			}
		}
	}
	return found
}

// gone reports whether none of the processes still runs.
func gone(t *testing.T, before map[int]process) bool {
	t.Helper()
	for pid, p := range processes(t) {
		if _, ours := before[pid]; ours && !p.zombie {
			return false
		}
	}
	return true
}

// cpuSeconds returns the CPU time of a server's live machines.
func cpuSeconds(t *testing.T, s *harness.Server) (seconds float64) {
	t.Helper()
	for _, p := range descendants(t, s) {
		seconds += float64(p.ticks) / 100
	}
	return seconds
}

// peakMiB returns the most memory that a server has held.
func peakMiB(t *testing.T, s *harness.Server) (kiB int) {
	t.Helper()
	_, peak, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID())))(t)), "VmHWM:")
	must(fmt.Sscan(peak, &kiB))(t)
	return kiB >> 10
}

// kill ends processes of a server that the test started.
func kill(machines map[int]process) {
	for pid := range machines {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone with its parent
	}
}

// reboot leaves of a server what a power cut would, and starts it again.
func reboot(t *testing.T, s *harness.Server, meanwhile ...func()) {
	t.Helper()
	machines := descendants(t, s)
	succeed(t, s.Kill())
	kill(machines)
	eventually(t, "the machines are gone", func() bool { return gone(t, machines) })
	for _, f := range meanwhile {
		f()
	}
	succeed(t, s.Restart())
}

// limitMachines lowers the host's limit on the memory of a server's machines.
func limitMachines(t *testing.T, s *harness.Server, bytes int) {
	t.Helper()
	own := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", s.PID())))(t))
	for pid := range descendants(t, s) {
		groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)) // it may have ended
		for line := range strings.Lines(string(groups)) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			name := map[string]string{"memory": "memory.limit_in_bytes", "": "memory.max"}[fields[1]]
			path := filepath.Join("/sys/fs/cgroup", fields[1], fields[2], name)
			if _, err := os.Stat(path); err == nil && name != "" && !strings.Contains(own, line) {
				succeed(t, os.WriteFile(path, []byte(strconv.Itoa(bytes)), 0))
			}
		}
	}
}

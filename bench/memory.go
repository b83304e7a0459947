package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// quiet is how long sandboxes are left alone before they count as idle.
const quiet = 2 * time.Second

var memoryRows = []row{{title: "Memory per idle sandbox (PSS)", ours: "pss", stock: "pss", unit: mib, target: atMostTimes(1.5)}}

// batch is how many sandboxes make one sample.
const batch = 8

// measureMemory finds what each further sandbox adds to all of a system's processes.
// A first batch is not counted: it maps the binaries, and grows any pool to its full size.
func measureMemory(ctx context.Context, s system, n int) (results, error) {
	grow := func() (int64, error) {
		for range batch {
			sb, err := s.create(ctx, false)
			if err != nil {
				return 0, err
			}
			if _, err := sb.run(ctx, "true"); err != nil {
				return 0, err
			}
		}
		time.Sleep(quiet)
		roots, err := s.processes()
		if err != nil {
			return 0, err
		}
		return totalPSS(roots)
	}
	before, err := grow()
	if err != nil {
		return nil, err
	}
	got := results{}
	for range n {
		after, err := grow()
		if err != nil {
			return nil, err
		}
		got.addBytes("pss", float64(after-before)/batch)
		before = after
	}
	return got, nil
}

// totalPSS sums the proportional set sizes of processes and their descendants.
func totalPSS(roots []int) (total int64, err error) {
	all, err := allProcesses()
	if err != nil {
		return 0, err
	}
	children := map[int][]int{}
	for _, pid := range all {
		parent := int(procField(pid, "status", "PPid"))
		children[parent] = append(children[parent], pid)
	}
	var counted []int
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		queue = append(queue, children[pid]...)
		// Each process that shares an address space reports all of it.
		if !slices.ContainsFunc(counted, func(other int) bool { return sameAddressSpace(pid, other) }) {
			counted = append(counted, pid)
			total += procField(pid, "smaps_rollup", "Pss") << 10
		}
	}
	return total, nil
}

func sameAddressSpace(a, b int) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM)
	return a == b || errno == 0 && order == 0
}

func allProcesses() (pids []int, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// procField returns a number from a file in /proc, or 0 if the process has ended.
func procField(pid int, file, name string) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	var n int64
	_, _ = fmt.Sscan(string(rest), &n)
	return n
}

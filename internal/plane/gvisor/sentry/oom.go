package sentry

import (
	"bytes"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/mm"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

const (
	// fillRate is more bytes than one core can touch in a millisecond.
	fillRate = 4 << 20
	// freeHeap is how much of the kernel's own heap is not the guest's doing.
	freeHeap = 64 << 20
)

// limitMemory kills the largest process whenever the guest is over its memory.
// The host's limit lies a little higher, and would end the whole machine.
func (s *sentry) limitMemory(shape plane.Shape) {
	for s.kernel.WaitForTaskActivity(nil) {
		room := shape.Memory - s.memoryUsed()
		time.Sleep(min(max(time.Duration(room/fillRate/int64(shape.VCPU)), 4), 250) * time.Millisecond)
		if s.memoryUsed() <= shape.Memory {
			continue
		}
		if victim := s.reclaim(shape.Memory); victim != nil {
			victim.WaitExited()
		}
	}
}

func (s *sentry) memoryUsed() int64 {
	used, err := s.memory.Used()
	if err != nil {
		log.Warningf("measure memory: %v", err)
	}
	return max(used-s.gpu.allowance(), 0) + heapCharged()
}

// collectOften ends the lax garbage collection that suits a small heap.
var collectOften = sync.OnceFunc(func() { debug.SetGCPercent(100) })

// heapCharged counts the pipes, sockets and other objects that the guest holds.
func heapCharged() int64 {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	if metrics.Read(heap); heap[0].Value.Uint64() > freeHeap/2 {
		collectOften()
	}
	return max(int64(heap[0].Value.Uint64())-freeHeap, 0)
}

// reclaim stops the guest and frees what it can. If that is not enough, it kills
// a process and returns it.
func (s *sentry) reclaim(limit int64) *kernel.ThreadGroup {
	s.reclaiming.Store(true)
	defer s.reclaiming.Store(false)
	s.busy.Lock()
	defer s.busy.Unlock()
	s.pause()
	defer s.kernel.Unpause()
	if err := s.flushDisks(false); err != nil {
		log.Warningf("write back mapped files: %v", err)
	}
	if heapCharged() > 0 {
		debug.FreeOSMemory()
	}
	if s.memory.AwaitRelease(); s.memoryUsed() <= limit {
		return nil
	}
	return s.killLargest()
}

// footprint returns the kilobytes that a process keeps in the guest's memory,
// which its resident size overstates by the files that it has mapped.
func footprint(ctx context.Context, m *mm.MemoryManager) (total uint64) {
	var smaps bytes.Buffer
	m.ReadSmapsDataInto(ctx, &smaps)
	counted := ""
	for line := range strings.Lines(smaps.String()) {
		switch f := append(strings.Fields(line), "", ""); {
		case f[0] == counted:
			n, _ := strconv.ParseUint(f[1], 10, 64)
			total += n
		case f[1] == "rw-s":
			counted = "Rss:"
		case !strings.HasSuffix(f[0], ":"):
			counted = "Anonymous:"
		}
	}
	return total
}

// killLargest needs the guest to be paused.
func (s *sentry) killLargest() *kernel.ThreadGroup {
	var (
		victim  *kernel.Task
		largest uint64
		seen    = map[*mm.MemoryManager]bool{nil: true}
	)
	for _, t := range s.kernel.RootPIDNamespace().Tasks() {
		if m := t.MemoryManager(); !seen[m] && t.ThreadGroup() != s.kernel.GlobalInit() {
			seen[m] = true
			if size := footprint(s.kernel.SupervisorContext(), m); size > largest {
				victim, largest = t, size
			}
		}
	}
	if victim == nil {
		return nil
	}
	process := victim.ThreadGroup()
	s.server.Tell(ipc.Event{Killing: process.Leader().Name()})
	// It fails only if the process has ended by itself.
	_ = s.kernel.SendExternalSignalThreadGroup(process, kernel.SignalInfoPriv(linux.SIGKILL))
	return process
}

// countingAbsent has sysinfo count as used the pages that are still in their checkpoint.
func (s *sentry) countingAbsent(sysinfo kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		var info linux.Sysinfo
		if _, _, err := sysinfo(t, number, args); err != nil {
			return 0, nil, err
		} else if _, err := info.CopyIn(t, args[0].Pointer()); err != nil {
			return 0, nil, err
		}
		info.FreeRAM -= min(uint64(s.memory.Unloaded()), info.FreeRAM)
		_, err := info.CopyOut(t, args[0].Pointer())
		return 0, nil, err
	}
}

package sentry

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// meter keeps the counters of a plane.Usage.
type meter struct {
	diskChanges, effects atomic.Uint64

	mu         sync.Mutex
	cpuAtStart time.Duration
	activity   uint64 // when last read
	wakes      uint64
	// A stop wakes each waiting task, which then waits again. That is not the guest's doing.
	excused      uint64
	excusedUntil time.Time
}

// excuse discounts the wakes that will follow a stop, which is about to end.
func (s *sentry) excuse() {
	const wakesPerTask, settling = 4, 100 * time.Millisecond
	s.usage()
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	s.meter.excused = wakesPerTask * uint64(s.kernel.RootPIDNamespace().NumTasks())
	s.meter.excusedUntil = time.Now().Add(settling)
}

func (s *sentry) startMeter() {
	_, s.meter.activity = s.processes.census(s.kernel)
	s.meter.cpuAtStart = s.cpuUsed()
	s.excuse()
}

func (s *sentry) cpuUsed() time.Duration {
	used := s.kernel.CPUStats()
	return used.UserTime + used.SysTime
}

func (s *sentry) usage() plane.Usage {
	m := &s.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	count, activity := s.processes.census(s.kernel)
	change := max(activity, m.activity) - min(activity, m.activity) // it falls when a zombie is reaped
	excused := min(change, m.excused)
	m.activity, m.wakes, m.excused = activity, m.wakes+change-excused, m.excused-excused
	if time.Now().After(m.excusedUntil) {
		m.excused = 0
	}
	used, capacity := s.root.Disk.Usage()
	return plane.Usage{
		Memory: s.memoryUsed(), Disk: max(used-(capacity-s.shape.Disk), 0), Processes: count,
		CPU: s.cpuUsed() - m.cpuAtStart, Wakes: m.wakes, DiskChanges: m.diskChanges.Load(), Effects: m.effects.Load(),
	}
}

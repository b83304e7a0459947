package driver

import (
	"sync"
	"time"
)

const (
	// A machine that nobody waits for, and one that computes, have their weight divided by these.
	yieldingBy, busyBy = 25, 8
	// A machine is busy if, for at least busyWindow, it has wanted half a core or used up its
	// quota once in every throttledEvery. A guest's own clock misses much of a fork bomb's work.
	busyWindow, throttledEvery = time.Second, 500 * time.Millisecond
	// A machine in the idle class is pinged this often, and starves if it takes as long to
	// answer with CPU quota to spare. It then stays out of that class for starvedRest.
	pingEvery, starvedRest = 100 * time.Millisecond, 30 * time.Second
)

// share is a machine's claim on the CPU when the host has too little. At equal weights, a neighbour
// that wants every core would double the time of a short command or of a checkpoint's pause.
// Busy machines have all that the others leave.
//
// However low its weight, a busy machine keeps its core, and a neighbour's threads crowd on
// the others. So it is also put in the idle class, for as long as it does not starve there.
type share struct {
	group interface {
		DivideWeight(by int) error
		SetIdle(idle bool) error
		Throttles() (int, error)
	}
	ping func() error

	mu             sync.Mutex
	yielding, busy bool
	by             int // as last set, or 0
	idle, watched  bool
	starved        time.Time
	since          time.Time
	cpu            time.Duration // used by then
	throttles      int           // counted by then
}

func (s *share) yield(yes bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.yielding = yes
	s.apply()
}

// observe takes a reading of the CPU time that the guest has used.
func (s *share) observe(now time.Time, cpu time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if span := now.Sub(s.since); span >= busyWindow {
		throttles := s.recount(s.throttles)
		s.busy = cpu-s.cpu >= span/2 || time.Duration(throttles-s.throttles)*throttledEvery >= span
		s.since, s.cpu, s.throttles = now, cpu, throttles
		s.apply()
	}
}

// restore gives back the full weight, for an end that somebody waits for.
func (s *share) restore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.yielding, s.busy = false, false
	s.apply()
}

func (s *share) apply() {
	by := 1
	if s.yielding {
		by = yieldingBy
	} else if s.busy {
		by = busyBy
	}
	idle := by == busyBy && time.Since(s.starved) >= starvedRest
	if by == max(s.by, 1) && idle == s.idle {
		return
	}
	// A failure is only a matter of speed.
	if s.idle {
		_ = s.group.SetIdle(false)
	}
	_ = s.group.DivideWeight(by)
	if s.by, s.idle = by, idle && s.group.SetIdle(true) == nil; s.idle && !s.watched {
		s.watched = true
		go s.watch()
	}
}

// watch pings the machine until it has left the idle class, or ended.
func (s *share) watch() {
	for s.keepWatching() {
		if s.probe() != nil {
			return
		}
	}
}

// probe pings the machine once. One that uses up its quota is slow in any class, as a fork bomb
// is, so that is not starving. Looks are two periods of the quota apart, so each covers a whole one.
func (s *share) probe() error {
	throttles := s.recount(0)
	time.Sleep(pingEvery)
	answer := make(chan error, 1)
	go func() { answer <- s.ping() }()
	for patience := pingEvery; ; patience = 2 * pingEvery {
		select {
		case err := <-answer:
			return err
		case <-time.After(patience):
			before := throttles
			if throttles = s.recount(before); throttles == before {
				s.starve()
			}
		}
	}
}

// recount returns the group's throttled periods. A count that cannot be read stands still.
func (s *share) recount(last int) int {
	if count, err := s.group.Throttles(); err == nil {
		return count
	}
	return last
}

func (s *share) keepWatching() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched = s.idle
	return s.watched
}

func (s *share) starve() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starved = time.Now()
	s.apply()
}

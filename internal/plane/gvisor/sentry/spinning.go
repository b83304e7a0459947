package sentry

import (
	"sync"
	"time"
)

const (
	// guestSpin is how long a guest's thread spins for its kernel before it sleeps.
	guestSpin = 40 * time.Microsecond
	// maxStalls is how far stalled switches may outnumber the others.
	maxStalls = 6
	// A rest lasts from most of one short command to about fifty.
	minRest, maxRest = 64, 4096
)

// spinning judges whether it pays to spin. It does not while the host keeps a guest and
// its kernel on one core, as it may when it is busy or saves power: each then waits
// out the other's spin, and a switch takes three times as long as one that sleeps.
type spinning struct {
	mu     sync.Mutex
	stalls int
	rest   int // how many more switches will sleep
	term   int // the last rest, less what has gone well since
}

// pays reports whether the next switch should spin.
func (s *spinning) pays() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rest == 0 {
		return true
	}
	s.rest--
	return false
}

// observe takes the time of a switch that spun, from one system call to the next.
func (s *spinning) observe(took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if took < guestSpin {
		s.stalls, s.term = max(s.stalls-1, 0), s.term-s.term/16
	} else if s.stalls++; s.stalls == maxStalls {
		s.term = min(max(4*s.term, minRest), maxRest)
		s.stalls, s.rest = 0, s.term
	}
}

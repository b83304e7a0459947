package sentry

import (
	"testing"
	"time"
)

// spun makes n switches, of which one that spins takes as long as took says, and counts those.
func spun(s *spinning, n int, took func(i int) time.Duration) (count int) {
	for i := range n {
		if s.pays() {
			s.observe(took(i))
			count++
		}
	}
	return count
}

func stalled(int) time.Duration { return 4 * guestSpin }
func quick(int) time.Duration   { return guestSpin / 4 }

func TestSpinningGoesOnThroughSomeSlowSwitches(t *testing.T) {
	computing := func(i int) time.Duration {
		if i%10 < 4 {
			return stalled(i)
		}
		return quick(i)
	}
	if n := spun(new(spinning), 10_000, computing); n != 10_000 {
		t.Errorf("%d of 10,000 switches spun", n)
	}
}

func TestSpinningThatStallsIsSeldomTried(t *testing.T) {
	s := new(spinning)
	if n := spun(s, minRest, stalled); n != maxStalls {
		t.Errorf("%d switches of the first command stalled, want %d", n, maxStalls)
	}
	if n := spun(s, 100_000, stalled); n == 0 || n > 200 {
		t.Errorf("%d of 100,000 switches spun", n)
	}
}

func TestSpinningComesBackAndForgets(t *testing.T) {
	s := new(spinning)
	spun(s, 100_000, stalled)
	if n := spun(s, maxRest+200, quick); n < 200 {
		t.Fatalf("only %d switches spun once that was quick", n)
	}
	spun(s, maxStalls, stalled)
	if n := spun(s, minRest+1, quick); n != 1 {
		t.Errorf("%d switches spun after the shortest rest, want 1", n)
	}
}

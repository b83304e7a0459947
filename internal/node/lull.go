package node

import (
	"context"
	"sync"
	"time"
)

const (
	// maxHold is how long one piece of a user's work holds background work back.
	// Anything slower would not notice it.
	maxHold = 500 * time.Millisecond
	// minLull is how long nothing must be held. It bridges a client's round trip
	// between the requests of a burst.
	minLull = 2 * time.Millisecond
	// maxDelay is the longest that background work waits on a busy node.
	maxDelay = 600 * time.Millisecond
)

// lull finds the moments in which background work takes no CPU from a request
// that somebody is waiting for.
type lull struct {
	mu       sync.Mutex
	holds    int
	released time.Time
	changed  chan struct{} // made by a waiter; closed when holds leaves or reaches zero
}

// hold delays background work until release is called, or for maxHold.
func (l *lull) hold() (release func()) {
	l.add(1)
	drop := func() { l.add(-1) }
	timer := time.AfterFunc(maxHold, drop)
	return func() {
		if timer.Stop() {
			drop()
		}
	}
}

func (l *lull) add(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	was := l.holds
	l.released = time.Now()
	if l.holds += n; l.changed != nil && (was == 0 || l.holds == 0) {
		close(l.changed)
		l.changed = nil
	}
}

// now reports whether there is a lull.
func (l *lull) now() bool { return l.lasted(minLull) }

// lasted reports whether nothing has been held for d.
func (l *lull) lasted(d time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holds == 0 && time.Since(l.released) >= d
}

// wait returns in the next lull, after maxDelay, or when the context ends.
func (l *lull) wait(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxDelay)
	defer cancel()
	for {
		var quiet <-chan time.Time
		l.mu.Lock()
		if l.holds == 0 {
			quiet = time.After(minLull)
		}
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		changed := l.changed
		l.mu.Unlock()
		select {
		case <-changed:
		case <-quiet:
			return
		case <-ctx.Done():
			return
		}
	}
}

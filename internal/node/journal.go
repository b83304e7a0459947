package node

import "sync"

// journal makes one sandbox's reports in order, on a goroutine that exists only
// while there are some.
type journal struct {
	tasks *sync.WaitGroup

	mu    sync.Mutex
	queue []func() // the first is in progress
}

func (j *journal) add(report func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.queue = append(j.queue, report); len(j.queue) == 1 {
		j.tasks.Go(func() {
			for next := report; next != nil; next = j.advance() {
				next()
			}
		})
	}
}

func (j *journal) advance() (next func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.queue[0], j.queue = nil, j.queue[1:]; len(j.queue) == 0 {
		return nil
	}
	return j.queue[0]
}

// drain returns once every report so far has been made.
func (j *journal) drain() {
	done := make(chan struct{})
	j.mu.Lock()
	if len(j.queue) == 0 {
		close(done)
	} else {
		j.queue = append(j.queue, func() { close(done) })
	}
	j.mu.Unlock()
	<-done
}

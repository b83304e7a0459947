package gvisor

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"
)

// refillDelay keeps the work of a refill away from a new machine's first command.
const refillDelay = 50 * time.Millisecond

// parking keeps kernels that are ready for any guest.
type parking struct {
	size     int
	spawn    func() (*kernel, error)
	spawning chan struct{} // more at once than there are cores would only delay the first
	wanted   chan struct{}
	stop     chan struct{}
	stopped  sync.WaitGroup

	mu    sync.Mutex
	ready []*kernel
}

func newParking(size int, spawn func() (*kernel, error)) *parking {
	return &parking{
		size: size, spawn: spawn,
		spawning: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), wanted: make(chan struct{}, 1), stop: make(chan struct{}),
	}
}

// open parks first, and starts to fill up.
func (p *parking) open(first *kernel) {
	p.ready = append(p.ready, first)
	p.refill()
	p.stopped.Go(func() {
		for {
			select {
			case <-p.stop:
				return
			case <-p.wanted:
			}
			select {
			case <-p.stop:
				return
			case <-time.After(refillDelay):
				p.fill()
			}
		}
	})
}

// refill asks for the kernels that were taken to be replaced.
func (p *parking) refill() {
	select {
	case p.wanted <- struct{}{}:
	default:
	}
}

// fill gives way to any start, which asks for another refill when it is done.
func (p *parking) fill() {
	for p.count() < p.size && len(p.wanted)+len(p.spawning) == 0 {
		k, err := p.spawn()
		if err != nil {
			slog.Warn("no kernel could be kept ready", "error", err)
			return
		}
		p.mu.Lock()
		p.ready = append(p.ready, k)
		p.mu.Unlock()
		select {
		case <-p.stop:
			return
		default:
		}
	}
}

func (p *parking) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.ready)
}

// take returns a parked kernel, or else a new one.
func (p *parking) take(ctx context.Context) (*kernel, error) {
	for k := p.pop(); k != nil; k = p.pop() {
		if k.alive() {
			return k, nil
		}
		slog.Warn("a parked kernel died", "error", errors.Join(k.death(), k.remove(ctx)))
	}
	select {
	case p.spawning <- struct{}{}:
		defer func() { <-p.spawning }()
		return p.spawn()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *parking) pop() (k *kernel) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.ready) > 0 {
		k, p.ready = p.ready[0], p.ready[1:]
	}
	return k
}

func (p *parking) close() (err error) {
	close(p.stop)
	p.stopped.Wait()
	for k := p.pop(); k != nil; k = p.pop() {
		err = errors.Join(err, k.remove(context.Background()))
	}
	return err
}

package agent

import (
	"errors"
	"sync"
	"syscall"
)

// reaper waits for every child: commands, and the orphans that init inherits.
type reaper struct {
	mu      sync.Mutex // held from a fork until its pid is in waiting
	waiting map[int]func(syscall.WaitStatus)
}

// startReaper returns a reaper that calls afterOrphans whenever it reaped some.
func startReaper(afterOrphans func()) *reaper {
	r := &reaper{waiting: map[int]func(syscall.WaitStatus){}}
	signals := childSignals()
	go func() {
		for range signals {
			if r.reap() {
				afterOrphans()
			}
		}
	}()
	return r
}

// spawn starts a program, and has exited called once when it ends.
func (r *reaper) spawn(path string, argv []string, attr *syscall.ProcAttr, exited func(syscall.WaitStatus)) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(path, argv, attr)
	if err == nil {
		r.waiting[pid] = exited
	}
	return pid, err
}

// reap collects the children that have ended, and reports whether any was an orphan.
func (r *reaper) reap() (orphans bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if pid <= 0 {
			return orphans
		}
		exited := r.waiting[pid]
		switch {
		case status.Stopped(): // it asked to be traced by its parent
		case exited == nil:
			orphans = true
		default:
			delete(r.waiting, pid)
			exited(status)
		}
	}
}

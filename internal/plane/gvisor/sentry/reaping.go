package sentry

import (
	"slices"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// maxCalls bounds the calls that are remembered, since some are never reaped.
const maxCalls = 64

// call is a process whose start was held.
type call struct {
	pid             int
	process, parent *kernel.ThreadGroup
}

// reapers holds the parents that reap a call which a checkpoint preceded.
type reapers struct {
	mu          sync.Mutex
	held, calls []call // at the present gate; checkpointed there
	stopping    bool
	// Gates are heard once the server has asked for their events. Until then it
	// cannot have meant to open them.
	unheard, heard []func()
}

// starting notes a held start, unless it only happens to share the first one's gate.
func (r *reapers) starting(t *kernel.Task, parent *kernel.ThreadGroup, first bool) {
	c := call{int(t.Kernel().RootPIDNamespace().IDOfThreadGroup(t.ThreadGroup())), t.ThreadGroup(), parent}
	r.mu.Lock()
	defer r.mu.Unlock()
	if first {
		r.held = []call{c}
	} else if len(r.held) > 0 && len(r.held) < maxCalls && r.held[0].parent == parent {
		r.held = append(r.held, c)
	}
}

func (r *reapers) checkpointed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls, r.held = append(r.calls, r.held...), nil
	r.calls = slices.Delete(r.calls, 0, max(len(r.calls)-maxCalls, 0))
}

// hear precedes a flush that the server asked for.
func (r *reapers) hear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard, r.unheard = append(r.heard, r.unheard...), nil
}

// letGo is for when the server wants no checkpoint of what it has heard.
func (r *reapers) letGo() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = nil
	r.open()
}

func (r *reapers) open() {
	for _, open := range r.heard {
		open()
	}
	r.heard = nil
}

// pause stops the kernel, and lets the reapers go only once they can run no further.
func (r *reapers) pause(k *kernel.Kernel) {
	r.mu.Lock()
	r.stopping = true
	waiting := len(r.heard)+len(r.unheard) > 0
	r.mu.Unlock()
	if waiting {
		k.TaskSet().BeginExternalStop()
		defer k.TaskSet().EndExternalStop()
		r.hear()
		r.mu.Lock()
		r.open()
		r.mu.Unlock()
	}
	k.Pause()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopping = false
}

// reaped returns a call that t has just reaped and the gate to wait for, or nil.
func (r *reapers) reaped(t *kernel.Task) (pid int, gate chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = slices.DeleteFunc(r.calls, func(c call) bool {
		gone := c.parent == t.ThreadGroup() && t.Kernel().RootPIDNamespace().IDOfThreadGroup(c.process) == 0
		if gone {
			pid = c.pid
		}
		return gone
	})
	if pid == 0 || r.stopping {
		return 0, nil
	}
	gate = make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	r.unheard = append(r.unheard, open)
	time.AfterFunc(plane.MaxHold, open)
	return pid, gate
}

// reaping wraps wait4 and waitid. Their wait cannot be interrupted, since the
// child's SIGCHLD would end it at once.
func (p *processes) reaping(wait kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		n, control, err := wait(t, number, args)
		if err != nil {
			return n, control, err
		}
		if pid, gate := p.reapers.reaped(t); gate != nil {
			p.add(plane.ProcessEvent{Kind: plane.Reaped, At: time.Now(), PID: pid})
			go p.flush()
			t.UninterruptibleSleepStart()
			<-gate
			t.UninterruptibleSleepFinish()
		}
		return n, control, nil
	}
}

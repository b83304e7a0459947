package sentry

import (
	"strings"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/mm"
	"gvisor.dev/gvisor/pkg/usermem"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// heritage is the processes that came with the checkpoint, and are yet to be
// reported. That is left until an exit, since reading their arguments would make
// every restore wait for their memory.
type heritage struct {
	since     time.Time
	mu        sync.Mutex // held while they are reported, which keeps ancestors first
	processes sync.Map   // of *kernel.ThreadGroup
}

// inherit precedes the kernel's start.
func (p *processes) inherit(k *kernel.Kernel) {
	p.heritage.since = time.Now()
	for _, g := range k.RootPIDNamespace().ThreadGroups() {
		if g != k.GlobalInit() && g.Execed() {
			p.heritage.processes.Store(g, nil)
		}
	}
}

// exiting wraps exit_group, the last moment at which a process has its arguments.
func (p *processes) exiting(exit kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if _, ok := p.heritage.processes.Load(t.ThreadGroup()); ok {
			p.heritage.mu.Lock()
			p.introduce(t, t)
			p.heritage.mu.Unlock()
		}
		return exit(t, number, args)
	}
}

func (p *processes) introduce(caller, t *kernel.Task) {
	if parent := t.Parent(); parent != nil {
		p.introduce(caller, parent)
	}
	if _, ok := p.heritage.processes.LoadAndDelete(t.ThreadGroup()); ok {
		e := starting(t, plane.Inherited, argvOf(caller, t))
		e.At = p.heritage.since
		p.add(e)
	}
}

func argvOf(caller, t *kernel.Task) []string {
	var memory *mm.MemoryManager
	t.WithMuLocked(func(t *kernel.Task) { memory = t.MemoryManager() })
	if memory == nil || !memory.IncUsers() {
		return nil
	}
	defer memory.DecUsers(caller)
	start := memory.ArgvStart()
	b := make([]byte, min(memory.ArgvEnd()-start, plane.MaxArgv))
	n, _ := memory.CopyIn(caller, start, b, usermem.IOOpts{IgnorePermissions: true})
	return strings.Split(strings.TrimSuffix(string(b[:n]), "\x00"), "\x00")
}

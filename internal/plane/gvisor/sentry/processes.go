package sentry

import (
	"slices"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/seccheck"
	pb "gvisor.dev/gvisor/pkg/sentry/seccheck/points/points_go_proto"
	"gvisor.dev/gvisor/pkg/sentry/usage"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// gather is how long events wait for others, unless a process waits for them.
const gather = 20 * time.Millisecond

// processes reports the guest's processes to the server, and holds their starts.
// It is a seccheck.Sink.
type processes struct {
	seccheck.SinkDefaults
	report   func([]plane.ProcessEvent)
	sending  sync.Mutex // keeps reports in order
	reapers  reapers
	heritage heritage

	mu      sync.Mutex // gVisor may hold any lock when it is taken
	events  []plane.ProcessEvent
	armed   bool
	holding chan struct{} // closed to let the held processes go
	ended   uint64        // the activity of those that have exited
}

func watchProcesses(report func([]plane.ProcessEvent)) *processes {
	p := &processes{report: report}
	pid := seccheck.FieldSet{Context: seccheck.MakeFieldMask(seccheck.FieldCtxtThreadGroupID)}
	seccheck.Global.AppendSink(p, []seccheck.PointReq{{Pt: seccheck.PointExecve}, {Pt: seccheck.PointExitNotifyParent, Fields: pid}})
	return p
}

func (*processes) Name() string { return "numinous" }

func (p *processes) Execve(ctx context.Context, _ seccheck.FieldSet, info *pb.ExecveInfo) error {
	t := kernel.TaskFromContext(ctx)
	p.heritage.processes.Delete(t.ThreadGroup())
	p.add(starting(t, plane.Started, info.GetArgv()))
	return nil
}

// ExitNotifyParent runs under the lock that guards the fields that it reads.
func (p *processes) ExitNotifyParent(ctx context.Context, _ seccheck.FieldSet, info *pb.ExitNotifyParentInfo) error {
	process, status := kernel.TaskFromContext(ctx).ThreadGroup(), linux.WaitStatus(info.GetExitStatus())
	used := process.CPUStats()
	p.mu.Lock()
	p.ended += activity(used) + 1
	p.mu.Unlock()
	if !*reach.Field[*bool](process, "execed") {
		return nil
	}
	used.Accumulate(*reach.Field[*usage.CPUStats](process, "childCPUStats"))
	e := plane.ProcessEvent{
		Kind: plane.Exited, At: time.Now(), PID: int(info.GetContextData().GetThreadGroupId()), CPU: used.UserTime + used.SysTime,
		PeakMemory: int64(max(*reach.Field[*uint64](process, "maxRSS"), *reach.Field[*uint64](process, "childMaxRSS"))),
	}
	if status.Signaled() {
		e.ExitCode = 128 + int(status.TerminationSignal())
	} else {
		e.ExitCode = int(status.ExitStatus())
	}
	p.add(e)
	return nil
}

func starting(t *kernel.Task, kind plane.EventKind, argv []string) plane.ProcessEvent {
	ids := t.Kernel().RootPIDNamespace()
	e := plane.ProcessEvent{Kind: kind, At: time.Now(), PID: int(ids.IDOfThreadGroup(t.ThreadGroup())), Parent: plane.AgentPID, Argv: plane.CutArgv(argv, plane.MaxArgv)}
	for parent := t.Parent(); parent != nil; parent = parent.Parent() {
		if parent.ThreadGroup().Execed() {
			e.Parent = int(ids.IDOfThreadGroup(parent.ThreadGroup()))
			break
		}
	}
	return e
}

func (p *processes) add(e plane.ProcessEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch n := len(p.events); {
	case n < ipc.MaxEvents-1:
		p.events = append(p.events, e)
		if n == 0 {
			time.AfterFunc(gather, p.flush)
		}
	case n < ipc.MaxEvents:
		p.events = append(p.events, plane.ProcessEvent{Kind: plane.Dropped, At: e.At})
	}
}

// flush returns once the server has every event so far.
func (p *processes) flush() {
	p.sending.Lock()
	defer p.sending.Unlock()
	p.mu.Lock()
	events := p.events
	p.events = nil
	p.mu.Unlock()
	if len(events) > 0 {
		p.report(events)
	}
}

// hold lets held processes go, and says whether to hold the next.
func (p *processes) hold(next bool) {
	p.reapers.letGo()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = next
	p.release(p.holding)
}

// checkpointed lets held processes go, since the guest has stopped in front of them.
func (p *processes) checkpointed() {
	p.reapers.checkpointed()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(p.holding)
}

func (p *processes) release(gate chan struct{}) {
	if gate != nil && gate == p.holding {
		close(gate)
		p.holding = nil
	}
}

// gate returns what a start must wait for, if anything, and whether it is the first to.
func (p *processes) gate() (gate chan struct{}, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first = p.armed; first {
		gate := make(chan struct{})
		p.armed, p.holding = false, gate
		time.AfterFunc(plane.MaxHold, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.release(gate)
		})
	}
	return p.holding, first
}

// gated wraps execve. Once one process is held so are all others, such as the
// rest of its pipeline. A checkpoint interrupts the wait, so a copy starts the
// program afresh.
func (p *processes) gated(execve kernel.SyscallFn, argv int) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		parent := t.Parent()
		if parent == nil || parent.ThreadGroup() == t.Kernel().GlobalInit() {
			return execve(t, number, args)
		}
		gate, first := p.gate()
		if gate != nil {
			p.reapers.starting(t, parent.ThreadGroup(), first)
		}
		if first {
			words, _ := t.CopyInVector(args[argv].Pointer(), 128<<10, 2<<20) // execve reports any fault
			p.add(starting(t, plane.Held, words))
			go p.flush()
		}
		if gate != nil && t.Block(gate) != nil {
			return 0, nil, linuxerr.ERESTARTNOINTR
		}
		return execve(t, number, args)
	}
}

// activity grows whenever a process runs.
func activity(used usage.CPUStats) uint64 {
	return used.VoluntarySwitches + uint64((used.UserTime+used.SysTime)/time.Millisecond)
}

// census counts the processes other than the agent, and sums all their activity so far.
func (p *processes) census(k *kernel.Kernel) (count int, total uint64) {
	live := slices.DeleteFunc(k.RootPIDNamespace().ThreadGroups(), func(g *kernel.ThreadGroup) bool { return g == k.GlobalInit() })
	for _, g := range live {
		total += activity(g.CPUStats())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(live), total + p.ended
}

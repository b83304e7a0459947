package sentry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/pipefs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/limits"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/usermem"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// A swap may take swapPatience, and a second for each swapRate bytes.
const (
	swapPatience = 30 * time.Second
	swapRate     = 1 << 30
)

// handleWithGPU is handle, in a machine that has cards. For a checkpoint it leaves
// them, and comes back once it runs again.
func (s *sentry) handleWithGPU(c command) (r reply, err error) {
	g, since := s.gpu, time.Now()
	switch op := c.Body.Op; {
	case op == ipc.Enter:
		err = s.whilePaused(s.enter)
		g.entered = g.entered || err == nil
	case op == ipc.Leave:
		err = s.whilePaused(s.leave)
		g.entered = g.entered && err != nil
	case op == ipc.Freeze && !c.Body.DiskOnly:
		s.pause() // so that nothing happens between leaving and saving; no pause can end before the Thaw
		g.holding = true
		pinned := s.whilePaused(s.leave)
		g.state = g.describe(s.kernel)
		r.Body, err = s.freeze(pinned != nil)
		if s.frozen.since = since; pinned != nil {
			s.frozen.noMemory = pinned
		}
	case op == ipc.Thaw:
		r, err = s.handle(c)
		if since = time.Now(); g.holding {
			g.holding = false
			s.unpause()
		}
		s.comeBack()
		r.Body.GPUState, r.Body.Paused = g.state, r.Body.Paused+time.Since(since)
	case op == ipc.Resume:
		r, err = s.handle(c)
		s.comeBack()
	default:
		r, err = s.handle(c)
	}
	return r, err
}

// whilePaused calls f with the guest stopped, and with no other stop able to begin but the throttle's.
func (s *sentry) whilePaused(f func() error) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	s.pause()
	defer s.unpause()
	return f()
}

// comeBack undoes a checkpoint's leave, unless the machine is paused: it is likely to be destroyed next.
func (s *sentry) comeBack() {
	g := s.gpu
	if !g.entered || g.closedGate() == nil {
		return
	}
	if err := s.whilePaused(func() error {
		if s.stops() > 1 {
			return nil
		}
		return s.enter()
	}); err != nil {
		log.Warningf("the machine stays off its cards until its next checkpoint: %v", err)
	}
}

// stops counts the stops of the whole guest, but for the throttle's.
func (s *sentry) stops() int {
	s.gpu.mu.Lock()
	defer s.gpu.mu.Unlock()
	return s.stopsLocked()
}

func (s *sentry) stopsLocked() int {
	n := int(*reach.Field[*int32](s.kernel.TaskSet(), "stopCount"))
	if s.gpu.throttled {
		n--
	}
	return n
}

// leave parks the processes that use the driver. The guest could have replaced the
// helper, so the ledger alone says whether that has worked.
func (s *sentry) leave() error {
	g := s.gpu
	if g.closedGate() != nil {
		return nil
	}
	if g.ledger.Occupied() {
		if g.NoSwap != "" {
			return fmt.Errorf("%w: %s", plane.ErrPinned, g.NoSwap)
		} else if g.ledger.HasManaged() { // the driver may break a process that it fails to save
			return fmt.Errorf("%w: a process has managed memory", plane.ErrPinned)
		}
		g.savedOn = g.UUIDs
		g.swapped.Store(g.ledger.Used())
		g.park(driverUsers(s.kernel))
		err := s.runHelper("save")
		if err == nil && g.ledger.Occupied() {
			err = errors.New("a process keeps memory or work on the card, as with managed or IPC memory")
		}
		if err != nil {
			if err := s.enter(); err != nil {
				log.Warningf("undo a failed save of device memory: %v", err)
			}
			return fmt.Errorf("%w: %w", plane.ErrPinned, err)
		}
	}
	g.setGate(false)
	return nil
}

// enter opens the gate, and puts the parked processes back on the cards.
func (s *sentry) enter() error {
	g := s.gpu
	g.setGate(true)
	if len(g.living()) > 0 {
		args := []string{"load"}
		if !slices.Equal(g.savedOn, g.UUIDs) {
			for i, uuid := range g.savedOn {
				args = append(args, uuid+"="+g.UUIDs[i])
			}
		}
		if err := s.runHelper(args...); err != nil {
			g.setGate(g.ledger.Occupied()) // a closed gate promises that nothing is on the cards
			return fmt.Errorf("restore device memory: %w", err)
		}
	}
	g.park(nil)
	g.swapped.Store(0)
	return nil
}

// park replaces the parked processes. The driver unmaps their device memory, so a
// thread that touches it is made to wait, as runsc has it, and not killed.
func (g *gpu) park(processes []*kernel.ThreadGroup) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range processes {
		p.SigsegvLock()
	}
	for _, p := range g.parked {
		p.SigsegvUnlock()
	}
	g.parked = processes
}

// runHelper runs numinous-gpu on the parked processes, in a paused guest. A thread of
// each does the work, so they run meanwhile. No other process does.
func (s *sentry) runHelper(args ...string) error {
	g, k, ctx := s.gpu, s.kernel, s.kernel.SupervisorContext()
	parked := g.living()
	for _, p := range parked {
		args = append(args, fmt.Sprint(p.ID()))
	}
	for _, t := range k.RootPIDNamespace().Tasks() {
		if !slices.Contains(parked, t.ThreadGroup()) {
			t.BeginExternalStop()
			defer t.EndExternalStop()
		}
	}
	output, input, err := pipefs.NewConnectedPipeFDs(ctx, k.PipeMount(), linux.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer output.DecRef(ctx)
	defer input.DecRef(ctx)
	helper, err := s.createHelper(args, input)
	if err != nil {
		return fmt.Errorf("start numinous-gpu: %w", err)
	}

	defer s.liftStops()()
	k.StartProcess(helper)
	patience := swapPatience + time.Duration(g.swapped.Load()/swapRate)*time.Second
	defer time.AfterFunc(patience, func() { _ = k.SendExternalSignalThreadGroup(helper, kernel.SignalInfoPriv(linux.SIGKILL)) }).Stop()
	helper.WaitExited()
	if status := helper.ExitStatus(); status != 0 {
		text := make([]byte, 300)
		n, _ := output.Read(ctx, usermem.BytesIOSequence(text), vfs.ReadOptions{})
		return errors.New(cmp.Or(strings.Join(strings.Fields(plane.CutText(string(text[:n]), len(text))), " "), "numinous-gpu ended: "+status.String()))
	}
	return nil
}

func (s *sentry) createHelper(args []string, output *vfs.FileDescription) (*kernel.ThreadGroup, error) {
	k, ctx := s.kernel, s.kernel.SupervisorContext()
	resources, err := limits.NewLinuxLimitSet()
	if err != nil {
		return nil, err
	}
	table := k.NewFDTable()
	defer table.DecRef(ctx)
	if _, err := table.NewFDs(ctx, 0, []*vfs.FileDescription{output, output, output}, kernel.FDFlags{}); err != nil {
		return nil, err
	}
	helper, _, err := k.CreateProcess(kernel.CreateProcessArgs{
		Argv: append([]string{driverDir + "/bin/numinous-gpu"}, args...), Envv: []string{"LD_LIBRARY_PATH=" + driverDir + "/lib64", "GOMAXPROCS=1"},
		// The agent's, since a guest that replaces the helper must gain nothing by it.
		Credentials: k.GlobalInit().Leader().Credentials(), Origin: kernel.OriginExec,
		FDTable: table, Umask: 0o022, Limits: resources, MaxSymlinkTraversals: linux.MaxSymlinkTraversals,
		UTSNamespace: k.RootUTSNamespace(), IPCNamespace: k.RootIPCNamespace(), PIDNamespace: k.RootPIDNamespace(),
	})
	return helper, err
}

// liftStops ends every stop of the whole guest, until restore.
func (s *sentry) liftStops() (restore func()) {
	g, tasks := s.gpu, s.kernel.TaskSet()
	g.mu.Lock()
	defer g.mu.Unlock()
	stops := s.stopsLocked()
	if g.swapping = true; g.throttled {
		tasks.EndExternalStop()
	}
	for range stops {
		tasks.EndExternalStop()
	}
	return func() {
		for range stops {
			s.pause()
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.swapping = false; g.throttled {
			tasks.BeginExternalStop()
		}
	}
}

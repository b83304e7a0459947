// Package sentry is the kernel process of one machine: gVisor's kernel,
// unmodified, with our loader around it in place of runsc.
//
// The process confines itself before it is told what to run, so the server
// keeps some ready. It ends when the agent exits or, unless it is claimed, when
// the server hangs up.
package sentry

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/gomaxprocs"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/rand"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/platform"
	"gvisor.dev/gvisor/pkg/sentry/platform/systrap"
	sentrytime "gvisor.dev/gvisor/pkg/sentry/time"
	"gvisor.dev/gvisor/pkg/sentry/usage"
	"gvisor.dev/gvisor/pkg/sighandling"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/dirty"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/diskfs"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
	"github.com/numinous-sandbox/numinous/internal/plane/pagetable"
	"github.com/numinous-sandbox/numinous/internal/sysmon"
)

// stateFormat counts the changes to our own types in a saved kernel.
const stateFormat = 1

type (
	command = ipc.Message[ipc.Command]
	reply   = ipc.Message[ipc.Reply]
)

// sentry is the state of the process. Commands are handled one at a time.
type sentry struct {
	server ipc.Server
	packs  *pack.Reader

	kernel  *kernel.Kernel
	memory  *memfile.File
	clocks  *sentrytime.CalibratedClocks
	tracker *dirty.Tracker

	shape     plane.Shape
	processes *processes
	meter     meter
	root      *diskfs.Filesystem
	disks     []*further // changing it takes busy
	network   *network
	gpu       *gpu

	busy       sync.Mutex // held from Freeze to Thaw, and while memory is reclaimed
	frozen     *frozen
	reclaiming atomic.Bool
}

// Run serves the server's commands until it hangs up.
func Run() error {
	time.Local = time.UTC // loading a zone would open a file
	log.SetLevel(log.Warning)
	fingerprint.Store(stateFormat)
	// Writing to a dead server's pipe would otherwise be fatal.
	signal.Ignore(syscall.SIGPIPE)
	s := &sentry{}
	s.server.Connect()
	s.packs = pack.NewRemoteReader(s.server.OpenPack)
	return s.serve()
}

func (s *sentry) handle(c command) (r reply, err error) {
	switch c.Body.Op {
	case ipc.Prepare:
		r.Body, err = s.prepare(c.Body)
	case ipc.Start:
		err = s.start(c.Body.Machine, c.File)
	case ipc.Mount:
		err = s.addDisk(*c.Body.Mount, c.File)
	case ipc.Pause:
		s.pause()
	case ipc.Resume:
		s.unpause()
	case ipc.Collect:
		r.Body.Changed, err = s.collect()
	case ipc.Freeze:
		r.Body, err = s.freeze(c.Body.DiskOnly)
	case ipc.Thaw:
		r, err = s.thaw()
	case ipc.Rejoin:
		r, err = s.rejoin()
	default:
		err = fmt.Errorf("unknown command %d", c.Body.Op)
	}
	return r, err
}

func (s *sentry) prepare(c ipc.Command) (r ipc.Reply, err error) {
	cpuid.Initialize()
	var host *pagetable.Watcher
	if !c.FullCompare {
		if host, err = pagetable.WatchSelf(); err != nil {
			log.Warningf("checkpoints will compare all memory: %v", err)
		}
	}
	if err := errors.Join(rand.Init(), usage.Init(), sighandling.IgnoreChildStop()); err != nil {
		return r, err
	}
	if err := sysmon.Slow(); err != nil {
		log.Warningf("commands will start more slowly: %v", err)
	}
	s.gpu, r.Drivers = newGPU(c.GPU), otherDrivers(c.Driver)
	if err := confine(s.gpu); err != nil {
		return r, fmt.Errorf("confine the kernel: %w", err)
	}
	if err := s.gpu.identify(); err != nil {
		return r, fmt.Errorf("identify the cards: %w", err)
	}
	// This bounds how many threads of one guest process can ever run at once.
	gomaxprocs.SetBase(min(runtime.NumCPU(), plane.MaxVCPU))
	if err := exposeCPU(); err != nil {
		return r, fmt.Errorf("expose the processor: %w", err)
	}
	// Patching call sites costs a short process more than it saves, and most are short.
	trap, err := systrap.New(platform.Options{DisableSyscallPatching: true})
	if err != nil {
		return r, err
	}
	s.memory, err = memfile.New(os.NewFile(ipc.MemoryFD, "memory"))
	if err != nil {
		return r, err
	}
	s.tracker = dirty.New(s.memory, host)
	s.kernel = &kernel.Kernel{Platform: s.tracker.Watch(newHasty(trap)), AllowSUID: true}
	s.kernel.SetMemoryFile(s.memory.MemoryFile)
	s.clocks = sentrytime.NewCalibratedClocks(false)
	s.clocks.Update(false)
	if r.Filter, err = filterSyscalls(trap, s.gpu, c.Filter); err != nil {
		return r, fmt.Errorf("filter system calls: %w", err)
	}
	r.Runtime, r.CPUFeatures, r.Tracks = version(), cpuFeatures().FlagString(), host != nil
	return r, prestart(trap)
}

// prestart makes the host processes for the agent and its first command.
func prestart(p platform.Platform) error {
	for range 2 {
		space, err := p.NewAddressSpace(platform.AddressSpaceOptions{})
		if err != nil {
			return err
		}
		defer space.Release() // to the platform's pool
	}
	return nil
}

func cpuFeatures() cpuid.FeatureSet { return cpuid.HostFeatureSet().UnsetFSGSBASE().Fixed() }

// version names the format of a saved kernel.
func version() string {
	info, _ := debug.ReadBuildInfo()
	for _, module := range info.Deps {
		if module.Path == "gvisor.dev/gvisor" {
			return fmt.Sprintf("gvisor/%s/%s/%d", module.Version, runtime.GOARCH, stateFormat)
		}
	}
	panic("the build does not record gVisor's version")
}

func (s *sentry) start(m *ipc.Machine, diskLog *os.File) error {
	backing := s.openDisk(disk.Options{Root: m.Disk, Log: diskLog, LogID: m.Log})
	s.shape, s.network = m.Shape, &network{offered: s.takeLane}
	s.processes = watchProcesses(func(events []plane.ProcessEvent) { s.server.Tell(ipc.Event{Processes: events}) })
	s.limitProcess(m.Shape)

	begin := s.boot
	if m.Memory != nil {
		begin = s.restore
	}
	if err := begin(m, backing); err != nil {
		return err
	}
	if err := s.attachGPU(m.Memory); err != nil {
		return err
	}
	if err := s.mountDisks(); err != nil {
		return err
	}
	backing.Disk.SetLimit(m.Shape.Disk)
	s.startMeter()
	s.processes.inherit(s.kernel)
	if err := s.kernel.Start(); err != nil {
		return err
	}
	s.memory.Started(s.kernel)
	go s.limitMemory(m.Shape)
	go func() { _ = ipc.NewConn[ipc.Query, ipc.Answer](os.NewFile(ipc.QueriesFD, "queries")).Serve(s.answer) }()
	go func() {
		agent := s.kernel.GlobalInit()
		agent.WaitExited()
		die("the sandbox's init process ended:", agent.ExitStatus())
	}()
	return nil
}

// pause stops every task. A stop cannot be called off, so a task that is stuck
// in the kernel would leave all the others standing for good.
func (s *sentry) pause() {
	const patience = 30 * time.Second
	defer time.AfterFunc(patience, func() { die("a process is stuck in the sandbox's kernel") }).Stop()
	s.processes.reapers.pause(s.kernel)
}

func (s *sentry) unpause() {
	s.excuse()
	s.kernel.Unpause()
}

// die ends the machine. The server reports why.
func die(why ...any) {
	fmt.Fprintln(os.Stderr, why...)
	os.Exit(1)
}

// Package gvisor runs each machine on a gVisor kernel of its own, in a confined
// host process. Package driver is the server's side, and package sentry that process.
package gvisor

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/cgroup"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/nvidia"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/driver"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// Config says how to run machines.
type Config struct {
	Guest string // the path of numinous-guest
	// Parked is the most kernels to keep ready, with no guest yet.
	Parked int
	NVIDIA nvidia.Config

	// FullCompare tracks no writes, as on a host that cannot.
	FullCompare bool
	// Audit checks each checkpoint against all of memory, and fails it if they differ.
	Audit bool
}

// Plane implements plane.Accelerator.
type Plane struct {
	config  Config
	driver  *driver.Driver
	history *history.Store
	agent   pack.Span
	parked  *parking
	ready   ipc.Reply // of the first kernel, before it had a guest
	gpus    gpus

	closing sync.Once
}

// Open returns a plane, having checked that it can start a kernel.
func Open(d *driver.Driver, c Config) (_ *Plane, err error) {
	p := &Plane{config: c, driver: d, history: d.History()}
	if p.agent, _, err = storeFiles(p.history.Packs, map[string]string{"agent": c.Guest}); err != nil {
		return nil, fmt.Errorf("store the guest agent: %w", err)
	}
	first, err := p.spawn(false)
	if err != nil {
		p.history.Packs.Release(p.agent)
		return nil, err
	}
	p.ready = first.Ready
	p.ready.CPUFeatures = allFeatures(p.ready.CPUFeatures, &cpuid.CPU)
	p.parked = startParking(c.Parked, first, p.spawn)
	return p, nil
}

func (p *Plane) spawn(background bool) (*driver.Kernel, error) {
	return p.spawnWith(context.Background(), ipc.Command{Op: ipc.Prepare, Filter: p.ready.Filter, FullCompare: p.config.FullCompare}, background)
}

func (p *Plane) spawnWith(ctx context.Context, prepare ipc.Command, background bool) (*driver.Kernel, error) {
	memory, err := unix.MemfdCreate("numinous-memory", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return p.driver.Spawn(ctx, prepare, os.NewFile(uintptr(memory), "memory"), background)
}

// checkHost refuses memory, which may be nil, that needs another runtime or CPU.
func (p *Plane) checkHost(memory *history.Memory) error {
	if memory == nil {
		return nil
	}
	has := plane.Traits{Runtime: p.ready.Runtime, CPUFeatures: p.ready.CPUFeatures}
	switch saved := (plane.Traits{Runtime: memory.Runtime, CPUFeatures: memory.CPUFeatures}); {
	case saved.Runtime != has.Runtime:
		return fmt.Errorf("%w: it was taken by %s, and this is %s", plane.ErrIncompatible, saved.Runtime, has.Runtime)
	case !has.Restores(saved):
		return fmt.Errorf("%w: it was taken on a CPU with features that this one lacks", plane.ErrIncompatible)
	}
	return nil
}

// Start implements plane.Plane.
func (p *Plane) Start(ctx context.Context, spec plane.Spec) (plane.Machine, error) {
	if err := p.checkHost(spec.From.Memory); err != nil {
		return nil, err
	}
	if err := checkCards(spec); err != nil {
		return nil, err
	}
	defer p.history.Hold(spec.From)()
	if err := p.history.Packs.Verify(spec.From.Packs...); err != nil {
		return nil, err
	}
	launch := driver.Launch{
		Limits: hostLimits(spec.Shape), Runtime: p.ready.Runtime, CPUFeatures: p.ready.CPUFeatures, Agent: p.agent, Audit: p.config.Audit,
	}
	if spec.GPU != nil {
		return p.startWithCards(ctx, spec, launch)
	}
	defer p.parked.refill()
	kernel, err := p.parked.take(ctx)
	if err != nil {
		return nil, err
	}
	return kernel.Start(ctx, spec, launch)
}

// hostLimits leaves room for the kernel, and for the host's share of each guest
// process. The kernel enforces the shape itself; these hold if it does not.
func hostLimits(s plane.Shape) cgroup.Limits {
	return cgroup.Limits{
		CPUs:   s.VCPU,
		Memory: s.Memory + s.Memory/16 + 256<<20 + int64(s.Processes)<<19,
		Pids:   s.Processes*(3+min(runtime.NumCPU(), plane.MaxVCPU)) + 256,
	}
}

// Close implements plane.Plane.
func (p *Plane) Close() (err error) {
	p.closing.Do(func() {
		err = p.parked.close()
		p.history.Packs.Release(p.agent)
		if p.gpus.files != nil {
			p.history.Packs.Release(p.gpus.pack)
		}
	})
	return err
}

// Traits says which checkpoints the plane can restore.
func (p *Plane) Traits() plane.Traits {
	return plane.Traits{Runtime: p.ready.Runtime, CPUFeatures: p.ready.CPUFeatures}
}

// Package gvisor runs each machine on a gVisor kernel of its own, in a confined
// host process. This is the server's side; package sentry is that process.
//
// A kernel is not trusted once its guest has run. It gets only the packs of its
// own checkpoint, and the server itself reads and stores its memory.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/numinous-sandbox/numinous/internal/cgroup"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/ipc"
)

// Config says how to run machines.
type Config struct {
	Runtime string // the path of numinous-runtime
	Guest   string // the path of numinous-guest
	History *history.Store
	// Name tells this plane's cgroups from those of other servers on the host.
	Name string
	// Dir is where the plane notes its machines, for the next server to find.
	Dir string
	// Salvaged records the last checkpoint of a claimed machine that outlived its
	// server. Open ends the machine after that.
	Salvaged func(name string, last *history.Manifest) error
	// Parked is the most kernels to keep ready, with no guest yet.
	Parked int

	// FullCompare tracks no writes, as on a host that cannot.
	FullCompare bool
	// Audit checks each checkpoint against all of memory, and fails it if they differ.
	Audit bool
}

// Plane implements plane.Plane.
type Plane struct {
	config  Config
	cgroups *cgroup.Tree
	agent   pack.Span
	parked  *parking

	// These come from the first kernel, before it has a guest.
	filter               []byte
	runtime, cpuFeatures string

	closing sync.Once
}

// Reclaim ends whatever a dead server of the given name left running.
func Reclaim(name string) error { return cgroup.Reclaim(name) }

// Open returns a plane, having saved and ended the machines of the last server,
// and checked that it can start a kernel.
func Open(c Config) (_ *Plane, err error) {
	if err := errors.Join(salvage(c), Reclaim(c.Name)); err != nil {
		return nil, err
	}
	p := &Plane{config: c}
	if p.agent, err = storeAgent(c.History.Packs, c.Guest); err != nil {
		return nil, fmt.Errorf("store the guest agent: %w", err)
	}
	if p.cgroups, err = cgroup.Open(c.Name); err != nil {
		c.History.Packs.Release(p.agent)
		return nil, err
	}
	first, err := p.spawn(false)
	if err != nil {
		c.History.Packs.Release(p.agent)
		return nil, errors.Join(err, p.cgroups.Close())
	}
	p.filter, p.runtime, p.cpuFeatures = first.ready.Filter, first.ready.Runtime, first.ready.CPUFeatures
	p.parked = startParking(c.Parked, first, p.spawn)
	return p, nil
}

// storeAgent copies the agent to a pack, which it retains.
func storeAgent(packs *pack.Store, path string) (pack.Span, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return pack.Span{}, err
	}
	w, err := packs.Create()
	if err != nil {
		return pack.Span{}, err
	}
	defer w.Close()
	size := pack.Align(int64(len(program)))
	if _, err := w.File.Write(append(program, make([]byte, int(size)-len(program))...)); err != nil {
		return pack.Span{}, err
	}
	span, err := w.Finish(size)
	if err == nil {
		packs.Retain(span)
	}
	return span, err
}

// Start implements plane.Plane.
func (p *Plane) Start(ctx context.Context, spec plane.Spec) (plane.Machine, error) {
	if memory := spec.From.Memory; memory != nil && memory.Runtime != p.runtime {
		return nil, fmt.Errorf("%w: it was taken by %s, and this is %s", plane.ErrIncompatible, memory.Runtime, p.runtime)
	}
	defer p.config.History.Hold(spec.From)()
	if err := p.config.History.Packs.Verify(spec.From.Packs...); err != nil {
		return nil, err
	}
	defer p.parked.refill()
	kernel, err := p.parked.take(ctx)
	if err != nil {
		return nil, err
	}
	log, err := p.config.History.Packs.Create()
	if err != nil {
		return nil, errors.Join(err, kernel.remove(context.WithoutCancel(ctx)))
	}
	o := origin{Shape: spec.Shape, From: spec.From, Runtime: p.runtime, CPUFeatures: p.cpuFeatures}
	if spec.From.Memory == nil && !slices.Contains(spec.From.Packs, p.agent) {
		o.Agent = []pack.Span{p.agent}
	}
	m := &machine{kernel: kernel, plane: p}
	m.saver = newSaver(p.config, o, log, func(c ipc.Command) (ipc.Message[ipc.Reply], error) { return kernel.call(c, nil) })
	m.saver.memory = kernel.files[ipc.MemoryFD]
	if err := m.start(ctx, spec); err != nil {
		_, left := m.Destroy(context.WithoutCancel(ctx))
		return nil, errors.Join(err, left)
	}
	return m, nil
}

// Close implements plane.Plane.
func (p *Plane) Close() (err error) {
	p.closing.Do(func() {
		err = errors.Join(p.parked.close(), p.cgroups.Close())
		p.config.History.Packs.Release(p.agent)
	})
	return err
}

package dirty

import (
	"errors"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/platform"
)

// Watch returns a platform like p, on which t sees the guest's writes.
func (t *Tracker) Watch(p platform.Platform) platform.Platform { return &watched{p, t} }

type watched struct {
	platform.Platform
	tracker *Tracker
}

// MapUnit keeps a fault during a restore from waiting for pages far around it.
func (w *watched) MapUnit() uint64 {
	if w.tracker.memory.Loading() {
		return 2 << 20
	}
	return w.Platform.MapUnit()
}

func (w *watched) NewAddressSpace(opts platform.AddressSpaceOptions) (platform.AddressSpace, error) {
	inner, err := w.Platform.NewAddressSpace(opts)
	if err != nil {
		return nil, err
	}
	s := &addressSpace{AddressSpace: inner, tracker: w.tracker}
	w.tracker.locked(func() { w.tracker.spaces[s] = struct{}{} })
	return s, nil
}

func (w *watched) NewContext(ctx context.Context) platform.Context {
	return &thread{Context: w.Platform.NewContext(ctx)}
}

// thread hides from the kernel the faults that only tracking and sharing cause.
type thread struct {
	platform.Context
	mm unwrapped // a field, so that Switch allocates nothing
}

// unwrapped gives the inner platform the address space that it made.
type unwrapped struct{ platform.MemoryManager }

func (u *unwrapped) AddressSpace() platform.AddressSpace {
	return u.MemoryManager.AddressSpace().(*addressSpace).AddressSpace
}

func (t *thread) Switch(ctx context.Context, mm platform.MemoryManager, regs *arch.Context64, cpu int32) (*linux.SignalInfo, hostarch.AccessType, error) {
	t.mm.MemoryManager = mm
	for {
		info, access, err := t.Context.Switch(ctx, &t.mm, regs, cpu)
		if !access.Any() || !errors.Is(err, platform.ErrContextSignal) || info.Signo != int32(linux.SIGSEGV) ||
			!mm.AddressSpace().(*addressSpace).resolve(int64(info.Addr()), access) {
			return info, access, err
		}
	}
}

func (t *thread) PullFullState(as platform.AddressSpace, regs *arch.Context64) error {
	if s, ok := as.(*addressSpace); ok {
		as = s.AddressSpace
	}
	return t.Context.PullFullState(as, regs)
}

package sentry

import (
	"runtime"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/platform"
)

const (
	// hasteSwitches is about twice the system calls and faults of a short command.
	hasteSwitches = 256
	// patience lengthens the kernel's spin, to outlast the waking of a guest's thread.
	patience = 6
	// slowSwitch is about as long as that spin.
	slowSwitch = 180 * time.Microsecond
)

// haste counts the switches to the guest that will still be made in haste.
var haste atomic.Int32

// hasten makes systrap spin for a while. Left alone, it sleeps at each switch
// until it has measured a few milliseconds of them, by when a short command is over.
func hasten() {
	if runtime.NumCPU() > 1 { // or nothing would stop the spinning
		haste.Store(hasteSwitches)
	}
	for i := range stopped {
		stopped[i].Store(false)
	}
}

// calmTicks is systrap's own spinTicks.
var calmTicks uint64

// calm ends the haste. Any that is left over makes a checkpoint's pause four times as long.
func calm() {
	haste.Store(0)
	atomic.StoreUint64(&spinTicks, calmTicks)
}

// hasty is a platform that obeys hasten.
type hasty struct {
	platform.Platform
	spinning spinning
}

func newHasty(trap platform.Platform) *hasty {
	calmTicks = spinTicks
	return &hasty{Platform: trap}
}

func (p *hasty) NewContext(ctx context.Context) platform.Context {
	return &hastyThread{Context: p.Platform.NewContext(ctx), spinning: &p.spinning}
}

type hastyThread struct {
	platform.Context
	spinning *spinning
	called   bool // its last switch ended in a system call
}

func (t *hastyThread) Switch(ctx context.Context, mm platform.MemoryManager, regs *arch.Context64, cpu int32) (*linux.SignalInfo, hostarch.AccessType, error) {
	if haste.Load() <= 0 {
		return t.Context.Switch(ctx, mm, regs, cpu)
	}
	spins := t.spinning.pays()
	if spins {
		spin()
	} else {
		sleep()
	}
	began := time.Now()
	info, access, err := t.Context.Switch(ctx, mm, regs, cpu)
	took := time.Since(began)
	if spins && t.called && err == nil { // a page fault is slow however it is waited for
		t.spinning.observe(took)
	}
	t.called = err == nil
	spend(took)
	return info, access, err
}

func spin() {
	for i := range fastPath.sides {
		fastPath.sides[i].spins.Store(true)
	}
	atomic.StoreUint64(&spinTicks, patience*calmTicks)
}

// stopped says which sides sleep has kept from spinning in this haste.
var stopped [len(fastPath.sides)]atomic.Bool

func sleep() {
	for i := range fastPath.sides {
		if fastPath.sides[i].spins.Swap(false) {
			stopped[i].Store(true)
		}
	}
}

// handBack leaves the spinning to systrap, which would never start again what it believes to be going on.
func handBack() {
	for i := range fastPath.sides {
		if stopped[i].Swap(false) {
			fastPath.sides[i].spins.Store(true)
		}
	}
	atomic.StoreUint64(&spinTicks, calmTicks)
}

// spend counts a switch. Slow ones soon end the haste: the guest is computing.
func spend(took time.Duration) {
	cost := int32(1)
	if took > slowSwitch {
		cost = hasteSwitches / 5
	}
	if haste.Add(-cost) <= 0 {
		handBack()
	}
}

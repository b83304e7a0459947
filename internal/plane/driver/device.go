package driver

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/nvidia"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// contextSlack is how far the driver's count of a machine's device memory may be above
// the cap. It has the driver's own buffers for each context, which no guest allocates.
const contextSlack = 1 << 30

// maxUnseen is for how many seconds a capped machine may have device memory that the driver
// does not report. A program has some before it has a context, by which the driver lists it.
const maxUnseen = 20

// GPU is what a plane adds to a plane.GPU.
type GPU struct {
	Kind   history.GPU  // for each checkpoint in which a card is in use
	Files  pack.Span    `json:"-"` // the driver's
	Memory int64        `json:"-"`
	Host   *nvidia.Host `json:"-"`
}

// saved returns a checkpoint's Memory.GPU.
func (g *GPU) saved(state string) *history.GPU {
	if g == nil || state == "" {
		return nil
	}
	kind := g.Kind
	kind.State = plane.CutText(state, ipc.MaxGPUState)
	return &kind
}

// device is a machine with cards. It implements plane.Device.
type device struct {
	*machine
	meter     *nvidia.Meter
	throttled atomic.Bool
}

func newDevice(m *machine, g *GPU) *device {
	d := &device{machine: m, meter: g.Host.Meter(m.process.Pid)}
	go func() {
		defer d.meter.Close()
		if g.Memory > 0 {
			d.limitMemory(g.Memory + contextSlack)
		}
		<-m.exited
	}()
	return d
}

// limitMemory ends a machine whose guest has got around its kernel's cap, or that the
// driver does not report, so that neither cap would hold.
func (d *device) limitMemory(most int64) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for unseen := 0; ; {
		select {
		case <-d.exited:
			return
		case <-tick.C:
		}
		use, err := d.meter.Read()
		own, silent := d.DeviceUsage()
		switch {
		case err != nil || silent != nil: // the node ends it
		case use.Memory > most:
			d.kill(errors.Join(plane.ErrOutOfMemory, errors.New("it took more of the GPU's memory than its share")))
		case use.Memory > 0 || own.Memory == 0 || own.Waiting:
			unseen = 0
		case unseen == maxUnseen:
			d.kill(errors.New("the NVIDIA driver does not report its use of the card, so its share cannot be enforced"))
		case !d.throttled.Load():
			unseen++
		}
	}
}

func (d *device) Enter(context.Context) error { return d.swap(ipc.Enter) }
func (d *device) Leave(context.Context) error { return d.swap(ipc.Leave) }

func (d *device) swap(op ipc.Op) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.yield(d.yielding)
	d.yield(false)
	_, err := d.call(ipc.Command{Op: op}, nil)
	return err
}

func (d *device) Throttle(on bool) error {
	d.throttled.Store(on)
	_, err := d.query(ipc.Query{Op: ipc.Throttle, On: on})
	return err
}

func (d *device) DeviceUsage() (plane.DeviceUsage, error) {
	answer, err := d.query(ipc.Query{Op: ipc.MeasureDevice})
	use, unmeasured := d.meter.Read()
	answer.Device.Busy = use.Busy
	return answer.Device, errors.Join(err, unmeasured)
}

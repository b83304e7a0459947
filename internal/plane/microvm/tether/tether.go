// Package tether is the host's end of a microVM's guest. It serves the guest's disks,
// carries its streams and packets, and passes on what its processes do. It knows
// nothing of QEMU, and opens no file.
//
// Invariant: while a Tether is frozen no byte moves on a port. So what Commit returns
// matches the guest's memory at any instant before the thaw, with no help from the
// guest, which is untrusted.
package tether

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/microvm/protocol"
)

// KernelArgs belong on the guest's command line. Most keep an idle or a lightly
// used kernel from writing pages, each of which a checkpoint would store.
const KernelArgs = "quiet loglevel=1 init_on_alloc=0 transparent_hugepage=never nowatchdog " +
	"audit=0 lsm=landlock,yama,bpf cgroup_no_v1=all cryptomgr.notests page_alloc.shuffle=0 GOMAXPROCS=1"

// RAM is the memory of a machine with that shape. The kernel, its page frames and init have the rest.
func RAM(s plane.Shape) int64 { return s.Memory + s.Memory/32 + 160<<20 }

// Config describes a running guest. Its files are non-blocking, and the Tether closes them.
type Config struct {
	Control, Data *os.File // stream sockets to the guest's ports 1 and 2
	Streams       *os.File // yields a socket for each stream to the agent, as ipc.StreamsFD does
	Link          *os.File // the far end of plane.Machine.Link

	Shape  plane.Shape
	Root   *disk.FS
	Mounts []Disk
	Clock  *Clock // that of every disk
	// State is the checkpoint's Frozen.State, or nil for a guest that was never started.
	State []byte

	// These are as in plane.Spec, except that they may block.
	OnOOM       func(process string)
	OnProcesses func([]plane.ProcessEvent)
}

// Tether is safe for concurrent use.
type Tether struct {
	config  Config
	gate    *gate
	control *control
	sender  *protocol.Sender
	streams *protocol.Streams
	disks   *disks

	life      context.Context // its cause is why the tether failed
	fail      context.CancelCauseFunc
	running   sync.WaitGroup // of all that uses the disks or the callbacks
	drifted   chan struct{}  // asks for the guest's clock to be set
	clockTurn chan struct{}  // held to set it
}

// Start returns once the guest has its clock, entropy, shape and disks, and runs its agent.
func Start(ctx context.Context, c Config) (_ *Tether, err error) {
	t := &Tether{config: c, gate: newGate(), drifted: make(chan struct{}, 1), clockTurn: make(chan struct{}, 1)}
	t.life, t.fail = context.WithCancelCause(context.Background())
	data := t.gate.port(c.Data)
	t.sender = protocol.NewSender(data)
	t.streams = protocol.NewStreams(t.sender, nil)
	defer func() {
		if err != nil {
			t.Close()
		}
	}()
	if t.disks, err = openDisks(c); err != nil {
		return nil, err
	}

	epoch := rand.Text()
	t.control = newControl(t.life, t.gate.port(c.Control), epoch, c.OnProcesses)
	t.run(t.control.read)
	t.run(t.control.write)
	t.run(func() error { return t.receive(bufio.NewReaderSize(data, 64<<10), epoch) })
	start := &protocol.Start{
		Epoch: epoch, Now: time.Now(), Entropy: make([]byte, 64),
		VCPU: c.Shape.VCPU, Processes: c.Shape.Processes, Memory: c.Shape.Memory, RAM: RAM(c.Shape),
		Address: plane.GuestAddr, Gateway: plane.GatewayAddr, MTU: plane.MTU,
	}
	rand.Read(start.Entropy)
	if _, err := t.control.call(ctx, protocol.Call{Start: start}); err != nil {
		return nil, fmt.Errorf("start the guest: %w", err)
	}
	for i, d := range c.Mounts {
		if err := t.show(ctx, uint32(1+i), d); err != nil {
			return nil, err
		}
	}
	t.setClock(ctx)
	t.run(t.keepClock)
	t.run(t.takeStreams)
	t.run(t.takePackets)
	return t, nil
}

// run fails the tether if work does.
func (t *Tether) run(work func() error) {
	t.running.Go(func() {
		if err := work(); err != nil {
			t.fail(fmt.Errorf("lost the guest: %w", err))
		}
	})
}

// receive handles frames in order, so that a kill is told before the exit that it causes.
func (t *Tether) receive(port *bufio.Reader, epoch string) error {
	if err := protocol.SkipTo(port, epoch); err != nil {
		return err
	}
	return protocol.Receive(port, func(f protocol.Frame) error {
		switch f.Type {
		case protocol.FileRequest:
			reply, err := t.disks.serve(f)
			if err != nil {
				return err
			}
			return t.sender.Send(protocol.Frame{Type: protocol.FileReply, ID: f.ID, Seq: f.Seq, Data: reply})
		case protocol.Packet:
			t.givePacket(f.Data)
		case protocol.Killed:
			if t.config.OnOOM != nil {
				t.config.OnOOM(plane.CutText(string(f.Data), 64))
			}
		default:
			return t.streams.Handle(f)
		}
		return nil
	})
}

// Mount adds a disk. Its error is plane.ErrMountPoint if the guest cannot show it there.
func (t *Tether) Mount(ctx context.Context, d Disk) error {
	id, err := t.disks.add(d, true)
	if err != nil {
		return err
	}
	return t.show(ctx, id, d)
}

func (t *Tether) show(ctx context.Context, id uint32, d Disk) error {
	_, err := t.control.call(ctx, protocol.Call{Mount: &protocol.Mount{Disk: id, Path: d.Path, Sub: d.Sub, ReadOnly: d.ReadOnly}})
	if _, ok := errors.AsType[refusal](err); ok {
		return fmt.Errorf("%w: %w", plane.ErrMountPoint, err)
	}
	return err
}

// Done is closed when the guest has broken the protocol or hung up, or after Close.
func (t *Tether) Done() <-chan struct{} { return t.life.Done() }

// Err says why Done is closed.
func (t *Tether) Err() error { return context.Cause(t.life) }

// Close returns once no disk is in use.
func (t *Tether) Close() {
	t.fail(os.ErrClosed)
	t.gate.end()
	for _, file := range []*os.File{t.config.Control, t.config.Data, t.config.Streams, t.config.Link} {
		file.Close()
	}
	t.streams.Close()
	t.running.Wait()
}

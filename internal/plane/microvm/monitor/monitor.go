// Package monitor is the process in charge of one virtual machine. To the server it is
// a kernel, as a gVisor sentry is. It starts QEMU, tracks the writes to its RAM, and
// holds the guest's disks, so that a machine outlives its server whole.
//
// It confines QEMU and then itself, before it reads anything that a guest has made.
// It ends when QEMU does or, unless it is claimed, when the server hangs up.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
	"github.com/numinous-sandbox/numinous/internal/plane/microvm/hotplug"
	"github.com/numinous-sandbox/numinous/internal/plane/microvm/protocol"
	"github.com/numinous-sandbox/numinous/internal/plane/microvm/qemu"
	"github.com/numinous-sandbox/numinous/internal/plane/microvm/tether"
)

type (
	command = ipc.Message[ipc.Command]
	reply   = ipc.Message[ipc.Reply]
)

// monitor is the state of the process. Commands are handled one at a time.
type monitor struct {
	server ipc.Server
	packs  *pack.Reader
	qemu   *qemu.Process
	ram    *ram

	generator protocol.Generator

	clock  tether.Clock
	mounts []tether.Disk  // those that came before the start
	guest  *tether.Tether // nil until the start, and in a blank machine

	paused  bool
	stopped bool // QEMU is, for a pause or a checkpoint
	frozen  frozen
}

// Run serves the server's commands until it hangs up.
func Run() error {
	time.Local = time.UTC // loading a zone would open a file
	// Writing to a dead server's pipe would otherwise be fatal.
	signal.Ignore(syscall.SIGPIPE)
	runtime.GOMAXPROCS(2) // so that a slow disk holds up no query
	debug.SetGCPercent(100)
	for fd := ipc.ControlFD; fd < ipc.EndFD; fd++ {
		syscall.CloseOnExec(fd)
	}
	m := new(monitor)
	m.server.Connect()
	m.packs = pack.NewRemoteReader(m.server.OpenPack)
	return m.server.Serve(m.handle, m.orphaned)
}

func (m *monitor) handle(c command) (r reply, err error) {
	switch c.Body.Op {
	case ipc.Prepare:
		err = m.prepare(*c.Body.VM, c.Body.FullCompare)
		r.Body.Tracks = err == nil && m.ram.watcher != nil
	case ipc.Start:
		if err = m.start(c.Body.Machine, c.File); err == nil {
			r, err = m.ram.share()
		}
	case ipc.Mount:
		err = m.mount(*c.Body.Mount, c.File)
	case ipc.Pause:
		err = m.pause()
	case ipc.Resume:
		err = m.resume()
	case ipc.Collect:
		r.Body.Changed, err = m.ram.collect()
	case ipc.Freeze:
		r.Body, err = m.freeze(c.Body.DiskOnly)
	case ipc.Thaw:
		r, err = m.thaw()
	case ipc.Rejoin:
		m.ram.unlisted = true
		r, err = m.ram.share()
	default:
		err = fmt.Errorf("unknown command %d", c.Body.Op)
	}
	if errors.Is(err, qemu.ErrGone) && m.ram != nil {
		select {} // until the process ends with QEMU's last words
	}
	return r, err
}

func (m *monitor) prepare(vm ipc.VM, fullCompare bool) (err error) {
	if err := errors.Join(buildJail(vm), forbid()); err != nil {
		return fmt.Errorf("confine QEMU: %w", err)
	}
	image := os.NewFile(ipc.MemoryFD, "memory")
	defer image.Close()
	m.qemu, err = qemu.Start(qemu.Config{VM: vm, Root: jail, User: qemuUser, RAM: image, KernelArgs: hotplug.KernelArgs + " " + tether.KernelArgs})
	if err != nil {
		return err
	}
	if m.ram, err = mapRAM(m.qemu, image, vm.RAM, fullCompare); err != nil {
		return fmt.Errorf("map the machine's RAM: %w", err)
	}
	go func() { die(m.qemu.Wait()) }()
	if err := errors.Join(emptyJail(vm), confine()); err != nil {
		return fmt.Errorf("confine the monitor: %w", err)
	}
	return nil
}

// start boots a blank machine if there is no memory. A blank has no disk, and each
// machine that boots one is a restore of it.
func (m *monitor) start(machine *ipc.Machine, diskLog *os.File) error {
	if machine.Memory == nil {
		return m.boot()
	}
	stored, err := m.packs.Read(machine.Memory.State)
	if err != nil {
		return err
	}
	saved, err := decodeState(stored)
	if err != nil {
		return err
	}
	if err := m.qemu.Load(saved.Devices); err != nil {
		return err
	}
	m.generator = saved.Generator
	if err := m.ram.reseed(m.generator); err != nil {
		return err
	}
	if err := m.qemu.Continue(); err != nil {
		return err
	}
	m.guest, err = tether.Start(context.Background(), tether.Config{
		Control: m.qemu.Control, Data: m.qemu.Data,
		Streams: os.NewFile(ipc.StreamsFD, "streams"), Link: os.NewFile(ipc.LinkFD, "link"),
		Shape: machine.Shape, Mounts: m.mounts, Clock: &m.clock, State: saved.Guest,
		Root:        m.openDisk(disk.Options{Root: machine.Disk, Log: diskLog, LogID: machine.Log}, machine.Shape.Disk),
		OnOOM:       func(process string) { m.server.Tell(ipc.Event{Killing: process}) },
		OnProcesses: func(events []plane.ProcessEvent) { m.server.Tell(ipc.Event{Processes: events}) },
	})
	if err != nil {
		awaitLastWords(err)
		return err
	}
	go func() { _ = ipc.NewConn[ipc.Query, ipc.Answer](os.NewFile(ipc.QueriesFD, "queries")).Serve(m.answer) }()
	go func() {
		<-m.guest.Done()
		awaitLastWords(m.guest.Err())
		die(m.guest.Err())
	}()
	return nil
}

func (m *monitor) boot() error {
	if err := m.qemu.Continue(); err != nil {
		return err
	}
	said, err := m.qemu.Console.Await(protocol.ReadyLine)
	if err == nil {
		_, err = fmt.Sscan(said, &m.generator.Key, &m.generator.Generation)
	}
	return err
}

// awaitLastWords lets QEMU's end, which says more, come before the report of a broken port.
func awaitLastWords(err error) {
	if !errors.Is(err, plane.ErrMountPoint) {
		time.Sleep(time.Second)
	}
}

func (m *monitor) openDisk(o disk.Options, limit int64) *disk.FS {
	o.Packs, o.Now = m.packs, m.clock.Now
	fs := disk.Open(o)
	fs.SetLimit(limit)
	return fs
}

// mount mounts a disk, or keeps it for the start.
func (m *monitor) mount(d ipc.Disk, log *os.File) error {
	opened := tether.Disk{FS: m.openDisk(disk.Options{Root: d.Root, Log: log, LogID: d.Log}, d.Limit), Path: d.Path, Sub: d.Sub, ReadOnly: d.Log == 0}
	if m.guest == nil {
		m.mounts = append(m.mounts, opened)
		return nil
	}
	return m.guest.Mount(context.Background(), opened)
}

// answer handles a query, beside any command.
func (m *monitor) answer(q ipc.Message[ipc.Query]) (a ipc.Message[ipc.Answer], err error) {
	switch q.Body.Op {
	case ipc.Measure:
		a.Body.Usage, err = m.guest.Usage()
	case ipc.Hold:
		err = m.guest.HoldNextStart(q.Body.On)
	case ipc.Claim:
		m.server.Claimed.Store(q.Body.On)
	}
	return a, err
}

// die ends the machine, since the process is the first of its namespace. The server reports why.
func die(why error) {
	fmt.Fprintln(os.Stderr, why)
	os.Exit(1)
}

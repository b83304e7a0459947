package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// machine implements plane.Machine.
type machine struct {
	*Kernel
	saver *saver

	// mu is held for each operation but a query.
	mu       sync.Mutex
	paused   bool
	released bool
}

func newMachine(k *Kernel, spec plane.Spec, l Launch, log *pack.Writer) *machine {
	o := origin{Launch: l, Shape: spec.Shape, From: spec.From}
	if l.Agent.ID != 0 && spec.From.Memory == nil && !slices.Contains(spec.From.Packs, l.Agent) {
		o.Gained = []pack.Span{l.Agent}
	}
	if l.GPU != nil && !slices.Contains(spec.From.Packs, l.GPU.Files) {
		o.Gained = append(o.Gained, l.GPU.Files)
	}
	s := newSaver(k.config.History, o, log, func(c ipc.Command) (ipc.Message[ipc.Reply], error) { return k.call(c, nil) })
	k.share.observe(time.Now(), 0)
	return &machine{Kernel: k, saver: s}
}

func (m *machine) start(ctx context.Context, spec plane.Spec) error {
	if err := m.group.Limit(m.saver.Limits); err != nil {
		return err
	}
	go m.saver.serveEvents(m.files[ipc.EventsFD], spec)
	defer context.AfterFunc(ctx, func() { m.kill(context.Cause(ctx)) })()
	from, log := spec.From, m.saver.diskLog
	if err := m.mount(from.Mounts); err != nil {
		return err
	}
	started, err := m.call(ipc.Command{Op: ipc.Start, Machine: &ipc.Machine{
		Shape: spec.Shape, Disk: from.Disk, Log: log.ID, Memory: from.Memory, Resident: from.Resident, Agent: m.saver.Agent,
	}}, log.File)
	if started.File != nil {
		m.files[ipc.MemoryFD].Close()
		m.files[ipc.MemoryFD] = started.File
	}
	m.saver.readMemory(m.files[ipc.MemoryFD], started.Body.MemoryAt)
	if err == nil {
		go m.limitLog()
	}
	return err
}

// limitLog ends a kernel that writes more than its own limit on the disk allows.
func (m *machine) limitLog() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-m.exited:
			return
		case <-tick.C:
		}
		if m.saver.overflows() {
			m.kill(errors.New("the machine's kernel wrote past its disk limit"))
		}
	}
}

func (m *machine) Link() *os.File        { return m.files[ipc.LinkFD] }
func (m *machine) Done() <-chan struct{} { return m.exited }

func (m *machine) Err() error {
	if err := m.Kernel.Err(); !errors.Is(err, errDestroyed) {
		return err
	}
	return nil
}

func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	ours, theirs, err := ipc.Pair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	widen(ours, streamBuffer)
	widen(theirs, streamBuffer)
	// The write waits if the agent has not accepted hundreds of streams before this.
	sent := make(chan error, 1)
	go func() {
		defer theirs.Close()
		sent <- ipc.Write(m.files[ipc.StreamsFD], []byte{0}, theirs)
	}()
	select {
	case err = <-sent:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("reach the agent: %w", err), ours.Close())
	}
	return stream{ours}, nil
}

// stream is a socket as a net.Conn, without the system calls of net.FileConn.
type stream struct{ *os.File }

func (stream) LocalAddr() net.Addr  { return &net.UnixAddr{Net: "unix"} }
func (stream) RemoteAddr() net.Addr { return &net.UnixAddr{Net: "unix"} }

func (m *machine) Pause(context.Context) error  { return m.do(ipc.Pause) }
func (m *machine) Resume(context.Context) error { return m.do(ipc.Resume) }

func (m *machine) do(op ipc.Op) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	pause := op == ipc.Pause
	if pause == m.paused && m.alive() {
		return nil
	}
	m.yield(false)
	_, err := m.call(ipc.Command{Op: op}, nil)
	m.paused = pause
	m.yield(pause) // its memory may still be loading
	return err
}

func (m *machine) Capture(ctx context.Context, opts plane.CheckpointOptions) (plane.Pending, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.alive() {
		return nil, m.death()
	}
	defer m.yield(m.yielding)
	m.yield(false)
	pending, err := m.saver.capture(ctx, opts)
	if errors.Is(err, errLying) {
		m.kill(err)
	}
	return pending, err
}

func (m *machine) Checkpoint(ctx context.Context, opts plane.CheckpointOptions) (*history.Manifest, error) {
	return wait(m.Capture(ctx, opts))
}

func (m *machine) HoldNextStart(hold bool) error {
	_, err := m.query(ipc.Query{Op: ipc.Hold, On: hold})
	return err
}

func (m *machine) Usage() (plane.Usage, error) {
	answer, err := m.query(ipc.Query{Op: ipc.Measure})
	if err == nil {
		m.share.observe(time.Now(), answer.Usage.CPU)
	}
	return answer.Usage, err
}

func (m *machine) Destroy(ctx context.Context) (residue plane.Residue, err error) {
	m.kill(errDestroyed) // which ends any operation
	m.mu.Lock()
	defer m.mu.Unlock()
	m.share.restore()
	if err = m.Remove(ctx); !m.alive() && !m.released {
		m.released = true
		err = errors.Join(err, m.unclaim(), m.saver.close())
	}
	// Its only mounts were in a namespace of its own, which ends with its processes.
	var looked error
	residue.Processes, residue.Cgroups, looked = m.group.Residue()
	residue.Mounts = mountsOf(residue.Processes)
	return residue, errors.Join(err, looked)
}

// mountsOf lists the mount points that the processes can see.
func mountsOf(pids []int) (points []string) {
	for _, pid := range pids {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mounts", pid)) // it may have just ended
		for line := range strings.Lines(string(table)) {
			points = append(points, strings.Fields(line)[1])
		}
	}
	slices.Sort(points)
	return slices.Compact(points)
}

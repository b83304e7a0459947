package gvisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/cgroup"
	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/ipc"
)

// machine implements plane.Machine.
type machine struct {
	*kernel
	plane     *Plane
	spec      plane.Spec
	packs     *pack.Store
	inherited []pack.Span // retained

	// mu is held for each operation.
	mu       sync.Mutex
	released bool
	diskLog  *pack.Writer
	pageLog  *pack.Writer // nil, with the next two, until a checkpoint has memory
	reader   *pack.Reader
	recorder *pages.Recorder
	stored   int64 // the size of both logs at the last checkpoint
}

func newMachine(p *Plane, k *kernel, spec plane.Spec) *machine {
	m := &machine{kernel: k, plane: p, spec: spec, packs: p.config.History.Packs, inherited: slices.Clone(spec.From.Packs)}
	if spec.From.Memory == nil && !slices.Contains(m.inherited, p.agent) {
		m.inherited = append(m.inherited, p.agent)
	}
	m.packs.Retain(m.inherited...)
	return m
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

func (m *machine) start(ctx context.Context) (err error) {
	if m.diskLog, err = m.packs.Create(); err != nil {
		return err
	}
	if err := m.group.Limit(hostLimits(m.spec.Shape)); err != nil {
		return err
	}
	go m.serveEvents(append(slices.Clone(m.inherited), m.diskLog.Sealed()))
	defer context.AfterFunc(ctx, func() { m.kill(context.Cause(ctx)) })()
	from := m.spec.From
	_, err = m.call(ipc.Command{Op: ipc.Start, Machine: &ipc.Machine{
		Shape: m.spec.Shape, Disk: from.Disk, Log: m.diskLog.ID, Memory: from.Memory, Resident: from.Resident, Agent: m.plane.agent,
	}}, m.diskLog.File)
	if err == nil {
		go m.limitLog()
	}
	return err
}

func (m *machine) serveEvents(readable []pack.Span) {
	events := ipc.NewConn[ipc.Event, struct{}](m.files[ipc.EventsFD])
	// The kernel is gone when this fails, or else left without an answer.
	_ = events.Serve(func(e ipc.Message[ipc.Event]) (answer ipc.Message[struct{}], err error) {
		e.File.Close()
		if e.Body.OpenPack != 0 {
			answer.File, err = m.packs.OpenFile(e.Body.OpenPack, readable)
		} else if m.spec.OnOOM != nil {
			m.spec.OnOOM(clean(e.Body.Killing, 64))
		}
		return answer, err
	})
}

// clean makes a kernel's text fit to store and show.
func clean(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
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
		if !m.mu.TryLock() {
			continue
		}
		info, err := m.diskLog.File.Stat()
		if err == nil && info.Size() > m.maxLogSize() {
			m.kill(errors.New("the machine's kernel wrote past its disk limit"))
		}
		m.mu.Unlock()
	}
}

// maxLogSize allows for a guest that fills its disk, and rewrites its image too,
// on both sides of the commit that comes before a checkpoint's pause.
func (m *machine) maxLogSize() int64 {
	return m.diskLog.Sealed().Size + 2*(m.spec.Shape.Disk+m.spec.From.Disk.Used) + 64<<20
}

func (m *machine) Link() *os.File        { return m.files[ipc.LinkFD] }
func (m *machine) Done() <-chan struct{} { return m.exited }

func (m *machine) Err() error {
	if m.alive() {
		return nil
	} else if err := m.death(); !errors.Is(err, errDestroyed) {
		return err
	}
	return nil
}

func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	ours, theirs, err := ipc.Pair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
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
	m.yield(false)
	_, err := m.call(ipc.Command{Op: op}, nil)
	m.yield(op == ipc.Pause) // its memory may still be loading
	return err
}

func (m *machine) Destroy(ctx context.Context) (residue plane.Residue, err error) {
	m.kill(errDestroyed) // which ends any operation
	m.mu.Lock()
	defer m.mu.Unlock()
	m.yield(false)
	if err = m.remove(ctx); !m.alive() && !m.released {
		m.released = true
		err = errors.Join(err, m.release())
	}
	// Its only mounts were in a namespace of its own, which ends with its processes.
	var looked error
	residue.Processes, residue.Cgroups, looked = m.group.Residue()
	residue.Mounts = mountsOf(residue.Processes)
	return residue, errors.Join(err, looked)
}

func (m *machine) release() (err error) {
	if m.pageLog != nil {
		err = errors.Join(m.reader.Close(), m.pageLog.Close())
	}
	if m.diskLog != nil {
		err = errors.Join(err, m.diskLog.Close())
	}
	m.packs.Release(m.inherited...)
	return err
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

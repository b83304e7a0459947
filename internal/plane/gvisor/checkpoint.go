package gvisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/ipc"
)

// smallRound is few enough bytes to copy while the guest stands still.
const smallRound = 4 << 20

func (m *machine) Checkpoint(ctx context.Context, opts plane.CheckpointOptions) (*history.Manifest, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.alive() {
		return nil, m.death()
	}
	defer m.yield(m.yielding)
	m.yield(false)
	if opts.DiskOnly == "" {
		if err := m.precopy(ctx); err != nil {
			return nil, err
		}
	}
	frozen, err := m.call(ipc.Command{Op: ipc.Freeze, DiskOnly: opts.DiskOnly != ""}, nil)
	if err == nil && opts.DiskOnly == "" {
		err = cmp.Or(m.store(frozen.Body.Changed), m.audit(frozen.Body.Saved))
	}
	thawed, thawErr := m.call(ipc.Command{Op: ipc.Thaw}, nil)
	if err := cmp.Or(err, thawErr); err != nil {
		return nil, err
	}
	manifest := &history.Manifest{
		Disk: thawed.Body.Disk, NoMemory: cmp.Or(opts.DiskOnly, clean(thawed.Body.NoMemory, 500)),
		Pause: thawed.Body.Paused,
	}
	if manifest.NoMemory == "" {
		manifest.Resident = pages.Total(frozen.Body.Saved)
	}
	if err := m.commit(manifest, thawed.Body.LogSize, thawed.Data); err != nil {
		return nil, err
	}
	return manifest, nil
}

// precopy stores changed pages while the guest runs, for as long as that is gaining on it.
func (m *machine) precopy(ctx context.Context) error {
	if err := m.openRecorder(); err != nil {
		return err
	}
	for before := int64(math.MaxInt64); ctx.Err() == nil; {
		round, err := m.call(ipc.Command{Op: ipc.Collect}, nil)
		if err != nil {
			return err
		}
		size := pages.Total(round.Body.Changed)
		if err := m.store(round.Body.Changed); err != nil || size <= smallRound || size > before/2 {
			return err
		}
		before = size
	}
	return context.Cause(ctx)
}

func (m *machine) openRecorder() (err error) {
	if m.pageLog != nil {
		return nil
	}
	if m.pageLog, err = m.packs.Create(); err != nil {
		return err
	}
	var root pack.Ref
	if memory := m.spec.From.Memory; memory != nil {
		root = memory.Pages
	}
	m.reader = m.packs.Reader(append(slices.Clone(m.inherited), m.pageLog.Sealed()))
	m.recorder = pages.NewRecorder(m.files[ipc.MemoryFD], pages.Open(m.reader, root), m.pageLog)
	return nil
}

// store records the pages that the kernel has listed.
func (m *machine) store(changed []pages.Range) error {
	// A running guest's list may include pages that it has freed since.
	room, end := 4*hostLimits(m.spec.Shape).Memory, int64(0)
	for _, r := range changed {
		if r.Off < end || r.Len <= 0 || r.Len > room || r.Off > pages.Everything.End()-r.Len || (r.Off|r.Len)%pages.Size != 0 {
			m.kill(errors.New("the machine's kernel listed pages that it cannot have"))
			return m.death()
		}
		room, end = room-r.Len, r.End()
	}
	return m.recorder.Store(changed)
}

func (m *machine) audit(saved []pages.Range) error {
	if !m.plane.config.Audit {
		return nil
	}
	stale, err := m.recorder.Stale(saved)
	if len(stale) > 0 {
		return fmt.Errorf("tracking missed %d changed pages, from %#x", len(stale), slices.Min(stale))
	}
	return err
}

// commit makes a checkpoint durable, and completes its manifest.
func (m *machine) commit(manifest *history.Manifest, logSize int64, state []byte) error {
	if logSize > m.maxLogSize() {
		return fmt.Errorf("the machine's kernel reports a disk of %d bytes, which is past its limit", logSize)
	}
	var g errgroup.Group
	g.Go(func() error {
		_, err := m.diskLog.Seal(logSize)
		return err
	})
	if manifest.NoMemory == "" {
		memory := &history.Memory{Runtime: m.plane.runtime, CPUFeatures: m.plane.cpuFeatures}
		manifest.Memory = memory
		g.Go(func() (err error) {
			memory.State, memory.Pages, err = m.recorder.Commit(state)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}

	manifest.Packs = slices.Clone(m.inherited)
	var size int64
	for _, log := range []*pack.Writer{m.diskLog, m.pageLog} {
		if log == nil || log.Sealed().Size == 0 {
			continue
		}
		if size += log.Sealed().Size; log == m.diskLog || manifest.Memory != nil {
			manifest.Packs = append(manifest.Packs, log.Sealed())
		}
	}
	manifest.Stored = size - m.stored
	if err := m.plane.config.History.Put(manifest); err != nil {
		return err
	}
	m.stored = size
	return nil
}

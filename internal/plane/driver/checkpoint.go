package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// errLying reports a kernel that has been taken over, or is broken.
var errLying = errors.New("the machine's kernel reported more than it can have")

// captured is a checkpoint whose data is written, and not yet durable.
type captured struct {
	manifest *history.Manifest
	logs     map[*pack.Writer]int64 // the size at which each is to be sealed
	pageLog  *pack.Writer
	mounts   []mounted
}

// withLogs returns inherited, and those of the logs that the checkpoint has anything in.
func (c *captured) withLogs(inherited []pack.Span, logs ...*pack.Writer) []pack.Span {
	spans := slices.Clone(inherited)
	for _, log := range logs {
		if c.logs[log] > 0 {
			spans = append(spans, log.Sealed())
		}
	}
	return spans
}

func (s *saver) capture(ctx context.Context, opts plane.CheckpointOptions) (plane.Pending, error) {
	select {
	case s.backlog <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	c, err := s.take(ctx, opts)
	if err != nil {
		<-s.backlog
		return nil, err
	}
	previous, done := s.previous, make(chan struct{})
	s.previous = done
	var failed error
	s.committing.Go(func() {
		<-previous
		if failed = s.commit(c); failed != nil {
			c.manifest = nil
		}
		<-s.backlog
		close(done)
	})
	return func() (*history.Manifest, error) {
		<-done
		return c.manifest, failed
	}, nil
}

func (s *saver) take(ctx context.Context, opts plane.CheckpointOptions) (*captured, error) {
	if opts.DiskOnly == "" {
		if err := s.precopy(ctx); err != nil {
			return nil, err
		}
	}
	frozen, err := s.call(ipc.Command{Op: ipc.Freeze, DiskOnly: opts.DiskOnly != ""})
	if err == nil && opts.DiskOnly == "" {
		err = cmp.Or(s.store(frozen.Body.Changed), s.audit(frozen.Body.Saved))
	}
	instant := time.Now().UTC()
	thawed, thawErr := s.call(ipc.Command{Op: ipc.Thaw})
	if err := cmp.Or(err, thawErr); err != nil {
		return nil, err
	} else if thawed.Body.LogSize > s.maxLogSize(s.diskLog, s.rootRoom()) {
		return nil, errLying
	}

	m := &history.Manifest{
		Org: s.From.Org, Plane: s.Plane, Created: instant, Disk: thawed.Body.Disk, Pause: thawed.Body.Paused,
		NoMemory: cmp.Or(opts.DiskOnly, plane.CutText(thawed.Body.NoMemory, 500)),
	}
	c := &captured{manifest: m, pageLog: s.pageLog, logs: map[*pack.Writer]int64{s.diskLog: thawed.Body.LogSize}}
	if err := s.takeMounts(c, thawed.Body.Mounts); err != nil {
		return nil, err
	}
	if m.NoMemory == "" {
		m.Resident = pages.Total(frozen.Body.Saved) + min(max(frozen.Body.Absent, 0), s.From.Resident)
		m.Memory = &history.Memory{Runtime: s.Runtime, CPUFeatures: s.CPUFeatures, VM: s.VM, GPU: s.GPU.saved(thawed.Body.GPUState)}
		m.Memory.State, m.Memory.Pages, c.logs[s.pageLog], err = s.recorder.Freeze(thawed.Data)
	}
	return c, err
}

// precopy stores changed pages while the guest runs, for as long as that is gaining on it.
func (s *saver) precopy(ctx context.Context) error {
	if err := s.openRecorder(); err != nil {
		return err
	}
	for before := int64(math.MaxInt64); ctx.Err() == nil; {
		round, err := s.call(ipc.Command{Op: ipc.Collect})
		if err != nil {
			return err
		}
		size := pages.Total(round.Body.Changed)
		if err := s.store(round.Body.Changed); err != nil || size == 0 || size > before/2 {
			return err
		}
		before = size
	}
	return context.Cause(ctx)
}

func (s *saver) openRecorder() (err error) {
	if s.pageLog != nil {
		return nil
	}
	if s.pageLog, err = s.history.Packs.Create(); err != nil {
		return err
	}
	var root pack.Ref
	if memory := s.From.Memory; memory != nil {
		root = memory.Pages
	}
	s.reader = s.history.Packs.Reader(append(slices.Clone(s.inherited), s.pageLog.Sealed()))
	if index := pages.Open(s.reader, root); s.VM == nil {
		s.recorder = pages.NewRecorder(s.memory, index, s.pageLog)
	} else {
		s.recorder = pages.NewPatcher(s.memory, index, s.pageLog)
	}
	return nil
}

// store records the pages that the kernel has listed.
func (s *saver) store(changed []pages.Range) error {
	if err := s.check(changed); err != nil {
		return err
	}
	return s.recorder.Store(changed)
}

func (s *saver) check(listed []pages.Range) error {
	// A running guest's list may include pages that it has freed since.
	room, top, end := 4*s.Limits.Memory, pages.Everything.End(), int64(0)
	if s.VM != nil {
		room, top = s.VM.RAM, s.VM.RAM
	}
	for _, r := range listed {
		if r.Off < end || r.Len <= 0 || r.Len > room || r.Off > top-r.Len || (r.Off|r.Len)%pages.Size != 0 {
			return errLying
		}
		room, end = room-r.Len, r.End()
	}
	return nil
}

func (s *saver) audit(saved []pages.Range) error {
	if err := s.check(saved); err != nil || !s.Audit {
		return err
	}
	stale, err := s.recorder.Stale(saved)
	if len(stale) > 0 {
		return fmt.Errorf("tracking missed %d changed pages, from %#x", len(stale), slices.Min(stale))
	}
	return err
}

// commit makes a checkpoint durable, and completes its manifest.
func (s *saver) commit(c *captured) error {
	m := c.manifest
	var g errgroup.Group
	for log, size := range c.logs {
		added := size - log.Sealed().Size
		if m.Stored += added; log == c.pageLog && m.Memory != nil {
			m.Memory.Stored = added
		}
		g.Go(func() error {
			_, err := log.Seal(size)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	m.Packs = c.withLogs(s.inherited, s.diskLog, c.pageLog)
	for i, d := range c.mounts {
		m.Mounts[i].Disk.Packs = c.withLogs(d.Disk.Packs, d.log)
	}
	if err := s.history.Put(m); err != nil {
		return err
	}

	// The machine goes on from this checkpoint, even if its owner deletes it.
	latest := &s.releaseDisk
	if m.Memory != nil {
		latest = &s.releaseMemory
	}
	former := *latest
	*latest = s.history.Hold(m)
	former()
	return nil
}

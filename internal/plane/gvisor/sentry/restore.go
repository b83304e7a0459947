package sentry

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/dirty"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/diskfs"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/ipc"
)

// For headStart, a large memory loads only the pages that the guest waits for,
// which leaves the cores to its first command.
const (
	largeMemory = 16 << 20
	headStart   = 40 * time.Millisecond
)

// restore loads a saved kernel. Its memory goes on loading after it has
// started, with the pages that the guest waits for first.
func (s *sentry) restore(m *ipc.Machine, backing diskfs.Backing) error {
	stored, err := s.packs.Read(m.Memory.State)
	if err != nil {
		return err
	}
	layout, objects, err := splitState(stored)
	if err != nil {
		return err
	}
	source := &pageSource{index: pages.Open(s.packs, m.Memory.Pages), tracker: s.tracker, buffer: make([]byte, loadSize)}
	loader := kernel.NewAsyncMFLoader(io.NopCloser(bytes.NewReader(layout)), source, s.memory, nil, pgalloc.AsyncPagesFileLoadOpts{Throttled: m.Resident > largeMemory})
	time.AfterFunc(headStart, loader.Unthrottle)

	var found restored
	k, ctx := s.kernel, context.WithValue(s.kernel.SupervisorContext(), restoredKey{}, &found)
	loader.KickoffPrivate(ctx, nil)
	err = k.LoadFrom(ctx, bytes.NewReader(objects), loader, nil, s.network, s.clocks, &vfs.CompleteRestoreOptions{}, nil)
	if _, ok := errors.AsType[*cpuid.ErrIncompatible](err); ok {
		return fmt.Errorf("%w: %w", plane.ErrIncompatible, err)
	} else if err != nil {
		return fmt.Errorf("load the kernel: %w", err)
	}
	if err := loader.WaitMetadata(); err != nil {
		return err
	}
	go func() {
		if err := loader.Wait(); err != nil { // the guest must not run on without its pages
			die("load memory:", err)
		}
	}()

	for _, fs := range k.VFS().GetFilesystems() {
		if root, ok := fs.Impl().(*diskfs.Filesystem); ok {
			s.root, root.Backing = root, backing
		}
		defer fs.DecRef(ctx)
	}
	s.network = found.network
	resetOutbound(k.RootNetworkNamespace().Stack())
	if err := found.listener.attach(ipc.StreamsFD); err != nil {
		return err
	}
	return s.reshape(m.Shape)
}

// loadSize bounds how long a page that the guest waits for queues behind others.
const loadSize = 256 << 10

// pageSource is a stateio.AsyncReader of the page index. It works in the
// goroutine of gVisor's loader.
type pageSource struct {
	stateio.NoRegisterClientFD
	index   *pages.Index
	tracker *dirty.Tracker
	buffer  []byte

	// The one read that is queued.
	offset  int64
	mapping []byte
}

func (*pageSource) Close() error         { return nil }
func (*pageSource) MaxReadBytes() uint64 { return loadSize }
func (*pageSource) MaxRanges() int       { return 1 }
func (*pageSource) MaxParallel() int     { return 1 }

func (p *pageSource) AddRead(_ int, _ int64, _ stateio.DestinationFile, r memmap.FileRange, mapping []byte) {
	p.offset, p.mapping = int64(r.Start), mapping
}

func (*pageSource) AddReadv(int, int64, uint64, stateio.DestinationFile, []memmap.FileRange, []unix.Iovec) {
	panic("a read of more ranges than MaxRanges")
}

func (p *pageSource) Wait(done []stateio.Completion, _ int) ([]stateio.Completion, error) {
	if p.mapping == nil {
		return done, nil
	}
	defer func() { p.mapping = nil }()
	return slices.Concat(done, []stateio.Completion{{N: uint64(len(p.mapping))}}), p.load()
}

// load writes to the memory file rather than its mapping, which spares the host
// a fault and a clearing for each page.
func (p *pageSource) load() error {
	b := p.buffer[:len(p.mapping)]
	if err := p.index.ReadAt(b, p.offset); err != nil {
		return err
	}
	if n, err := unix.Pwrite(ipc.MemoryFD, b, p.offset); err != nil {
		return os.NewSyscallError("pwrite", err)
	} else if n < len(b) {
		return io.ErrShortWrite
	}
	return p.tracker.Loaded(p.offset, p.mapping)
}

package memfile

import (
	"bytes"
	"io"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	pb "gvisor.dev/gvisor/pkg/sentry/pgalloc/pgalloc_metadata_go_proto"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// loadSize bounds how long a page that the guest waits for queues behind others.
const loadSize = 256 << 10

// Origin is the checkpoint that a memory is restored from.
type Origin struct {
	Layout []byte // from Save
	Packs  *pack.Reader
	Pages  pack.Ref
	// Share leaves each page absent until it must be loaded. Otherwise all are
	// loaded behind the start, those that the guest waits for first, and none is absent.
	Share bool
	// Fail ends the machine, which must not run on without its pages.
	Fail func(error)
}

// Watcher hears of each load.
type Watcher interface {
	// Loaded comes before anything can use the pages. mapping is the kernel's view of them.
	Loaded(r pages.Range, mapping []byte) error
	// Moved follows it if they were absent. They may change once it returns, and Find shows them in no pack.
	Moved(r pages.Range)
}

// loader is a stateio.AsyncReader of the page index. It works in the goroutine of gVisor's loader.
type loader struct {
	stateio.NoRegisterClientFD
	Origin
	fd      int
	watcher Watcher
	index   *pages.Index
	buffer  []byte
	shared  *shared // nil unless Share is set

	ready sync.WaitGroup // for shared to be set
	all   *kernel.AsyncMFLoader

	// The one read that is queued.
	offset  int64
	mapping []byte
}

// Restore begins to restore the file. What it returns is for k's LoadFrom.
func (f *File) Restore(k *kernel.Kernel, from Origin, w Watcher) (*kernel.AsyncMFLoader, error) {
	l := &loader{Origin: from, fd: f.FD(), watcher: w, index: pages.Open(from.Packs, from.Pages), buffer: make([]byte, loadSize)}
	l.ready.Add(1)
	defer l.ready.Done()
	f.loader, l.all = l, kernel.NewAsyncMFLoader(io.NopCloser(bytes.NewReader(from.Layout)), l, f.MemoryFile, nil, pgalloc.AsyncPagesFileLoadOpts{})
	if !from.Share {
		// Until this, gVisor's loader waits for more work when it has none.
		l.all.KickoffPrivate(k.SupervisorContext(), nil)
		return l.all, l.all.WaitMetadata()
	}

	layout := Layout{known: new(pb.MemoryFileMetadataProto)}
	record, _ := cutRecord(from.Layout)
	if err := proto.Unmarshal(record, layout.known); err != nil {
		return nil, err
	}
	if err := l.all.WaitMainMFStart(); err != nil {
		return nil, err
	}
	l.shared = share(l.all, pages.Open(from.Packs, from.Pages), layout.Allocated(true))
	go l.shared.relay(f.MemoryFile)
	return l.all, nil
}

// AwaitLoad waits until every page is loaded or absent.
func (f *File) AwaitLoad() {
	if l := f.loader; l != nil && !l.Share {
		_ = l.all.Wait() // Fail has had the error
	}
}

// Loading reports whether AwaitLoad would wait.
func (f *File) Loading() bool { return f.IsAsyncLoading() && !f.loader.Share }

func (*loader) Close() error         { return nil }
func (*loader) MaxReadBytes() uint64 { return loadSize }
func (*loader) MaxRanges() int       { return 1 }
func (*loader) MaxParallel() int     { return 1 }

func (l *loader) AddRead(_ int, _ int64, _ stateio.DestinationFile, r memmap.FileRange, mapping []byte) {
	l.offset, l.mapping = int64(r.Start), mapping
}

func (*loader) AddReadv(int, int64, uint64, stateio.DestinationFile, []memmap.FileRange, []unix.Iovec) {
	panic("a read of more ranges than MaxRanges")
}

func (l *loader) Wait(done []stateio.Completion, _ int) ([]stateio.Completion, error) {
	mapping := l.mapping
	if l.mapping = nil; mapping == nil {
		return done, nil
	}
	if l.Share {
		l.ready.Wait()
	}
	if l.shared != nil {
		*l.shared.prefetchFrom = math.MaxUint64
	}
	if err := l.load(pages.Range{Off: l.offset, Len: int64(len(mapping))}, mapping); err != nil {
		l.Fail(err)
		return done, err
	}
	return append(done, stateio.Completion{N: uint64(len(mapping))}), nil
}

// load writes to the file rather than its mapping, which spares the host a fault
// and a clearing for each page.
func (l *loader) load(r pages.Range, mapping []byte) error {
	b := l.buffer[:r.Len]
	if err := l.index.ReadAt(b, r.Off); err != nil {
		return err
	}
	if n, err := unix.Pwrite(l.fd, b, r.Off); err != nil {
		return os.NewSyscallError("pwrite", err)
	} else if n < len(b) {
		return io.ErrShortWrite
	}
	if err := l.watcher.Loaded(r, mapping); err != nil || l.shared == nil {
		return err
	}
	l.shared.move(r)
	l.watcher.Moved(r)
	return nil
}

package memfile

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/gomaxprocs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/syncevent"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/packfile"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
)

// shared keeps the absent pages. To gVisor they are pages that it has yet to load: it
// makes whoever needs one wait, and forgets one that is freed.
type shared struct {
	prefetchFrom *uint64 // where gVisor's loader goes on when nobody waits; it is that goroutine's
	wakeUp       *syncevent.Waiter

	mu       sync.Locker // that loader's, which guards these three
	waiters  *int
	unloaded spans
	absent   pages.Set // and some that have been loaded or freed since it was last asked

	running atomic.Pointer[kernel.Kernel] // nil until the guest has started

	finding sync.Mutex
	index   *pages.Index
	moved   pages.Set // loaded, or about to be
	files   packfile.Set
}

// spans is a set of gVisor's.
type spans interface {
	Span() uint64
	SpanRange(memmap.FileRange) uint64
}

// moreToLoad is the event that wakes gVisor's loader.
const moreToLoad syncevent.Set = 1

func share(all *kernel.AsyncMFLoader, index *pages.Index, absent []pages.Range) *shared {
	s := &shared{
		prefetchFrom: reach.Field[*uint64](all, "apfl", "amfls", "head", "minUnstarted"),
		unloaded:     reach.Field[spans](all, "apfl", "amfls", "head", "unloaded"),
		wakeUp:       reach.Field[*syncevent.Waiter](all, "apfl", "lfStatus"),
		mu:           reach.Field[sync.Locker](all, "apfl", "mu"),
		waiters:      reach.Field[*int](all, "apfl", "numWaiters"),
		index:        index,
	}
	for _, r := range absent {
		s.absent.Add(r)
	}
	return s
}

func (f *File) shared() *shared {
	if f.loader == nil {
		return nil
	}
	return f.loader.shared
}

// Unloaded counts the absent bytes.
func (f *File) Unloaded() int64 {
	s := f.shared()
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(s.unloaded.Span())
}

// Absent returns the runs of r that are absent.
func (f *File) Absent(r pages.Range) []pages.Range {
	s := f.shared()
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for run := range s.absent.In(r) {
		s.prune(run)
	}
	return slices.Collect(s.absent.In(r))
}

func (s *shared) prune(r pages.Range) {
	switch left := int64(s.unloaded.SpanRange(Span(r))); left {
	case r.Len:
	case 0:
		s.absent.Remove(r)
	default:
		half := r.Len / 2 &^ (pages.Size - 1)
		s.prune(pages.Range{Off: r.Off, Len: half})
		s.prune(pages.Range{Off: r.Off + half, Len: r.Len - half})
	}
}

func (s *shared) move(r pages.Range) {
	s.finding.Lock()
	defer s.finding.Unlock()
	s.moved.Add(r)
}

// Load returns once no page of r is absent. The caller holds a reference on them.
func (f *File) Load(r pages.Range) error {
	if len(f.Absent(r)) == 0 {
		return nil
	}
	var done atomic.Bool
	defer done.Store(true)
	go func() { // sooner than relay would
		for !done.Load() && !f.shared().wake() {
			runtime.Gosched()
		}
	}()
	_, err := f.DataFD(Span(r))
	return err
}

// wake wakes gVisor's loader if anybody waits for it, and reports that.
func (s *shared) wake() bool {
	s.mu.Lock()
	wanted := *s.waiters > 0
	s.mu.Unlock()
	if wanted {
		s.wakeUp.Notify(moreToLoad)
	}
	return wanted
}

// relay wakes the loader for the kernel's own needs, which gVisor does not announce: it
// expects its loader to be busy until all is loaded. Needs come in bursts, so the
// next look is due after a fraction of the time since the last.
func (s *shared) relay(memory *pgalloc.MemoryFile) {
	const (
		fraction                = 8
		shortest, longest, idle = 20 * time.Microsecond, 4 * time.Millisecond, 250 * time.Millisecond
	)
	gomaxprocs.Add(1) // or a nap would hold up the guest's tasks
	defer gomaxprocs.Add(-1)
	for seen := time.Now(); memory.IsAsyncLoading(); {
		if s.wake() {
			seen = time.Now()
		}
		nap := min(max(time.Since(seen)/fraction, shortest), longest)
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(nap)}, nil) // Go's timers are too coarse
		if k := s.running.Load(); k != nil && nap == longest {
			ctx, cancel := context.WithTimeout(context.Background(), idle)
			if began := time.Now(); k.WaitForTaskActivity(ctx.Done()) && time.Since(began) > longest {
				seen = time.Now().Add(-longest) // a guest that wakes is apt to need something
			}
			cancel()
		}
	}
}

// Started tells of the start of k, which the file was restored for.
func (f *File) Started(k *kernel.Kernel) {
	if s := f.shared(); s != nil {
		s.running.Store(k)
	}
}

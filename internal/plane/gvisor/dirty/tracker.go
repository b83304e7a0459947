// Package dirty finds the pages of a guest's memory that have changed. It runs
// in the machine's kernel process. A page changes in one of three ways:
//
//   - The guest writes it. Clean pages are mapped read-only, so the write faults.
//   - The kernel writes it. The host marks such writes in the kernel's page tables.
//   - It is freed, and so reads as zeros. It then drops out of a mapping that
//     is kept for no other use: the witness.
//
// Invariant: a page is clean only while all three watch it. An absent page is
// neither clean nor changed, and is never mapped from the memory file.
//
// Lock order: Tracker.scanning, addressSpace.mu, Tracker.mu.
package dirty

import (
	"maps"
	"slices"
	"sync"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
	"github.com/numinous-sandbox/numinous/internal/plane/pagetable"
)

// Tracker watches one memory file.
type Tracker struct {
	memory *memfile.File

	scanning sync.Mutex
	host     *pagetable.Watcher // nil if it cannot watch, and then no page is ever clean
	chunks   map[int64]chunk
	watched  pages.Set // the part of the kernel's mapping that the host watches, which slows its faults
	counts   uint64    // gVisor's, at the last Settle
	faults   int64     // the kernel's, at the last scan for its writes

	mu     sync.Mutex
	clean  pages.Set
	spaces map[*addressSpace]struct{}
}

const (
	// maxSpared bounds the bytes that a collection leaves dirty for the next.
	maxSpared = 1 << 20
	// maxUncounted bounds the pages that every Settle must ask the witness about.
	maxUncounted = 16 << 20
	chunkSize    = memfile.ChunkSize
)

// chunk holds the addresses at which one chunk of the memory file is watched.
type chunk struct{ kernel, witness uintptr }

// New returns a Tracker to which every page is dirty. host may be nil.
func New(memory *memfile.File, host *pagetable.Watcher) *Tracker {
	return &Tracker{memory: memory, host: host, chunks: map[int64]chunk{}, spaces: map[*addressSpace]struct{}{}}
}

// Loaded implements memfile.Watcher. The pages are clean.
func (t *Tracker) Loaded(whole pages.Range, mapping []byte) error {
	if t.host == nil {
		return nil
	}
	t.scanning.Lock()
	defer t.scanning.Unlock()
	for r := range whole.Split(chunkSize) {
		c, err := t.watch(r, address(mapping[r.Off-whole.Off:]))
		if err != nil {
			return err
		}
		if err := t.host.Protect(at(c.kernel, r), r.Len); err != nil {
			return err
		}
		populate(at(c.witness, r), r.Len)
		t.locked(func() { t.clean.Add(r) })
	}
	return nil
}

// Moved implements memfile.Watcher.
func (t *Tracker) Moved(r pages.Range) {
	for _, s := range t.allSpaces() {
		s.recall(r)
	}
}

// Collect returns most of the pages that may have changed since they were last collected
// or loaded, in order. The guest may be running, but its memory is not loading. If they
// are fewer than least bytes, it leaves them dirty and returns none.
func (t *Tracker) Collect(least int64) ([]pages.Range, error) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	if err := t.memory.Count(maxUncounted); err != nil {
		return nil, err
	}
	_, present, err := t.present(t.memory.Layout())
	if err != nil || t.host == nil {
		return present, err
	}
	// Each clean page that the kernel has written was a fault, so the scan may be spared.
	if pages.Total(t.dirtyIn(present))+(kernelFaults()-t.faults)*pages.Size < least {
		return nil, nil
	}
	if err := t.scanWrites(present); err != nil {
		return nil, err
	}
	changed := t.dirtyIn(present)
	if pages.Total(changed) < least {
		return nil, nil
	}
	t.cleanse(changed)
	return changed, nil
}

// Settled is the memory of a guest that stands still.
type Settled struct {
	Filled  *pages.Set    // all that holds anything, but for the absent pages
	Present []pages.Range // the same, in order
	Changed []pages.Range // all of that which may have changed since it was last collected or loaded
}

// Settle is the last collection of a checkpoint.
func (t *Tracker) Settle(layout memfile.Layout) (s Settled, err error) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	if err := t.scanFrees(layout); err != nil {
		return s, err
	}
	if s.Filled, s.Present, err = t.present(layout); err != nil || t.host == nil {
		s.Changed = s.Present
		return s, err
	}
	if err := t.scanWrites(s.Present); err != nil {
		return s, err
	}
	s.Changed = t.dirtyIn(s.Present)
	t.cleanse(s.Changed)
	return s, nil
}

// present returns the pages that the file holds. The host is asked only about those
// that are neither counted nor clean.
func (t *Tracker) present(layout memfile.Layout) (*pages.Set, []pages.Range, error) {
	filled, uncounted := new(pages.Set), layout.Allocated(false)
	for _, r := range slices.Concat(layout.Allocated(true), t.cleanIn(uncounted)) {
		filled.Add(r)
	}
	for _, r := range t.memory.Absent(pages.Everything) {
		filled.Remove(r)
	}
	err := t.memory.Filled(filled, t.dirtyIn(uncounted))
	return filled, slices.Collect(filled.In(pages.Everything)), err
}

// cleanse has all three trackers watch the pages, which the caller is about to store.
func (t *Tracker) cleanse(changed []pages.Range) {
	for _, whole := range changed {
		for r := range whole.Split(chunkSize) {
			populate(at(t.chunks[r.Off/chunkSize].witness, r), r.Len)
		}
	}
	t.locked(func() {
		for _, r := range changed {
			t.clean.Add(r)
		}
	})
	spare := int64(maxSpared)
	for _, s := range t.allSpaces() {
		spare -= s.protect(spare)
	}
}

// Reset makes every page dirty.
func (t *Tracker) Reset() { t.locked(func() { t.clean = pages.Set{} }) }

func (t *Tracker) dirtyIn(ranges []pages.Range) (dirty []pages.Range) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range ranges {
		dirty = slices.AppendSeq(dirty, t.clean.NotIn(r))
	}
	return dirty
}

func (t *Tracker) cleanIn(ranges []pages.Range) (clean []pages.Range) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range ranges {
		clean = slices.AppendSeq(clean, t.clean.In(r))
	}
	return clean
}

func (t *Tracker) allSpaces() []*addressSpace {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.spaces))
}

func (t *Tracker) soil(r pages.Range) { t.locked(func() { t.clean.Remove(r) }) }

func (t *Tracker) anyClean(r pages.Range) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.clean.Overlaps(r)
}

func (t *Tracker) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

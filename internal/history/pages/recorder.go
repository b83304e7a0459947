package pages

import (
	"bytes"
	"context"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/tree"
)

// batchSize is what one worker reads at once. It fits a core's cache.
const batchSize = 256 << 10

// unwritten is the hash of no page, since real ones are odd. It marks a slot
// whose write failed.
const unwritten = 2

var (
	batches  = sync.Pool{New: func() any { return new([batchSize]byte) }}
	zeroPage [Size]byte
)

// Recorder keeps an index up to date with a live memory file, by adding the
// pages that differ to a pack of its own. Its calls must not overlap.
type Recorder struct {
	memory io.ReaderAt
	log    *pack.Writer
	floor  pack.Floor
	retry  []Range // of a Store that failed

	mu     sync.Mutex // among Store's workers
	turn   sync.Cond  // signals placed
	placed int        // batches, of those that are being stored
	index  *Index
	frozen int64 // blocks below this are part of a commit
	end    int64
}

// NewRecorder carries on from index, whose Reader can open log too.
func NewRecorder(memory io.ReaderAt, index *Index, log *pack.Writer) *Recorder {
	size := log.Sealed().Size
	r := &Recorder{memory: memory, index: index, log: log, frozen: size, end: size}
	r.turn.L = &r.mu
	return r
}

// Store brings the ranges, which do not overlap, up to date. If it fails, the
// next call takes them up again.
func (r *Recorder) Store(ranges []Range) error {
	for _, todo := range [][]Range{r.retry, ranges} {
		r.placed = 0
		if err := each(todo, r.store); err != nil {
			r.retry = union(r.retry, ranges)
			return err
		}
	}
	r.retry = nil
	return nil
}

func (r *Recorder) store(n int, batch Range, b []byte) error {
	if _, err := r.memory.ReadAt(b, batch.Off); err != nil {
		_, _, _ = r.place(n, Range{}, nil) // the next one waits for that
		return err
	}
	slots, changed, err := r.place(n, batch, hashes(b))
	if err != nil {
		return err
	}
	for i, j := range runs(changed) {
		if changed[i].pack != 0 && err == nil {
			err = r.write(b[i*Size:j*Size], changed[i].off())
		}
	}
	for i := range slots {
		if err != nil && changed[i].pack != 0 {
			slots[i].hash = unwritten
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index.put(batch, slots)
	return err
}

// place returns the n'th batch's new slots, and the same with only those set whose pages
// must be written. Batches go in order, so that a guest can map long runs from the pack.
func (r *Recorder) place(n int, batch Range, sums []uint64) (slots, changed []slot, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.placed < n {
		r.turn.Wait()
	}
	r.placed++
	r.turn.Broadcast()
	if slots, err = r.index.get(batch); err != nil {
		return nil, nil, err
	}
	changed = make([]slot, len(slots))
	for i, sum := range sums {
		switch s := &slots[i]; {
		case sum == s.hash:
			continue
		case sum == 0:
			*s = slot{}
		case s.pack == r.log.ID && s.off() >= r.frozen: // copied early, and changed since
			s.hash = sum
		default:
			*s = slot{sum, r.log.ID, uint32(r.end / Size)}
			r.end += Size
		}
		changed[i] = slots[i]
	}
	return slots, changed, nil
}

// hashes returns the hash of each page of b, which is zero for a page of zeros.
func hashes(b []byte) []uint64 {
	sums := make([]uint64, len(b)/Size)
	for i := range sums {
		if page := b[i*Size:][:Size]; !bytes.Equal(page, zeroPage[:]) {
			sums[i] = xxh3.Hash(page) | 1
		}
	}
	return sums
}

// Stale compares the ranges with the stored pages, byte for byte, and returns
// the offset of each page that differs. It is the oracle for dirty tracking.
func (r *Recorder) Stale(ranges []Range) (stale []int64, err error) {
	stored := make([]byte, batchSize)
	err = each(ranges, func(_ int, batch Range, b []byte) error {
		if _, err := r.memory.ReadAt(b, batch.Off); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if err := r.index.ReadAt(stored[:len(b)], batch.Off); err != nil {
			return err
		}
		for at := 0; at < len(b); at += Size {
			if !bytes.Equal(b[at:at+Size], stored[at:at+Size]) {
				stale = append(stale, batch.Off+int64(at))
			}
		}
		return nil
	})
	return stale, err
}

// Freeze adds the kernel's state and the index to the pack, and syncs nothing.
// They last once the pack is sealed at size, which later calls may overlap.
func (r *Recorder) Freeze(state []byte) (stateRef, root pack.Ref, size int64, err error) {
	if r.frozen == 0 {
		// A failure costs nothing but the folding, which the next machine tries again.
		_, _ = r.index.tree.Fold(r.index.root, tree.Folder{Reach: Reach, Move: r.move})
	}
	stateRef = pack.NewRef(r.log.ID, r.end, state)
	if err = r.append(state); err == nil {
		root, err = r.index.tree.Flush(r.log.ID, r.end, r.append)
	}
	if err != nil {
		r.end = stateRef.Off // or each try on a full disk would take more of it
		return stateRef, root, 0, err
	}
	r.frozen = r.end
	return stateRef, root, r.end, nil
}

// move copies a group's pages out of the given packs.
func (r *Recorder) move(_, val string, from map[pack.ID]bool) (string, error) {
	slots := decodeSlots(nil, []byte(val))
	for i, j := range runs(slices.Clone(slots)) {
		if !from[slots[i].pack] {
			continue
		}
		b, first := make([]byte, (j-i)*Size), r.end/Size
		if err := r.index.packs.ReadAt(slots[i].pack, b, slots[i].off()); err != nil {
			return val, err
		}
		if err := r.append(b); err != nil {
			return val, err
		}
		for k := i; k < j; k++ {
			slots[k].pack, slots[k].block = r.log.ID, uint32(first)+uint32(k-i)
		}
	}
	return string(encodeSlots(nil, slots)), nil
}

func (r *Recorder) append(b []byte) error {
	size := pack.Align(int64(len(b)))
	if err := r.write(slices.Concat(b, zeroPage[:size-int64(len(b))]), r.end); err != nil {
		return err
	}
	r.end += size
	return nil
}

func (r *Recorder) write(b []byte, off int64) error {
	if err := r.floor.Take(r.log.File, int64(len(b))); err != nil {
		return err
	}
	_, err := r.log.File.WriteAt(b, off)
	return err
}

// each visits the ranges in numbered batches, on several cores if there are many. It
// begins them in order, and begins no more once one has failed.
func each(ranges []Range, visit func(n int, batch Range, b []byte) error) error {
	const bytesPerWorker, maxWorkers = 4 << 20, 4
	var todo []Range
	for _, r := range ranges {
		todo = slices.AppendSeq(todo, r.Split(batchSize))
	}
	workers := min(int(Total(ranges)/bytesPerWorker)+1, runtime.GOMAXPROCS(0), maxWorkers)
	var taken atomic.Int64
	g, ctx := errgroup.WithContext(context.Background())
	for range min(workers, len(todo)) {
		g.Go(func() error {
			buf := batches.Get().(*[batchSize]byte)
			defer batches.Put(buf)
			for ctx.Err() == nil {
				n := int(taken.Add(1)) - 1
				if n >= len(todo) {
					break
				}
				if err := visit(n, todo[n], buf[:todo[n].Len]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

func union(a, b []Range) []Range {
	var s Set
	for _, r := range slices.Concat(a, b) {
		s.Add(r)
	}
	return slices.Collect(s.In(Everything))
}

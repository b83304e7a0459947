package dirty

import (
	"errors"
	"iter"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
	"github.com/numinous-sandbox/numinous/internal/plane/pagetable"
)

// What the host has seen is found in the kernel's page tables. All of this needs Tracker.scanning.

// scanWrites soils the pages that the kernel has written, and has the host watch its writes to present.
func (t *Tracker) scanWrites(present []pages.Range) error {
	t.faults = kernelFaults()
	return t.scan(present, func(c chunk, r pages.Range, found func(off, n int64)) error {
		return t.host.Written(at(c.kernel, r), r.Len, found)
	})
}

// scanFrees soils the pages that have been freed. Unless gVisor has counted since the
// last time, that is none of those that it has counted, which are most of a large memory.
func (t *Tracker) scanFrees(layout memfile.Layout) error {
	suspects := layout.Allocated(false)
	if layout.Counts != t.counts {
		suspects = []pages.Range{pages.Everything}
	}
	t.counts = layout.Counts
	return t.scan(t.cleanIn(suspects), func(c chunk, r pages.Range, found func(off, n int64)) error {
		return t.host.Absent(at(c.witness, r), r.Len, found)
	})
}

// scan soils what find finds in the page tables of the ranges. If it fails, it soils all.
func (t *Tracker) scan(ranges []pages.Range, find func(chunk, pages.Range, func(off, n int64)) error) error {
	for first, r := range covering(ranges) {
		addr, err := t.memory.Address(first)
		if err == nil {
			var c chunk
			if c, err = t.watch(r, addr-uintptr(first-r.Off)); err == nil {
				err = find(c, r, func(off, n int64) { t.soil(pages.Range{Off: r.Off + off, Len: n}) })
			}
		}
		if err != nil {
			t.Reset()
			return err
		}
	}
	return nil
}

// covering yields the runs of page tables that the ranges, which are in order, lie
// in. Each is within a chunk, and comes with the first of its pages that is in a range.
func covering(ranges []pages.Range) iter.Seq2[int64, pages.Range] {
	return func(yield func(int64, pages.Range) bool) {
		var (
			first int64
			run   pages.Range
		)
		for _, whole := range ranges {
			for r := range whole.Split(chunkSize) {
				if next := tables(r); run.Len > 0 && next.Off <= run.End() && next.Off/chunkSize == run.Off/chunkSize {
					run.Len = next.End() - run.Off
				} else if run.Len > 0 && !yield(first, run) {
					return
				} else {
					first, run = r.Off, next
				}
			}
		}
		if run.Len > 0 {
			yield(first, run)
		}
	}
}

// tables widens r to whole page tables, since scanning one costs about as much as a system call.
func tables(r pages.Range) pages.Range {
	const size = 2 << 20
	first := r.Off &^ (size - 1)
	return pages.Range{Off: first, Len: (r.End()+size-1)&^(size-1) - first}
}

// watch has the host watch r, which the kernel sees at addr, and returns the chunk that r is in.
func (t *Tracker) watch(r pages.Range, addr uintptr) (chunk, error) {
	c, err := t.chunkAt(r.Off, addr)
	if err != nil {
		return c, err
	}
	for part := range t.watched.NotIn(tables(r)) {
		if err := t.host.Register(at(c.kernel, part), part.Len, pagetable.ModeWP); err != nil {
			return c, err
		}
	}
	t.watched.Add(tables(r))
	return c, nil
}

func (t *Tracker) chunkAt(off int64, addr uintptr) (chunk, error) {
	if c, ok := t.chunks[off/chunkSize]; ok {
		return c, nil
	}
	witness, err := unix.Mmap(t.memory.FD(), off-off%chunkSize, chunkSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return chunk{}, err
	}
	c := chunk{kernel: addr - uintptr(off%chunkSize), witness: address(witness)}
	// In these modes a fault on the witness fills no hole, and maps no neighbour.
	if err := t.host.Register(c.witness, chunkSize, pagetable.ModeWP|pagetable.ModeMissing); err != nil {
		return chunk{}, errors.Join(err, unix.Munmap(witness))
	}
	t.chunks[off/chunkSize] = c
	return c, nil
}

func at(base uintptr, r pages.Range) uintptr { return base + uintptr(r.Off%chunkSize) }

// kernelFaults counts the page faults of this process. A failure only leaves more for the pause.
func kernelFaults() int64 {
	var used unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &used)
	return used.Minflt + used.Majflt
}

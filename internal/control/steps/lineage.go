package steps

import (
	"slices"
	"sort"

	"github.com/numinous-sandbox/numinous/internal/store"
)

// lineage is the tree that rewinds make of a sandbox's steps.
type lineage struct {
	kept store.Range
	// resumed holds the parent of each step that follows a rewind.
	resumed map[int64]int64
	// line is the kept steps that lead to the present, in order.
	line []store.Range
}

func newLineage(kept store.Range, rewinds []store.Rewind) *lineage {
	l := &lineage{kept: kept, resumed: map[int64]int64{}}
	for _, r := range rewinds {
		l.resumed[r.After+1] = r.Head
	}
	last := l.parent(kept.Last + 1)
	extend := func(first int64) {
		if r := (store.Range{First: max(first, kept.First), Last: last}); r.Len() > 0 {
			l.line = append(l.line, r)
		}
	}
	for _, r := range slices.Backward(rewinds) {
		if r.After < last {
			extend(r.After + 1)
			last = r.Head
		}
	}
	extend(1)
	slices.Reverse(l.line)
	return l
}

func (l *lineage) parent(seq int64) int64 {
	if head, ok := l.resumed[seq]; ok {
		return head
	}
	return seq - 1
}

func (l *lineage) onLine(seq int64) bool {
	i := sort.Search(len(l.line), func(i int) bool { return l.line[i].Last >= seq })
	return i < len(l.line) && l.line[i].Has(seq)
}

// next returns the step that followed seq, or 0. If several did, it prefers the
// one on the line, and then the newest.
func (l *lineage) next(seq int64) (next int64) {
	followers := []int64{seq + 1}
	for follower := range l.resumed {
		followers = append(followers, follower)
	}
	for _, follower := range followers {
		if !l.kept.Has(follower) || l.parent(follower) != seq {
			continue
		}
		if l.onLine(follower) {
			return follower
		}
		next = max(next, follower)
	}
	return next
}

// length counts the steps on the line.
func (l *lineage) length() (n int64) {
	for _, r := range l.line {
		n += r.Len()
	}
	return n
}

// part returns up to limit steps of the line, after the first skip.
func (l *lineage) part(skip, limit int64) (ranges []store.Range) {
	for _, r := range l.line {
		skipped := min(skip, r.Len())
		r.First, skip = r.First+skipped, skip-skipped
		if r.Last = min(r.Last, r.First+limit-1); r.Len() > 0 {
			ranges, limit = append(ranges, r), limit-r.Len()
		}
	}
	return ranges
}

package steps

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/numinous-sandbox/numinous/internal/store"
)

func TestLineageAgainstParents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			rewinds    []store.Rewind
			head, last int64
		)
		parents := map[int64]int64{}
		for _, rewind := range rapid.SliceOf(rapid.Bool()).Draw(t, "moves") {
			if rewind {
				head = rapid.Int64Range(0, last).Draw(t, "head")
				rewinds = append(rewinds, store.Rewind{After: last, Head: head})
			} else {
				last++
				parents[last], head = head, last
			}
		}
		kept := store.Range{First: rapid.Int64Range(1, last+1).Draw(t, "first kept"), Last: last}
		var line []int64
		for seq := head; seq >= kept.First; seq = parents[seq] {
			line = append([]int64{seq}, line...)
		}

		l := newLineage(kept, rewinds)
		for seq := kept.First; seq <= last; seq++ {
			if l.parent(seq) != parents[seq] || l.onLine(seq) != slices.Contains(line, seq) {
				t.Fatalf("step %d has parent %d, and on the line is %v", seq, l.parent(seq), l.onLine(seq))
			}
			if next := l.next(parents[seq]); parents[next] != parents[seq] || next == 0 || l.onLine(seq) && next != seq {
				t.Fatalf("step %d is followed by %d", parents[seq], next)
			}
		}
		skip, limit := rapid.IntRange(0, len(line)).Draw(t, "skip"), rapid.IntRange(0, 9).Draw(t, "limit")
		var part []int64
		for _, r := range l.part(int64(skip), int64(limit)) {
			for seq := r.First; seq <= r.Last; seq++ {
				part = append(part, seq)
			}
		}
		if want := first(line[skip:], limit); !slices.Equal(part, want) {
			t.Fatalf("got the part %v, want %v", part, want)
		}
	})
}

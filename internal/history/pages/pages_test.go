package pages_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

const size = 3000 * pages.Size

var whole = []pages.Range{{Off: 0, Len: size}}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func randomRange(r *rand.Rand, limit int64) pages.Range {
	first := r.Int64N(limit / pages.Size)
	n := min(1+r.Int64N(1<<r.IntN(9)), limit/pages.Size-first)
	return pages.Range{Off: first * pages.Size, Len: n * pages.Size}
}

func TestSetAgainstModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		var set pages.Set
		model := make([]bool, 600)
		for range 20 {
			change, add := randomRange(r, 500*pages.Size), r.IntN(2) == 0
			if add {
				set.Add(change)
			} else {
				set.Remove(change)
			}
			for off := change.Off; off < change.End(); off += pages.Size {
				model[off/pages.Size] = add
			}

			query, want := randomRange(r, 600*pages.Size), map[bool][]pages.Range{}
			for off := query.Off; off < query.End(); off += pages.Size {
				member := model[off/pages.Size]
				if runs := want[member]; len(runs) > 0 && runs[len(runs)-1].End() == off {
					runs[len(runs)-1].Len += pages.Size
				} else {
					want[member] = append(runs, pages.Range{Off: off, Len: pages.Size})
				}
			}
			in, out := slices.Collect(set.In(query)), slices.Collect(set.NotIn(query))
			if !slices.Equal(in, want[true]) || !slices.Equal(out, want[false]) || set.Overlaps(query) != (len(in) > 0) {
				t.Fatalf("%v has %v and lacks %v, want %v", query, in, out, want)
			}
		}
	}
}

type fixture struct {
	*pages.Recorder
	memory []byte
	log    *pack.Writer
	reader *pack.Reader
}

func newFixture(t *testing.T) *fixture {
	store, err := pack.Open(t.TempDir())
	check(t, err)
	log, err := store.Create()
	check(t, err)
	f := &fixture{memory: make([]byte, size), log: log, reader: store.Reader([]pack.Span{log.Sealed()})}
	t.Cleanup(func() { check(t, errors.Join(f.reader.Close(), log.Close())) })
	f.Recorder = pages.NewRecorder(bytes.NewReader(f.memory), pages.Open(f.reader, pack.Ref{}), log)
	return f
}

func (f *fixture) commit(t *testing.T) pack.Ref {
	t.Helper()
	state, root, end, err := f.Freeze([]byte("state"))
	check(t, err)
	_, err = f.log.Seal(end)
	check(t, err)
	if got, err := f.reader.Read(state); string(got) != "state" {
		t.Fatalf("read back the state as %q, %v", got, err)
	}
	return root
}

func (f *fixture) want(t *testing.T, root pack.Ref, want []byte) {
	t.Helper()
	got := bytes.Repeat([]byte{1}, size)
	if check(t, pages.Open(f.reader, root).ReadAt(got, 0)); !bytes.Equal(got, want) {
		t.Fatal("a commit reads back wrong")
	}
}

func TestEveryCommitStaysAsItWas(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	f, r, commits := newFixture(t), rand.New(source), map[pack.Ref][]byte{}
	for range 8 {
		for range 30 {
			change := randomRange(r, size)
			if part := f.memory[change.Off:change.End()]; r.IntN(4) == 0 {
				clear(part)
			} else {
				_, _ = source.Read(part[:1+r.IntN(len(part))])
			}
			check(t, f.Store([]pages.Range{change}))
		}
		commits[f.commit(t)] = slices.Clone(f.memory)
	}
	for root, memory := range commits {
		f.want(t, root, memory)
	}
}

func TestOnlyChangedPagesAreStored(t *testing.T) {
	f := newFixture(t)
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.memory[:size/2])
	check(t, f.Store(whole))
	f.commit(t)
	before := f.log.Sealed().Size
	if before > size/2+size/50 {
		t.Errorf("%d bytes and as many zeros took %d", size/2, before)
	}

	for range 5 { // copies before a commit take one place
		f.memory[7*pages.Size]++
		if stale, err := f.Stale(whole); err != nil || !slices.Equal(stale, []int64{7 * pages.Size}) {
			t.Fatalf("stale pages: %v, %v", stale, err)
		}
		check(t, f.Store(whole))
	}
	f.want(t, f.commit(t), f.memory)
	if added := f.log.Sealed().Size - before; added > 4*pages.Size {
		t.Errorf("one page took %d bytes", added)
	}
}

func TestFailedStoreIsTakenUpAgain(t *testing.T) {
	f := newFixture(t)
	copy(f.memory[5*pages.Size:], "changed")
	writable := f.log.File
	readOnly, err := os.Open(writable.Name())
	check(t, err)
	defer readOnly.Close()

	f.log.File = readOnly
	if f.Store(whole) == nil {
		t.Fatal("stored to a file that cannot be written")
	}
	f.log.File = writable
	check(t, f.Store(nil))
	f.want(t, f.commit(t), f.memory)
}

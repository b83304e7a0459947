package tree

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

const packID pack.ID = 1

// medium is one pack, shared by all the trees of a test.
type medium struct {
	*pack.Reader
	t    *testing.T
	file *os.File
	size int64
}

func newMedium(t *testing.T) *medium {
	f, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return &medium{Reader: pack.NewReader(func(pack.ID) (*os.File, error) { return f, nil }), t: t, file: f}
}

func (m *medium) append(b []byte) error {
	n, err := m.file.WriteAt(b, m.size)
	m.size += int64(n)
	return err
}

func (m *medium) flush(t rapid.TB, tr *Tree) pack.Ref {
	t.Helper()
	ref, err := tr.Flush(packID, m.size, m.append)
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func (m *medium) record(b []byte) pack.Ref {
	ref := pack.NewRef(packID, m.size, b)
	if err := m.append(b); err != nil {
		m.t.Fatal(err)
	}
	return ref
}

func (m *medium) leaf(keys ...string) pack.Ref {
	return m.record((&node{keys: keys, vals: keys}).encode(nil))
}

// inner stores a node whose every key leads to the same child.
func (m *medium) inner(level uint8, child pack.Ref, keys ...string) pack.Ref {
	return m.record((&node{level: level, keys: keys, kids: slices.Repeat([]link{{ref: child}}, len(keys))}).encode(nil))
}

func agree(t *rapid.T, tr *Tree, model map[string]string, from string) {
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k string) bool { return k < from })
	for k, v := range tr.From(from) {
		if len(want) == 0 || k != want[0] || v != model[k] {
			t.Fatalf("from %.8q: unexpected %.8q = %.8q", from, k, v)
		}
		want = want[1:]
	}
	if len(want) > 0 || tr.Err() != nil {
		t.Fatalf("from %.8q: %d keys are missing, error %v", from, len(want), tr.Err())
	}
}

func TestAgainstMap(t *testing.T) {
	m := newMedium(t)
	rapid.Check(t, func(t *rapid.T) {
		m.size = 0
		// Long keys make a deep tree from few entries.
		padding := strings.Repeat("k", rapid.SampledFrom([]int{0, 200, 900}).Draw(t, "padding"))
		budget := rapid.SampledFrom([]int{0, 20_000, cacheSize}).Draw(t, "budget")
		name := func(i int) string {
			if i == 0 {
				return ""
			}
			return fmt.Sprintf("%04d%s", i, padding)
		}
		number := rapid.IntRange(0, 600)
		open := func(ref pack.Ref) *Tree {
			tr := Open(m.Reader, ref)
			tr.budget = budget
			return tr
		}
		tr, model, history := open(pack.Ref{}), map[string]string{}, map[pack.Ref]map[string]string{}
		each := func(t *rapid.T, do func(key string)) {
			first, count, step := number.Draw(t, "first"), number.Draw(t, "count"), rapid.SampledFrom([]int{1, 7, 600}).Draw(t, "step")
			for i := range count {
				do(name((first + i*step) % 601))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				val := rapid.StringN(0, 40, -1).Draw(t, "value")
				each(t, func(k string) { tr.Put(k, val); model[k] = val })
			},
			"put the longest": func(t *rapid.T) {
				k := name(number.Draw(t, "key"))
				model[k] = strings.Repeat("v", MaxEntry-len(k))
				tr.Put(k, model[k])
			},
			"delete": func(t *rapid.T) { each(t, func(k string) { tr.Delete(k); delete(model, k) }) },
			"get": func(t *rapid.T) {
				each(t, func(k string) {
					want, present := model[k]
					if got, ok := tr.Get(k); got != want || ok != present {
						t.Fatalf("%.8q is %.8q, %v; want %.8q, %v", k, got, ok, want, present)
					}
				})
			},
			"walk": func(t *rapid.T) { agree(t, tr, model, name(number.Draw(t, "from"))) },
			"flush": func(t *rapid.T) {
				ref := m.flush(t, tr)
				if history[ref] = maps.Clone(model); rapid.Bool().Draw(t, "reopen") {
					tr = open(ref)
				}
			},
			"fail to flush": func(*rapid.T) {
				_, _ = tr.Flush(packID, m.size, func([]byte) error { return os.ErrClosed })
			},
		})
		history[m.flush(t, tr)] = model
		for ref, model := range history {
			agree(t, open(ref), model, "")
		}
	})
}

func fill(m *medium, n int) pack.Ref {
	tr := Open(m.Reader, pack.Ref{})
	for i := range n {
		tr.Put(fmt.Sprintf("%08d", i), "some value")
	}
	return m.flush(m.t, tr)
}

func TestFlushWritesOnlyChanges(t *testing.T) {
	m := newMedium(t)
	ref := fill(m, 50_000)
	tr, before := Open(m.Reader, ref), m.size
	if tr.Delete("absent"); m.flush(t, tr) != ref || m.size != before {
		t.Error("an unchanged tree was written")
	}
	tr.Put("00025000", "new")
	if m.flush(t, tr); m.size-before > 5*targetSize {
		t.Errorf("one change wrote %d bytes", m.size-before)
	}
}

func TestLongWalkKeepsToItsBudget(t *testing.T) {
	m := newMedium(t)
	tr := Open(m.Reader, fill(m, 50_000))
	tr.budget = 50_000
	for range tr.From("") {
	}
	var held func(link) int
	held = func(l link) (weight int) {
		if l.node == nil {
			return 0
		}
		for _, kid := range l.node.kids {
			weight += held(kid)
		}
		return weight + l.node.weight()
	}
	if got := held(tr.root); got > 2*tr.budget {
		t.Errorf("holds %d bytes", got)
	}
}

func TestLongKeysKeepTheTreeShallow(t *testing.T) {
	tr := Open(nil, pack.Ref{})
	for i := range 4096 {
		tr.Put(fmt.Sprintf("%04d%s", i, strings.Repeat("k", i%3*targetSize)), "")
	}
	if level := tr.root.node.level; level > 6 {
		t.Errorf("the root is at level %d", level)
	}
}

func TestOverlongEntryIsNotStored(t *testing.T) {
	m := newMedium(t)
	tr := Open(m.Reader, pack.Ref{})
	tr.Put("k", strings.Repeat("v", MaxEntry))
	if _, err := tr.Flush(packID, 0, m.append); err == nil {
		t.Error("flushed")
	}
}

func TestHostileNodes(t *testing.T) {
	m := newMedium(t)
	leaf := m.leaf("a")
	// Nodes with one child have no keys to check, and here hide 2^16 paths to one leaf.
	bomb := leaf
	for level := uint8(1); level < maxLevel; level += 2 {
		bomb = m.inner(level+1, m.inner(level, bomb, ""), "", "m")
	}
	for name, root := range map[string]pack.Ref{
		"wrong checksum":  {Pack: packID, Off: leaf.Off, Len: leaf.Len},
		"huge node":       {Pack: packID, Len: math.MaxUint32},
		"bad offset":      m.inner(1, pack.Ref{Pack: packID, Off: -9, Len: 9}, ""),
		"no pack":         m.inner(1, pack.Ref{}, ""),
		"huge field":      m.record([]byte("\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")),
		"empty node":      m.leaf(),
		"unsorted":        m.leaf("b", "a"),
		"too deep":        m.inner(maxLevel+1, leaf, ""),
		"own level":       m.inner(1, m.inner(1, leaf, ""), ""),
		"shared leaf":     m.inner(1, leaf, "", "m"),
		"empty separator": m.inner(1, leaf, "", ""),
		"shared subtrees": bomb,
	} {
		tr, entries := Open(m.Reader, root), 0
		for range tr.From("") {
			entries++
		}
		tr.Put("k", "v")
		if _, err := tr.Flush(packID, m.size, m.append); entries > 1 || !errors.Is(err, pack.ErrDamaged) {
			t.Errorf("%s: %d entries, error %v", name, entries, err)
		}
	}
}

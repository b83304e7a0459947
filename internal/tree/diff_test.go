package tree

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

func TestDiffAgainstMaps(t *testing.T) {
	m := newMedium(t)
	type version struct {
		ref   pack.Ref
		model map[string]string
	}
	rapid.Check(t, func(t *rapid.T) {
		versions := []version{{model: map[string]string{}}}
		for range 6 {
			base := rapid.SampledFrom(versions).Draw(t, "base")
			tr, model := Open(m.Reader, base.ref), maps.Clone(base.model)
			for range rapid.IntRange(0, 3).Draw(t, "runs") {
				first, val := rapid.IntRange(0, 999).Draw(t, "first"), strings.Repeat("v", rapid.IntRange(0, 200).Draw(t, "size"))
				remove := rapid.Bool().Draw(t, "remove")
				for i := range rapid.IntRange(1, 500).Draw(t, "count") {
					if key := fmt.Sprintf("%04d", first+i); remove {
						tr.Delete(key)
						delete(model, key)
					} else {
						tr.Put(key, val)
						model[key] = val
					}
				}
			}
			versions = append(versions, version{m.flush(t, tr), model})
		}
		a, b := rapid.SampledFrom(versions).Draw(t, "from"), rapid.SampledFrom(versions).Draw(t, "to")
		both := maps.Clone(a.model)
		maps.Copy(both, b.model)
		var want []Change
		for _, key := range slices.Sorted(maps.Keys(both)) {
			c := Change{Key: key}
			c.Old, c.InOld = a.model[key]
			if c.New, c.InNew = b.model[key]; c.InOld != c.InNew || c.Old != c.New {
				want = append(want, c)
			}
		}
		if got := slices.Collect(Diff(Open(m.Reader, a.ref), Open(m.Reader, b.ref))); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestDiffSkipsSharedNodes(t *testing.T) {
	m := newMedium(t)
	tr := Open(m.Reader, pack.Ref{})
	for i := range 100_000 {
		tr.Put(fmt.Sprintf("%06d", i), "value")
	}
	from := Open(m.Reader, m.flush(t, tr))
	tr.Delete("000007")
	for i := range 200 { // enough to split nodes, which shifts all that follow
		tr.Put(fmt.Sprintf("050000-%d", i), "new")
	}
	to := Open(m.Reader, m.flush(t, tr))

	if got := len(slices.Collect(Diff(from, to))); got != 201 {
		t.Errorf("found %d changes, want 201", got)
	}
	if loaded := from.loaded + to.loaded; loaded > 128<<10 {
		t.Errorf("loaded nodes that weigh %d bytes", loaded)
	}
}

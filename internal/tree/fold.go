package tree

import (
	"cmp"
	"maps"
	"slices"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Each machine of a lineage adds a pack to a tree. Past ManyPacks, Fold moves the
// contents of the least used to the current one, leaving fewPacks if FoldLimit allows.
const (
	ManyPacks = 12
	fewPacks  = 4
	FoldLimit = 16 << 20
)

// Visit is told of a run of bytes in a pack.
type Visit = func(id pack.ID, off, size int64) error

// Folder knows what the values of a tree refer to.
type Folder struct {
	// Reach visits the runs that an entry refers to.
	Reach func(key, val string, visit Visit) error
	// Move copies those that lie in the given packs, and returns the entry's new value.
	Move func(key, val string, from map[pack.ID]bool) (string, error)
}

// Fold keeps the number of packs that the tree depends on from growing with its
// history. It goes by root, a stored state of the tree, and returns how many are
// left, not counting Whole ones. If it fails, the tree still means what it did.
func (t *Tree) Fold(root pack.Ref, f Folder) (left int, err error) {
	use := map[pack.ID]int64{}
	count := func(id pack.ID, _, size int64) error {
		if _, known := use[id]; known || !t.packs.Whole(id) {
			use[id] += size
		}
		return nil
	}
	survey := Walker{
		Node: func(ref pack.Ref) (bool, error) {
			return !t.packs.Whole(ref.Pack), count(ref.Pack, ref.Off, int64(ref.Len))
		},
		Entry: func(key, val string) error { return f.Reach(key, val, count) },
	}
	if err := survey.Walk(t.packs, root); err != nil || len(use) <= ManyPacks {
		return len(use), err
	}
	least := slices.SortedFunc(maps.Keys(use), func(a, b pack.ID) int { return cmp.Or(cmp.Compare(use[a], use[b]), cmp.Compare(a, b)) })
	from, room := map[pack.ID]bool{}, int64(FoldLimit)
	for _, id := range least[:len(least)-fewPacks] {
		if room -= use[id]; room >= 0 {
			from[id] = true
		}
	}
	if len(from) > 0 && t.top() != nil {
		err = t.fold(&t.root, bounds{}, from, f)
	}
	return len(use) - len(from), cmp.Or(err, t.err)
}

// fold leaves l, which is loaded, without a ref if it or anything beneath it has to move.
func (t *Tree) fold(l *link, b bounds, from map[pack.ID]bool, f Folder) (err error) {
	n := l.node
	if from[l.ref.Pack] {
		l.ref = pack.Ref{}
	}
	for i := 0; i < len(n.keys) && err == nil; i++ {
		if n.level == 0 {
			var val string
			if val, err = f.Move(n.keys[i], n.vals[i], from); err == nil && val != n.vals[i] {
				n.set(n.keys[i], val)
				l.ref = pack.Ref{}
			}
			continue
		}
		kid := &n.kids[i]
		if kid.ref.Pack != 0 && t.packs.Whole(kid.ref.Pack) {
			continue
		}
		c, b := t.child(n, b, i)
		if c == nil {
			return t.err
		}
		if err = t.fold(kid, b, from, f); kid.ref.Pack == 0 {
			l.ref = pack.Ref{}
		} else {
			kid.unload()
		}
	}
	return err
}

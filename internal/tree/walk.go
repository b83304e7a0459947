package tree

import "github.com/numinous-sandbox/numinous/internal/pack"

// Walker visits stored trees, and each node only once however many of them share it.
type Walker struct {
	// Node is called before a node is read, and says whether to go on into it.
	Node  func(pack.Ref) (bool, error)
	Entry func(key, val string) error

	done map[pack.Ref]struct{} // the nodes beneath which all has been visited
}

// Walk visits what earlier walks have not. It stops at the first error.
func (w *Walker) Walk(packs *pack.Reader, root pack.Ref) error {
	if w.done == nil {
		w.done = map[pack.Ref]struct{}{}
	}
	if root.Pack == 0 {
		return nil
	}
	return w.walk(Open(packs, root), root, maxLevel+1)
}

func (w *Walker) walk(t *Tree, ref pack.Ref, above uint8) error {
	if _, done := w.done[ref]; done {
		return nil
	}
	if enter, err := w.Node(ref); err != nil || !enter {
		return err
	}
	n, err := t.load(ref)
	if err != nil {
		return err
	} else if n.level >= above {
		return errMalformed
	}
	for i, key := range n.keys {
		if n.level > 0 {
			err = w.walk(t, n.kids[i].ref, n.level)
		} else {
			err = w.Entry(key, n.vals[i])
		}
		if err != nil {
			return err
		}
	}
	w.done[ref] = struct{}{}
	return nil
}

// Remembered counts the nodes that the Walker would pass over.
func (w *Walker) Remembered() int { return len(w.done) }

// Forget frees the Walker's memory.
func (w *Walker) Forget() { w.done = nil }

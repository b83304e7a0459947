package tree

import "iter"

// Change is a key whose value differs between two trees.
type Change struct {
	Key          string
	Old, New     string
	InOld, InNew bool
}

// Diff yields the changes from one tree to another, in order. It skips the nodes
// that they share, so its cost follows the size of the change. It ends early if
// either tree fails. Neither may change meanwhile.
func Diff(from, to *Tree) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		a, b := newCursor(from), newCursor(to)
		for from.err == nil && to.err == nil && (a.height() != done || b.height() != done) {
			if c, found := advance(a, b); found && !yield(c) {
				return
			}
		}
	}
}

// advance moves at least one cursor.
func advance(a, b *cursor) (c Change, found bool) {
	switch ha, hb := a.height(), b.height(); {
	case ha > entry && ha == hb && a.link().ref.Pack != 0 && a.link().ref == b.link().ref:
		a.skip()
		b.skip()
	case ha > entry && ha >= hb:
		a.enter()
	case hb > entry:
		b.enter()
	default:
		inOld := ha == entry && (hb == done || a.key() <= b.key())
		inNew := hb == entry && (ha == done || b.key() <= a.key())
		if c.InOld = inOld; inOld {
			c.Key, c.Old = a.take()
		}
		if c.InNew = inNew; inNew {
			c.Key, c.New = b.take()
		}
		return c, inOld != inNew || c.Old != c.New
	}
	return c, false
}

// The heights of what a cursor is at. A subtree's is above both.
const (
	done  = -1
	entry = 0
)

// A cursor walks a tree in order, and can pass over a subtree without loading it.
type cursor struct {
	tree  *Tree
	trail []position
}

type position struct {
	node   *node
	bounds bounds
	next   int
}

func newCursor(t *Tree) *cursor {
	c := &cursor{tree: t}
	if n := t.top(); n != nil && len(n.keys) > 0 {
		c.trail = []position{{node: n}}
	}
	return c
}

func (c *cursor) at() *position { return &c.trail[len(c.trail)-1] }

func (c *cursor) height() int {
	if len(c.trail) == 0 {
		return done
	}
	return int(c.at().node.level)
}

func (c *cursor) key() string { return c.at().node.keys[c.at().next] }

func (c *cursor) link() *link { return &c.at().node.kids[c.at().next] }

func (c *cursor) take() (key, val string) {
	key, val = c.key(), c.at().node.vals[c.at().next]
	c.skip()
	return key, val
}

func (c *cursor) skip() {
	if c.at().next++; c.at().next == len(c.at().node.keys) {
		c.trail = c.trail[:len(c.trail)-1]
	}
}

func (c *cursor) enter() {
	n, b := c.tree.child(c.at().node, c.at().bounds, c.at().next)
	c.link().unload() // or one long walk would load the whole tree
	if c.skip(); n != nil {
		c.trail = append(c.trail, position{node: n, bounds: b})
	}
}

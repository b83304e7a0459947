// Package tree is an ordered map stored in packs: a copy-on-write B+tree.
// Opening one reads nothing, and flushing one writes only the nodes that
// changed, so neither cost grows with the size of the map.
//
// Stored nodes may come from an untrusted sandbox, and are checked as they load.
// The first failure to load one is sticky: later calls do nothing, and Err
// and Flush report it.
package tree

import (
	"fmt"
	"iter"
	"slices"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// MaxEntry bounds the length of a key plus its value. A longer one fails the tree.
const MaxEntry = 66 << 10

// cacheSize is the weight of nodes that may be loaded before the unchanged ones are dropped.
const cacheSize = 32 << 20

// Tree is not safe for concurrent use.
type Tree struct {
	packs  *pack.Reader
	root   link
	loaded int // the weight of nodes loaded or flushed since they were last dropped
	budget int
	err    error
}

// A link is stored, loaded or both. It has no ref while its node has changes.
type link struct {
	ref  pack.Ref
	node *node
}

// Open returns the tree whose root is at ref. The zero ref is an empty tree.
func Open(packs *pack.Reader, ref pack.Ref) *Tree {
	t := &Tree{packs: packs, root: link{ref: ref}, budget: cacheSize}
	if ref.Pack == 0 {
		t.root.node = &node{}
	}
	return t
}

// Err returns the error that failed the tree, if any.
func (t *Tree) Err() error { return t.err }

// Changed reports whether there is anything to flush.
func (t *Tree) Changed() bool {
	return t.err == nil && t.root.ref.Pack == 0 && len(t.root.node.keys) > 0
}

// Get returns the value of key.
func (t *Tree) Get(key string) (string, bool) {
	n, b := t.top(), bounds{}
	for n != nil && n.level > 0 {
		n, b = t.child(n, b, n.route(key))
	}
	if n == nil {
		return "", false
	}
	i, ok := slices.BinarySearch(n.keys, key)
	if !ok {
		return "", false
	}
	return n.vals[i], true
}

// From yields the entries at and after key, in order. The tree must not change meanwhile.
func (t *Tree) From(key string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) { t.ascend(t.top(), bounds{}, key, yield) }
}

func (t *Tree) ascend(n *node, b bounds, from string, yield func(string, string) bool) bool {
	if n == nil {
		return false
	}
	if n.level > 0 {
		for i := n.route(from); i < len(n.kids); i++ {
			if c, b := t.child(n, b, i); !t.ascend(c, b, from, yield) {
				return false
			}
			if t.loaded > t.budget {
				n.kids[i].unload() // or one long walk would load the whole tree
			}
		}
		return true
	}
	first, _ := slices.BinarySearch(n.keys, from)
	for i := first; i < len(n.keys); i++ {
		if !yield(n.keys[i], n.vals[i]) {
			return false
		}
	}
	return true
}

// Put sets the value of key.
func (t *Tree) Put(key, val string) {
	if size := len(key) + len(val); size > MaxEntry && t.err == nil {
		t.err = fmt.Errorf("a tree entry of %d bytes is too long to store", size)
	}
	n := t.top()
	if n == nil {
		return
	}
	t.put(n, bounds{}, key, val)
	t.root.ref = pack.Ref{}
	if n.full() {
		n = &node{level: n.level + 1, keys: []string{""}, kids: []link{t.root}}
		n.splitChild(0)
		t.root = link{node: n}
	}
}

func (t *Tree) put(n *node, b bounds, key, val string) {
	if n.level == 0 {
		n.set(key, val)
		return
	}
	i := n.route(key)
	c, b := t.child(n, b, i)
	if c == nil {
		return
	}
	n.kids[i].ref = pack.Ref{}
	if t.put(c, b, key, val); c.full() {
		n.splitChild(i)
	}
}

// Delete removes key, if it is there. Nodes go when they are empty and are
// never merged, which would rewrite neighbours that checkpoints could share.
func (t *Tree) Delete(key string) {
	if n := t.top(); n != nil && t.delete(n, bounds{}, key) {
		t.root.ref = pack.Ref{}
		if len(n.keys) == 0 {
			t.root.node = &node{}
		}
	}
}

func (t *Tree) delete(n *node, b bounds, key string) bool {
	if n.level == 0 {
		i, ok := slices.BinarySearch(n.keys, key)
		if ok {
			n.remove(i)
		}
		return ok
	}
	i := n.route(key)
	c, b := t.child(n, b, i)
	if c == nil || !t.delete(c, b, key) {
		return false
	}
	n.kids[i].ref = pack.Ref{}
	if len(c.keys) == 0 {
		n.remove(i)
	}
	return true
}

// Flush passes the changed nodes to write, to be stored in pack id at off, and
// returns the new root. If write fails they stay changed.
func (t *Tree) Flush(id pack.ID, off int64, write func([]byte) error) (pack.Ref, error) {
	if !t.Changed() {
		return t.root.ref, t.err
	}
	changed, size := t.root.changed(nil), 0
	for _, l := range changed {
		size += l.node.size + slack
	}
	buf := make([]byte, 0, size)
	for _, l := range changed {
		start := len(buf)
		buf = l.node.encode(buf)
		l.ref = pack.NewRef(id, off+int64(start), buf[start:])
	}
	if err := write(buf); err != nil {
		for _, l := range changed {
			l.ref = pack.Ref{}
		}
		return pack.Ref{}, err
	}
	for _, l := range changed {
		t.loaded += l.node.weight()
	}
	return t.root.ref, nil
}

// changed appends the links at and beneath l that have no ref, children first.
func (l *link) changed(found []*link) []*link {
	if l.ref.Pack != 0 {
		return found
	}
	for i := range l.node.kids {
		found = l.node.kids[i].changed(found)
	}
	return append(found, l)
}

// top returns the root node, or nil after an error.
func (t *Tree) top() *node {
	if t.loaded > t.budget {
		t.root.unload()
		t.loaded = 0
	}
	if t.err == nil && t.root.node == nil {
		t.root.node, t.err = t.load(t.root.ref)
	}
	if t.err != nil {
		return nil
	}
	return t.root.node
}

// child returns n's i'th child, or nil after an error, and its part of b.
func (t *Tree) child(n *node, b bounds, i int) (*node, bounds) {
	l, b := &n.kids[i], n.narrow(b, i)
	if l.node == nil {
		c, err := t.load(l.ref)
		if err == nil && !c.fits(n.level-1, b) {
			err = errMalformed
		}
		if err != nil {
			t.err = err
			return nil, b
		}
		l.node = c
	}
	return l.node, b
}

func (t *Tree) load(ref pack.Ref) (*node, error) {
	if ref.Len > maxStored {
		return nil, errMalformed
	}
	b, err := t.packs.Read(ref)
	if err != nil {
		return nil, err
	}
	n, err := decode(b)
	if err == nil {
		t.loaded += n.weight()
	}
	return n, err
}

// unload forgets every node beneath l that can be read back.
func (l *link) unload() {
	if l.ref.Pack != 0 {
		l.node = nil
		return
	}
	for i := range l.node.kids {
		l.node.kids[i].unload()
	}
}

package tree

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

const (
	// targetSize is small because a checkpoint stores each touched node whole.
	targetSize = 1 << 10
	// maxStored is generous: a node that outgrows targetSize splits once for each Put.
	maxStored = 16 * MaxEntry
	maxLevel  = 32
	// minFanout is what a split leaves an inner node, so that long keys cannot reach maxLevel.
	minFanout = 4
	refSize   = 24
	// slack is what a node usually takes when stored, beyond its size.
	slack = 32
)

var errMalformed = fmt.Errorf("%w: malformed tree node", pack.ErrDamaged)

// A node is stored as its level, then each key and value behind its length as
// a uvarint. An inner node's values are refs.
type node struct {
	level uint8    // 0 is a leaf
	keys  []string // in an inner node, the least key that each child may hold; the first is unused
	vals  []string // of a leaf
	kids  []link   // of an inner node
	size  int      // about the stored length
}

// route returns the child whose range holds key.
func (n *node) route(key string) int {
	i, found := slices.BinarySearch(n.keys[1:], key)
	if found {
		i++
	}
	return i
}

func (n *node) entrySize(i int) int {
	if n.level > 0 {
		return len(n.keys[i]) + refSize + 2
	}
	return len(n.keys[i]) + len(n.vals[i]) + 2
}

func (n *node) full() bool {
	return n.size > targetSize && (len(n.keys) >= 2*minFanout || n.level == 0 && len(n.keys) > 3)
}

func (n *node) set(key, val string) {
	i, found := slices.BinarySearch(n.keys, key)
	if found {
		n.size -= n.entrySize(i)
		n.vals[i] = val
	} else {
		n.keys, n.vals = slices.Insert(n.keys, i, key), slices.Insert(n.vals, i, val)
	}
	n.size += n.entrySize(i)
}

func (n *node) remove(i int) {
	n.size -= n.entrySize(i)
	n.keys = slices.Delete(n.keys, i, i+1)
	if n.level > 0 {
		n.kids = slices.Delete(n.kids, i, i+1)
	} else {
		n.vals = slices.Delete(n.vals, i, i+1)
	}
}

// splitChild moves the upper half of the i'th child to a new sibling: of a leaf
// by size, and of an inner node by count.
func (n *node) splitChild(i int) {
	left := n.kids[i].node
	right := &node{level: left.level}
	at := len(left.keys)
	for left.level == 0 && at > 1 && right.size < left.size/2 || left.level > 0 && at > len(left.keys)/2 {
		at--
		right.size += left.entrySize(at)
	}
	left.size -= right.size
	left.keys, right.keys = cut(left.keys, at)
	if left.level > 0 {
		left.kids, right.kids = cut(left.kids, at)
	} else {
		left.vals, right.vals = cut(left.vals, at)
	}
	n.keys = slices.Insert(n.keys, i+1, right.keys[0])
	n.kids = slices.Insert(n.kids, i+1, link{node: right})
	n.size += n.entrySize(i + 1)
}

func cut[T any](s []T, at int) (left, right []T) {
	right = slices.Clone(s[at:])
	return slices.Delete(s, at, len(s)), right
}

// bounds is the range of keys that a node's ancestors leave to it. An empty hi
// is no limit.
type bounds struct{ lo, hi string }

// narrow returns the part of b that belongs to the i'th child.
func (n *node) narrow(b bounds, i int) bounds {
	if i > 0 {
		b.lo = n.keys[i]
	}
	if i+1 < len(n.keys) {
		b.hi = n.keys[i+1]
	}
	return b
}

// fits reports whether n may stand at a place in the tree. Levels rule out
// loops, and bounds rule out a leaf that is reached by two paths.
func (n *node) fits(level uint8, b bounds) bool {
	keys := n.ordered()
	return n.level == level && (len(keys) == 0 || keys[0] >= b.lo && (b.hi == "" || keys[len(keys)-1] < b.hi))
}

// weight is about the memory that n takes.
func (n *node) weight() int { return 128 + n.size + 48*len(n.keys) }

// ordered returns the keys that lookups compare.
func (n *node) ordered() []string {
	if n.level > 0 {
		return n.keys[1:]
	}
	return n.keys
}

func (n *node) encode(b []byte) []byte {
	b = append(b, n.level)
	for i, key := range n.keys {
		b = appendField(b, key)
		if n.level == 0 {
			b = appendField(b, n.vals[i])
			continue
		}
		ref := n.kids[i].ref
		b = binary.LittleEndian.AppendUint64(append(b, refSize), uint64(ref.Pack))
		b = binary.LittleEndian.AppendUint64(b, uint64(ref.Off))
		b = binary.LittleEndian.AppendUint32(b, ref.Len)
		b = binary.LittleEndian.AppendUint32(b, ref.Sum)
	}
	return b
}

func appendField(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func decode(b []byte) (*node, error) {
	if len(b) < 2 || b[0] > maxLevel {
		return nil, errMalformed
	}
	n := &node{level: b[0]}
	text, pos, ok := string(b), 1, true // every key and value shares text's one allocation
	field := func() string {
		length, width := binary.Uvarint(b[pos:])
		if ok = ok && width > 0 && length <= uint64(len(b)-pos-width); !ok {
			return ""
		}
		pos += width + int(length)
		return text[pos-int(length) : pos]
	}
	for pos < len(b) {
		key, val := field(), field()
		if !ok || n.level > 0 && (len(val) != refSize || key == "" && len(n.keys) > 0) {
			return nil, errMalformed
		}
		n.keys = append(n.keys, key)
		if n.level == 0 {
			n.vals = append(n.vals, val)
		} else if ref := decodeRef(b[pos-refSize:]); ref.Pack != 0 {
			n.kids = append(n.kids, link{ref: ref})
		} else {
			return nil, errMalformed
		}
		n.size += n.entrySize(len(n.keys) - 1)
	}
	for keys := n.ordered(); len(keys) > 1; keys = keys[1:] {
		if keys[0] >= keys[1] {
			return nil, errMalformed
		}
	}
	return n, nil
}

func decodeRef(b []byte) pack.Ref {
	le := binary.LittleEndian
	return pack.Ref{Pack: pack.ID(le.Uint64(b)), Off: int64(le.Uint64(b[8:])), Len: le.Uint32(b[16:]), Sum: le.Uint32(b[20:])}
}

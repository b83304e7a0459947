// Package pages stores a machine's memory in packs, a changed page at a time.
//
// An index maps each page of the machine's memory file to its hash and its
// place in a pack. A page that the index lacks is zero.
package pages

import (
	"encoding/binary"
	"iter"

	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/tree"
)

// Size is the size of a page.
const Size = pack.BlockSize

// The index is a tree with one entry for each group of neighbouring pages.
const (
	groupPages = 32
	groupSize  = groupPages * Size
	slotSize   = 20
)

// Range is a run of whole pages of a memory file.
type Range struct{ Off, Len int64 }

// End returns the offset just past r.
func (r Range) End() int64 { return r.Off + r.Len }

// Split yields r in pieces, none of which crosses a multiple of size.
func (r Range) Split(size int64) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for off := r.Off; off < r.End(); {
			piece := Range{off, min(r.End()-off, size-off%size)}
			if !yield(piece) {
				return
			}
			off = piece.End()
		}
	}
}

// Total counts the bytes in ranges.
func Total(ranges []Range) (n int64) {
	for _, r := range ranges {
		n += r.Len
	}
	return n
}

// slot describes one page. The zero slot is a page of zeros.
type slot struct {
	hash  uint64
	pack  pack.ID
	block uint32
}

func decodeSlots(slots []slot, b []byte) []slot {
	for le := binary.LittleEndian; len(b) >= slotSize; b = b[slotSize:] {
		slots = append(slots, slot{le.Uint64(b), pack.ID(le.Uint64(b[8:])), le.Uint32(b[16:])})
	}
	return slots
}

func encodeSlots(b []byte, slots []slot) []byte {
	le := binary.LittleEndian
	for _, s := range slots {
		b = le.AppendUint32(le.AppendUint64(le.AppendUint64(b, s.hash), uint64(s.pack)), s.block)
	}
	return b
}

func (s slot) off() int64 { return int64(s.block) * Size }

// followedBy reports whether one read or write can cover both pages.
func (s slot) followedBy(next slot) bool {
	return s.pack == next.pack && (s.pack == 0 || s.block+1 == next.block)
}

// runs yields the bounds of each run of slots that lie side by side in a pack.
func runs(slots []slot) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		first := 0
		for i := range slots {
			if i+1 < len(slots) && slots[i].followedBy(slots[i+1]) {
				continue
			}
			if !yield(first, i+1) {
				return
			}
			first = i + 1
		}
	}
}

// Reach visits the runs of packs that an entry of an index's tree refers to.
func Reach(_, val string, visit tree.Visit) error {
	slots := decodeSlots(make([]slot, 0, groupPages), []byte(val))
	for i, j := range runs(slots) {
		if slots[i].pack == 0 {
			continue
		}
		if err := visit(slots[i].pack, slots[i].off(), int64(j-i)*Size); err != nil {
			return err
		}
	}
	return nil
}

// Index reads the pages of one checkpoint. It is not safe for concurrent use.
type Index struct {
	packs *pack.Reader
	tree  *tree.Tree
	root  pack.Ref // that it was opened at
}

// Open returns the index at root. The zero root is a memory of zeros.
func Open(packs *pack.Reader, root pack.Ref) *Index {
	return &Index{packs: packs, tree: tree.Open(packs, root), root: root}
}

// ReadAt fills b, a whole number of pages, with the memory at off.
func (x *Index) ReadAt(b []byte, off int64) error {
	slots, err := x.get(Range{off, int64(len(b))})
	if err != nil {
		return err
	}
	for i, j := range runs(slots) {
		if dst := b[i*Size : j*Size]; slots[i].pack == 0 {
			clear(dst)
		} else if err := x.packs.ReadAt(slots[i].pack, dst, slots[i].off()); err != nil {
			return err
		}
	}
	return nil
}

// Place is where some pages lie side by side. Pages of zeros are in pack 0.
type Place struct {
	Range
	Pack pack.ID
	At   int64
}

// Locate returns the places of the pages of r, in order.
func (x *Index) Locate(r Range) (places []Place, err error) {
	slots, err := x.get(r)
	for i, j := range runs(slots) {
		places = append(places, Place{Range{r.Off + int64(i)*Size, int64(j-i) * Size}, slots[i].pack, slots[i].off()})
	}
	return places, err
}

func (x *Index) get(r Range) ([]slot, error) {
	slots := make([]slot, 0, r.Len/Size)
	for part := range r.Split(groupSize) {
		_, b := x.group(part.Off)
		slots = decodeSlots(slots, b[part.Off%groupSize/Size*slotSize:][:part.Len/Size*slotSize])
	}
	return slots, x.tree.Err()
}

func (x *Index) put(r Range, slots []slot) {
	for part := range r.Split(groupSize) {
		key, group := x.group(part.Off)
		before := string(group)
		encodeSlots(group[:part.Off%groupSize/Size*slotSize], slots[(part.Off-r.Off)/Size:][:part.Len/Size])
		if string(group) != before {
			x.tree.Put(key, string(group))
		}
	}
}

// group returns the key and a copy of the value of the group that off is in.
func (x *Index) group(off int64) (key string, val []byte) {
	key = string(binary.BigEndian.AppendUint64(nil, uint64(off/groupSize)))
	stored, _ := x.tree.Get(key)
	val = make([]byte, groupPages*slotSize)
	copy(val, stored)
	return key, val
}

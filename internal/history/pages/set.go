package pages

import (
	"iter"
	"math/bits"
)

// Everything is the largest memory file.
var Everything = Range{0, 1 << 42}

const wordSize = 64 * Size // the bytes that one word of a Set stands for

// Set is a set of pages, a bit for each. The zero Set is empty.
type Set struct{ words []uint64 }

// Add puts r in the set.
func (s *Set) Add(r Range) {
	if grow := int((r.End()+wordSize-1)/wordSize) - len(s.words); grow > 0 {
		s.words = append(s.words, make([]uint64, grow)...)
	}
	for part := range r.Split(wordSize) {
		s.words[part.Off/wordSize] |= mask(part)
	}
}

// Remove takes r out of the set.
func (s *Set) Remove(r Range) {
	r.Len = min(r.End(), s.end()) - r.Off
	for part := range r.Split(wordSize) {
		s.words[part.Off/wordSize] &^= mask(part)
	}
}

// Overlaps reports whether any page of r is in the set.
func (s *Set) Overlaps(r Range) bool { return s.next(r.Off, r.End(), true) < r.End() }

// In yields the runs of r that are in the set.
func (s *Set) In(r Range) iter.Seq[Range] { return s.runs(r, true) }

// NotIn yields the runs of r that are not in the set.
func (s *Set) NotIn(r Range) iter.Seq[Range] { return s.runs(r, false) }

func (s *Set) runs(r Range, member bool) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for off := s.next(r.Off, r.End(), member); off < r.End(); {
			end := s.next(off, r.End(), !member)
			if !yield(Range{off, end - off}) {
				return
			}
			off = s.next(end, r.End(), member)
		}
	}
}

// next returns the first page from off on that is a member, or that is not; or else end.
func (s *Set) next(off, end int64, member bool) int64 {
	for ; off < min(end, s.end()); off += wordSize - off%wordSize {
		word := s.words[off/wordSize]
		if !member {
			word = ^word
		}
		if word >>= off % wordSize / Size; word != 0 {
			return min(off+int64(bits.TrailingZeros64(word))*Size, end)
		}
	}
	if member {
		return end
	}
	return min(off, end)
}

func (s *Set) end() int64 { return int64(len(s.words)) * wordSize }

func mask(r Range) uint64 { return (1<<(r.Len/Size) - 1) << (r.Off % wordSize / Size) }

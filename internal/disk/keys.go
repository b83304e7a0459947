package disk

import (
	"encoding/binary"
	"iter"
	"strings"
)

// A key is an inode number, a kind and a suffix, so that all that belongs to
// one inode is adjacent.
const (
	kindAttr   = 'a'
	kindEntry  = 'd' // suffix: the name; value: the inode and its type
	kindExtent = 'e' // suffix: the file offset at which it ends
	kindTarget = 'l' // of a symbolic link
	kindName   = 'n' // suffix: a directory that names this inode, then that name
	kindOrphan = 'o' // under inode 0; suffix: an inode that has lost its last name
	kindXattr  = 'x' // suffix: the name
)

const (
	ordinalSize = 8
	keyPrefix   = ordinalSize + 1
)

func key(ino Ino, kind byte, suffix string) string {
	var b [keyPrefix]byte
	binary.BigEndian.PutUint64(b[:], uint64(ino))
	b[ordinalSize] = kind
	return string(b[:]) + suffix
}

// ordinal encodes n so that strings sort as numbers do.
func ordinal[T Ino | int64](n T) string {
	var b [ordinalSize]byte
	binary.BigEndian.PutUint64(b[:], uint64(n))
	return string(b[:])
}

func parseOrdinal(s string) uint64 {
	var b [ordinalSize]byte
	copy(b[:], s)
	return binary.BigEndian.Uint64(b[:])
}

// scan yields the suffix and value of ino's keys of one kind, starting at from.
func (fs *FS) scan(ino Ino, kind byte, from string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		start := key(ino, kind, from)
		for k, v := range fs.tree.From(start) {
			suffix, ok := strings.CutPrefix(k, start[:len(start)-len(from)])
			if !ok || !yield(suffix, v) {
				return
			}
		}
	}
}

func (fs *FS) first(ino Ino, kind byte, from string) (suffix, val string, ok bool) {
	for suffix, val := range fs.scan(ino, kind, from) {
		return suffix, val, true
	}
	return "", "", false
}

// Values other than names are sequences of varints.
func encode(fields ...int64) string {
	b := make([]byte, 0, 128)
	for _, f := range fields {
		b = binary.AppendVarint(b, f)
	}
	return string(b)
}

// decode fills fields from s, and reports whether s has that many.
func decode(s string, fields []int64) bool {
	var buf [128]byte
	b := buf[:copy(buf[:], s)]
	for i := range fields {
		v, n := binary.Varint(b)
		if n <= 0 {
			return false
		}
		fields[i], b = v, b[n:]
	}
	return true
}

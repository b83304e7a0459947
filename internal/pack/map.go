package pack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"os"

	"github.com/zeebo/xxh3"
)

// A map is a header and then a row for each sealed block, all of rowSize bytes.
const (
	rowSize = 16
	// Two patterns, so that no flipped bit turns one kind of pack into the other.
	kindLog, kindWhole = 0x474f4c4e, 0x6c68776e
	// stride is how many blocks are handled at once.
	stride = 64
)

var (
	le        = binary.LittleEndian
	zeroBlock [BlockSize]byte
)

type header struct {
	whole bool
	// settled counts the blocks whose rows are durable. Only those may be freed or
	// cooled, so later rows can be made again from the data and need no syncing.
	settled int64
	vault   vaultID
}

func readHeader(id ID, f *os.File) (header, error) {
	var b [rowSize]byte
	_, err := f.ReadAt(b[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	kind := le.Uint32(b[:])
	if err != nil || kind != kindLog && kind != kindWhole {
		return header{}, damaged(id, "its map has no header")
	}
	return header{kind == kindWhole, int64(le.Uint32(b[4:])), vaultID(le.Uint64(b[8:]))}, nil
}

func (h header) write(f *os.File) error {
	kind := uint32(kindLog)
	if h.whole {
		kind = kindWhole
	}
	_, err := f.WriteAt(le.AppendUint64(le.AppendUint32(le.AppendUint32(nil, kind), uint32(h.settled)), uint64(h.vault)), 0)
	return err
}

// A row describes one block. Those past the end of the map read as zeros.
type row []byte

// sum is the checksum of the pack up to the end of the block. So one row vouches
// for a Span, and two for a block, whatever has been freed around it.
func (r row) sum() uint32 { return le.Uint32(r) }

// tag finds blocks that may be equal.
func (r row) tag() uint32      { return le.Uint32(r[4:]) }
func (r row) place() place     { return place(le.Uint64(r[8:])) }
func (r row) setPlace(p place) { le.PutUint64(r[8:], uint64(p)) }
func (r row) blank() bool      { return le.Uint64(r) == 0 }

// appendRow adds the row of a block that lies in its pack.
func appendRow(b []byte, sum uint32, block []byte) []byte {
	return le.AppendUint64(le.AppendUint32(le.AppendUint32(b, sum), uint32(xxh3.Hash(block))), 0)
}

// rows are those of the blocks from first to end, and the one before.
type rows struct {
	first, end int64
	b          []byte
}

func rowOffset(block int64) int64 { return (block + 1) * rowSize }

func readRows(f *os.File, first, end int64) (rows, error) {
	r := rows{first, end, make([]byte, (end-first+1)*rowSize)}
	if _, err := f.ReadAt(r.b, rowOffset(first-1)); err != nil && !errors.Is(err, io.EOF) {
		return r, err
	}
	if first == 0 {
		clear(r.b[:rowSize]) // the header
	}
	return r, nil
}

func (r rows) at(block int64) row { return r.b[(block-r.first+1)*rowSize:][:rowSize] }

func (r rows) write(f *os.File) error {
	_, err := f.WriteAt(r.b[rowSize:], rowOffset(r.first))
	return err
}

func (r rows) matches(block int64, data []byte) bool {
	return crc32.Update(r.at(block-1).sum(), castagnoli, data) == r.at(block).sum()
}

// sumAt returns the checksum that the map has for a prefix of the pack.
func sumAt(f *os.File, blocks int64) (uint32, error) {
	r, err := readRows(f, blocks, blocks)
	return r.at(blocks - 1).sum(), err
}

// extend continues from's checksum up to size, and passes on the rows that it makes.
func extend(data *os.File, from Span, size int64, made func(rows) error) (Span, error) {
	buf := windows.Get().(*[Window]byte)
	defer windows.Put(buf)
	for first, end := range steps(from.Size/BlockSize, size/BlockSize, 16*stride) {
		r := rows{first, end, make([]byte, rowSize, (end-first+1)*rowSize)}
		for first, end := range steps(first, end, stride) {
			b := buf[:(end-first)*BlockSize]
			if err := readFull(from.ID, data, b, first*BlockSize); err != nil {
				return Span{}, err
			}
			for ; len(b) > 0; b = b[BlockSize:] {
				from.Sum = crc32.Update(from.Sum, castagnoli, b[:BlockSize])
				r.b = appendRow(r.b, from.Sum, b[:BlockSize])
			}
		}
		if err := made(r); err != nil {
			return Span{}, err
		}
	}
	from.Size = size
	return from, nil
}

func readFull(id ID, f *os.File, b []byte, off int64) error {
	if _, err := f.ReadAt(b, off); err != nil {
		return damaged(id, fmt.Sprintf("at %d: %v", off, err))
	}
	return nil
}

// steps yields the numbers from first to end as ranges of at most n.
func steps(first, end, n int64) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for ; first < end && yield(first, min(first+n, end)); first += n {
		}
	}
}

// runs yields each longest range between first and end whose numbers are all in.
func runs(first, end int64, in func(int64) bool) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for ; first < end; first++ {
			start := first
			for first < end && in(first) {
				first++
			}
			if first > start && !yield(start, first) {
				return
			}
		}
	}
}

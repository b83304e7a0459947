package pack

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"sync"
)

// Reader opens packs on first use and keeps them open. It checks each sealed
// block that it reads, wherever that now lies. It is safe for concurrent use.
type Reader struct {
	open func(ID, Part) (*os.File, error)
	bare bool

	mu    sync.Mutex
	packs map[ID]*opened
}

type opened struct {
	id ID
	header
	data, rows *os.File
	vault      *os.File // guarded by Reader.mu, and nil until a cold block is read
}

// NewRemoteReader returns a Reader of the files that open gets from Store.OpenPart.
func NewRemoteReader(open func(ID, Part) (*os.File, error)) *Reader {
	return &Reader{open: open, packs: map[ID]*opened{}}
}

// NewReader returns a Reader of files that belong to no Store, and so have no maps.
func NewReader(open func(ID) (*os.File, error)) *Reader {
	r := NewRemoteReader(func(id ID, _ Part) (*os.File, error) { return open(id) })
	r.bare = true
	return r
}

func (r *Reader) pack(id ID) (_ *opened, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p, ok := r.packs[id]; ok {
		return p, nil
	}
	p := &opened{id: id}
	if p.data, err = r.open(id, partData); err == nil && !r.bare {
		if p.rows, err = r.open(id, partMap); err == nil {
			p.header, err = readHeader(id, p.rows)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open pack %s: %w", id, err), p.close())
	}
	r.packs[id] = p
	return p, nil
}

func (r *Reader) vault(p *opened) (_ *os.File, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.vault == nil {
		p.vault, err = r.open(p.id, partVault)
	}
	return p.vault, err
}

// File returns the pack's file, which the Reader owns. Mappable says which of its blocks to trust.
func (r *Reader) File(id ID) (*os.File, error) {
	p, err := r.pack(id)
	if err != nil {
		return nil, err
	}
	return p.data, nil
}

// Size returns the length of the pack's file.
func (r *Reader) Size(id ID) (int64, error) {
	f, err := r.File(id)
	if err != nil {
		return 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Whole reports whether all of the pack can be mapped.
func (r *Reader) Whole(id ID) bool {
	p, err := r.pack(id)
	return err == nil && (p.whole || r.bare)
}

// Window is how much of a pack Mappable answers for.
const Window = 64 * BlockSize

// Mappable has a bit for each block of the n'th Window that is sound and lies in
// the pack's file. A block that a hold reaches stays there. ReadAt reads the others.
func (r *Reader) Mappable(id ID, n int64) (blocks uint64, err error) {
	p, err := r.pack(id)
	if err != nil {
		return 0, err
	}
	first := n * Window / BlockSize
	t, err := readRows(p.rows, first, first+Window/BlockSize)
	if err != nil {
		return 0, damaged(id, err.Error())
	}
	for first, end := range runs(t.first, t.end, func(block int64) bool { return !p.known(t, block) }) {
		blocks |= (1<<(end-first) - 1) << (first - t.first)
	}
	buf := windows.Get().(*[Window]byte)
	defer windows.Put(buf)
	for first, end := range runs(t.first, t.end, func(block int64) bool { return p.known(t, block) && t.at(block).place() == 0 }) {
		got, _ := p.data.ReadAt(buf[:(end-first)*BlockSize], first*BlockSize) // ReadAt reports the rest
		for i := range int64(got / BlockSize) {
			if t.matches(first+i, buf[i*BlockSize:][:BlockSize]) {
				blocks |= 1 << (first + i - t.first)
			}
		}
	}
	return blocks, nil
}

var windows = sync.Pool{New: func() any { return new([Window]byte) }}

// known reports whether the block has a checksum, which it lacks until it is sealed.
func (p *opened) known(t rows, block int64) bool {
	return block < p.settled || !t.at(block).blank() && (block == 0 || !t.at(block-1).blank())
}

// ReadAt fills b from the pack.
func (r *Reader) ReadAt(id ID, b []byte, off int64) error {
	p, err := r.pack(id)
	switch {
	case err != nil:
		return err
	case off < 0 || off > math.MaxInt64-2*BlockSize-int64(len(b)):
		return damaged(id, fmt.Sprintf("no offset %d", off))
	case r.bare || len(b) == 0:
		return readFull(id, p.data, b, off)
	}
	if err = r.read(p, b, off); err != nil {
		err = r.read(p, b, off) // a block may have been cooled between its row and its data
	}
	return err
}

func (r *Reader) read(p *opened, b []byte, off int64) error {
	end := off + int64(len(b))
	t, err := readRows(p.rows, off/BlockSize, Align(end)/BlockSize)
	if err != nil {
		return damaged(p.id, err.Error())
	}
	if !p.known(t, t.first) && t.at(t.end-1).blank() {
		return readFull(p.id, p.data, b, off)
	}
	for len(b) > 0 {
		// Blocks are checked whole, so all but a long run of whole ones goes through a buffer.
		skip, n := int(off%BlockSize), len(b)&^(BlockSize-1)
		if skip == 0 && (n == len(b) || n >= Window/4) {
			err = r.blocks(p, t, b[:n], off/BlockSize)
		} else {
			if n = len(b); skip+n > Window/4+BlockSize {
				n = BlockSize - skip
			}
			buf := windows.Get().(*[Window]byte)
			err = r.blocks(p, t, buf[:Align(int64(skip+n))], off/BlockSize)
			copy(b[:n], buf[skip:])
			windows.Put(buf)
		}
		if err != nil {
			return err
		}
		b, off = b[n:], off+int64(n)
	}
	return nil
}

// blocks fills b with whole blocks, from first on.
func (r *Reader) blocks(p *opened, t rows, b []byte, first int64) error {
	end := first + int64(len(b))/BlockSize
	part := func(from, to int64) []byte { return b[(from-first)*BlockSize : (to-first)*BlockSize] }
	for from, to := range runs(first, end, func(block int64) bool { return t.at(block).place() == 0 }) {
		if err := readFull(p.id, p.data, part(from, to), from*BlockSize); err != nil {
			return err
		}
	}
	for from, to := range runs(first, end, func(block int64) bool { return t.at(block).place() != 0 }) {
		vault, err := r.vault(p)
		if err != nil {
			return err
		}
		if err := thaw(vault, t, part(from, to), from); err != nil {
			return damaged(p.id, fmt.Sprintf("in its vault, at %d: %v", from*BlockSize, err))
		}
	}
	for block := first; block < end; block++ {
		if p.known(t, block) && !t.matches(block, part(block, block+1)) {
			return damaged(p.id, fmt.Sprintf("wrong checksum at %d", block*BlockSize))
		}
	}
	return nil
}

// Read returns the record at ref, having checked it.
func (r *Reader) Read(ref Ref) ([]byte, error) {
	if ref.Len > 1<<20 { // see that it ends inside the pack before allocating for it
		if err := r.ReadAt(ref.Pack, make([]byte, 1), ref.Off+int64(ref.Len)-1); err != nil {
			return nil, err
		}
	}
	p, err := r.pack(ref.Pack)
	if err != nil {
		return nil, err
	}
	// A record has its own checksum, so the map matters only if it has moved.
	b := make([]byte, ref.Len)
	if readFull(p.id, p.data, b, ref.Off) == nil && crc32.Checksum(b, castagnoli) == ref.Sum {
		return b, nil
	}
	if err := r.ReadAt(ref.Pack, b, ref.Off); err != nil {
		return nil, err
	}
	if crc32.Checksum(b, castagnoli) != ref.Sum {
		return nil, damaged(ref.Pack, fmt.Sprintf("wrong checksum at %d", ref.Off))
	}
	return b, nil
}

// Close closes every pack that was opened. A later read opens its pack again.
func (r *Reader) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.packs {
		err = errors.Join(err, p.close())
	}
	clear(r.packs)
	return err
}

func (p *opened) close() (err error) {
	for _, f := range []*os.File{p.data, p.rows, p.vault} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return err
}

// Package pack stores the bytes of every image and checkpoint.
//
// A pack is a file with one writer, which only ever extends it. Sealing fixes
// and checksums everything written so far, so any number of checkpoints and
// forks can share a prefix while its writer carries on.
//
// Invariant: the bytes of a sealed Span never change, and its file stays for
// as long as anyone retains it.
package pack

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
)

// BlockSize is the alignment of file data and memory pages, so both can be mapped.
const BlockSize = 4096

// ErrDamaged reports stored bytes that are missing or fail their checksum.
var ErrDamaged = errors.New("stored data is damaged")

// damaged keeps the cause as text, so that an errno from the host is not taken
// for one about a file on the disk.
func damaged(id ID, cause string) error { return fmt.Errorf("%w: pack %s: %s", ErrDamaged, id, cause) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Align rounds n up to a whole number of blocks.
func Align(n int64) int64 { return (n + BlockSize - 1) &^ (BlockSize - 1) }

// ID names a pack. Zero names none.
type ID uint64

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Span is a sealed prefix of a pack.
type Span struct {
	ID   ID     `json:"id,string"`
	Size int64  `json:"size"`
	Sum  uint32 `json:"crc32c"`
}

// Ref locates one checksummed record in a pack.
type Ref struct {
	Pack ID     `json:"pack,string"`
	Off  int64  `json:"offset"`
	Len  uint32 `json:"length"`
	Sum  uint32 `json:"crc32c"`
}

// NewRef describes the record b stored at off.
func NewRef(id ID, off int64, b []byte) Ref {
	return Ref{Pack: id, Off: off, Len: uint32(len(b)), Sum: crc32.Checksum(b, castagnoli)}
}

// Reader opens packs on first use and keeps them open. It is safe for concurrent use.
type Reader struct {
	open func(ID) (*os.File, error)

	mu    sync.Mutex
	files map[ID]*os.File
}

// NewReader returns a Reader of the packs that open yields.
func NewReader(open func(ID) (*os.File, error)) *Reader {
	return &Reader{open: open, files: map[ID]*os.File{}}
}

// File returns the pack's file, which the Reader owns.
func (r *Reader) File(id ID) (*os.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f, ok := r.files[id]; ok {
		return f, nil
	}
	f, err := r.open(id)
	if err != nil {
		return nil, fmt.Errorf("open pack %s: %w", id, err)
	}
	r.files[id] = f
	return f, nil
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

// ReadAt fills b from the pack.
func (r *Reader) ReadAt(id ID, b []byte, off int64) error {
	f, err := r.File(id)
	if err != nil {
		return err
	}
	if _, err := f.ReadAt(b, off); err != nil {
		return damaged(id, fmt.Sprintf("at %d: %v", off, err))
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
	b := make([]byte, ref.Len)
	if err := r.ReadAt(ref.Pack, b, ref.Off); err != nil {
		return nil, err
	}
	if crc32.Checksum(b, castagnoli) != ref.Sum {
		return nil, damaged(ref.Pack, fmt.Sprintf("wrong checksum at %d", ref.Off))
	}
	return b, nil
}

// Close closes every pack that was opened.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, f := range r.files {
		errs = append(errs, f.Close())
	}
	clear(r.files)
	return errors.Join(errs...)
}

package pack

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Writer is a pack that is being written. Its owner writes File at or beyond
// the size that it last gave to Seal, and does not call Seal or Close concurrently.
type Writer struct {
	ID   ID
	File *os.File

	store  *Store
	rows   *os.File
	sealed atomic.Pointer[Span]
	named  bool  // whether the files' names and the map's header are durable
	failed error // ends sealing: after one fsync fails, the next may succeed with the data lost
	unsure bool  // whether a checkpoint may have more of the file than sealed says
	closed bool
}

// Create starts a pack. The Writer holds it until closed.
func (s *Store) Create() (*Writer, error) {
	w, err := s.writer(ID(rand.Uint64()|1), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := (header{}).write(w.rows); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Reopen takes over a pack whose Writer died with its process, with its unsealed
// end intact. It comes before any Sweep or Trim.
func (s *Store) Reopen(id ID) (*Writer, error) {
	w, err := s.writer(id, 0)
	if err != nil {
		return nil, err
	}
	w.unsure = true
	info, err := w.rows.Stat()
	if err == nil {
		_, err = readHeader(id, w.rows)
	}
	if err == nil {
		span := Span{ID: id, Size: (info.Size()/rowSize - 1) * BlockSize}
		span.Sum, err = sumAt(w.rows, span.Size/BlockSize)
		w.sealed.Store(&span)
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (s *Store) writer(id ID, flags int) (_ *Writer, err error) {
	w := &Writer{ID: id, store: s}
	w.sealed.Store(&Span{ID: id})
	s.Retain(w.Sealed())
	s.update(id, func(e *entry) { e.writing = true })
	if w.File, err = os.OpenFile(s.path(id), os.O_RDWR|flags, 0o600); err == nil {
		if w.rows, err = os.OpenFile(s.path(id)+mapSuffix, os.O_RDWR|flags, 0o600); err == nil {
			return w, nil
		}
		w.File.Close()
	}
	s.update(id, func(e *entry) { e.writing = false })
	s.Release(w.Sealed())
	return nil, err
}

// Sealed returns the span that the last Seal returned. Any goroutine may call it.
func (w *Writer) Sealed() Span { return *w.sealed.Load() }

// Seal checksums the first size bytes, a whole number of blocks, and makes them
// durable. To keep them beyond Close, the caller retains the span. Once syncing
// has failed, so does every later Seal.
func (w *Writer) Seal(size int64) (Span, error) {
	before := w.Sealed()
	switch {
	case w.failed != nil:
		return Span{}, w.failed
	case size == before.Size && w.named:
		return before, nil
	case size < before.Size || size%BlockSize != 0:
		return Span{}, fmt.Errorf("pack %s of %d bytes cannot be sealed at %d", w.ID, before.Size, size)
	}
	var g errgroup.Group
	g.Go(func() error { return syncData(w.File) })
	if !w.named {
		g.Go(func() error { return SyncDir(w.store.dir) })
	}
	span, err := extend(w.File, before, size, func(r rows) error { return r.write(w.rows) })
	if !w.named {
		g.Go(func() error { return syncData(w.rows) })
	}
	if err := g.Wait(); err != nil {
		w.failed = fmt.Errorf("seal pack %s: %w", w.ID, err)
		return Span{}, w.failed
	}
	if err != nil {
		return Span{}, err
	}
	w.sealed.Store(&span)
	w.named, w.unsure = true, false
	w.store.update(w.ID, func(e *entry) {
		if e.checked == before.Size {
			e.checked, e.last = size, span
		}
	})
	return span, nil
}

// Finish is the only Seal of a pack that is to be Whole.
func (w *Writer) Finish(size int64) (Span, error) {
	if err := (header{whole: true}).write(w.rows); err != nil {
		return Span{}, err
	}
	span := w.Sealed()
	span.Whole = true
	w.sealed.Store(&span)
	return w.Seal(size)
}

// Close drops whatever was not sealed, and releases the Writer's hold.
func (w *Writer) Close() error {
	if w.closed {
		return os.ErrClosed
	}
	w.closed = true
	sealed := w.Sealed()
	defer w.store.Release(sealed)
	// Truncating a file that is too short would pad it, and hide that from Verify.
	info, err := w.File.Stat()
	if err == nil && info.Size() > sealed.Size && !w.unsure {
		if err = w.File.Truncate(sealed.Size); err == nil {
			info, err = w.File.Stat()
		}
	}
	w.store.update(w.ID, func(e *entry) {
		if e.writing = false; err == nil {
			e.changed = info.ModTime()
		}
	})
	return errors.Join(err, w.File.Close(), w.rows.Close())
}

func syncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

package pack

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"golang.org/x/sync/errgroup"
)

// Writer is a pack that is being written. Its owner writes File at or beyond
// the last sealed size, and does not call Seal or Close concurrently.
type Writer struct {
	ID   ID
	File *os.File

	store  *Store
	sealed Span
	named  bool  // whether the file's name is durable
	failed error // ends sealing: after one fsync fails, the next may succeed with the data lost
	closed bool
}

// Sealed returns the span that the last Seal returned.
func (w *Writer) Sealed() Span { return w.sealed }

// Seal checksums the first size bytes and makes them durable. To keep them
// beyond Close, the caller retains the span. Once syncing has failed, so does
// every later Seal.
func (w *Writer) Seal(size int64) (Span, error) {
	if w.failed != nil {
		return Span{}, w.failed
	}
	if size == w.sealed.Size && w.named {
		return w.sealed, nil
	}
	if size < w.sealed.Size {
		return Span{}, fmt.Errorf("pack %s cannot shrink from %d to %d bytes", w.ID, w.sealed.Size, size)
	}
	var g errgroup.Group
	g.Go(w.File.Sync)
	if !w.named {
		g.Go(func() error { return SyncDir(w.store.dir) })
	}
	span, err := extend(w.File, w.sealed, size)
	if err := g.Wait(); err != nil {
		w.failed = fmt.Errorf("seal pack %s: %w", w.ID, err)
		return Span{}, w.failed
	}
	if err != nil {
		return Span{}, err
	}
	w.sealed, w.named = span, true
	w.store.markGood(span)
	return span, nil
}

// Close drops whatever was not sealed, and releases the Writer's hold.
func (w *Writer) Close() error {
	if w.closed {
		return os.ErrClosed
	}
	w.closed = true
	defer w.store.Release(w.sealed)
	// Truncating a file that is too short would pad it, and hide that from Verify.
	info, err := w.File.Stat()
	if err == nil && info.Size() > w.sealed.Size {
		if err = w.File.Truncate(w.sealed.Size); err == nil {
			info, err = w.File.Stat()
		}
	}
	w.store.mu.Lock()
	e := w.store.packs[w.ID]
	e.writing = false
	if err == nil {
		e.changed = info.ModTime()
	}
	w.store.mu.Unlock()
	return errors.Join(err, w.File.Close())
}

// extend continues from's checksum up to size.
func extend(f *os.File, from Span, size int64) (Span, error) {
	buf := make([]byte, min(size-from.Size, 256<<10))
	for from.Size < size {
		b := buf[:min(size-from.Size, int64(len(buf)))]
		if _, err := f.ReadAt(b, from.Size); err != nil {
			return Span{}, damaged(from.ID, fmt.Sprintf("at %d: %v", from.Size, err))
		}
		from.Sum = crc32.Update(from.Sum, castagnoli, b)
		from.Size += int64(len(b))
	}
	return from, nil
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

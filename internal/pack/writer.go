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
}

// Sealed returns the span that the last Seal returned.
func (w *Writer) Sealed() Span { return w.sealed }

// Seal checksums the first size bytes and makes them durable. To keep them
// beyond Close, the caller retains the span.
func (w *Writer) Seal(size int64) (Span, error) {
	if size == w.sealed.Size {
		return w.sealed, nil
	}
	if size < w.sealed.Size {
		return Span{}, fmt.Errorf("pack %s cannot shrink from %d to %d bytes", w.ID, w.sealed.Size, size)
	}
	var g errgroup.Group
	g.Go(w.File.Sync)
	if w.sealed.Size == 0 {
		g.Go(func() error { return SyncDir(w.store.dir) })
	}
	span, err := extend(w.File, w.sealed, size)
	if err := errors.Join(err, g.Wait()); err != nil {
		return Span{}, fmt.Errorf("seal pack %s: %w", w.ID, err)
	}
	w.sealed = span
	w.store.markGood(span)
	return span, nil
}

// Close drops whatever was not sealed, and releases the Writer's hold.
func (w *Writer) Close() error {
	defer w.store.Release(w.sealed)
	cut := w.File.Truncate(w.sealed.Size)
	info, err := w.File.Stat()
	w.store.mu.Lock()
	e := w.store.packs[w.ID]
	e.writing = false
	if err == nil {
		e.changed = info.ModTime()
	}
	w.store.mu.Unlock()
	return errors.Join(cut, err, w.File.Close())
}

// extend continues from's checksum up to size.
func extend(f *os.File, from Span, size int64) (Span, error) {
	buf := make([]byte, min(size-from.Size, 256<<10))
	for from.Size < size {
		b := buf[:min(size-from.Size, int64(len(buf)))]
		if _, err := f.ReadAt(b, from.Size); err != nil {
			return Span{}, err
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

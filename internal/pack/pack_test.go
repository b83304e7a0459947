package pack

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantDamaged(t *testing.T, what string, err error) {
	t.Helper()
	if _, errno := errors.AsType[syscall.Errno](err); errno || !errors.Is(err, ErrDamaged) {
		t.Errorf("%s: got %v, want ErrDamaged and no errno", what, err)
	}
}

func create(t *testing.T) (*Store, *Writer) {
	s, err := Open(t.TempDir())
	check(t, err)
	w, err := s.Create()
	check(t, err)
	t.Cleanup(func() { w.Close() })
	return s, w
}

// seal appends b, padded to whole blocks, and retains the span that ends with it.
func seal(t *testing.T, w *Writer, b []byte) Span {
	t.Helper()
	b = append(b, make([]byte, Align(int64(len(b)))-int64(len(b)))...)
	_, err := w.File.WriteAt(b, w.Sealed().Size)
	check(t, err)
	span, err := w.Seal(w.Sealed().Size + int64(len(b)))
	check(t, err)
	w.store.Retain(span)
	return span
}

func restart(t *testing.T, s *Store, retained ...Span) *Store {
	s, err := Open(s.dir)
	check(t, err)
	s.Retain(retained...)
	return s
}

func flip(path string, off int64) error {
	b, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	b[off] ^= 1
	return os.WriteFile(path, b, 0)
}

func exists(s *Store, id ID) bool {
	_, err := os.Stat(s.path(id))
	return err == nil
}

func TestSealedSpansOutliveTheirWriter(t *testing.T) {
	s, w := create(t)
	spans := []Span{seal(t, w, nil), seal(t, w, []byte("one")), seal(t, w, bytes.Repeat([]byte("two"), 200_000))}
	_, err := w.Seal(BlockSize)
	if err == nil {
		t.Error("a pack shrank")
	}
	_, err = w.Seal(1 << 30)
	wantDamaged(t, "sealing more than was written", err)
	spans = append(spans, seal(t, w, []byte("three")))
	_, err = w.File.WriteAt([]byte("unsealed"), w.Sealed().Size)
	check(t, err)
	check(t, w.Close())

	check(t, s.Verify(spans...))
	check(t, restart(t, s, spans...).Verify(spans[2], spans[0], spans[3], spans[1]))
	r := s.Reader(spans)
	defer r.Close()
	if size, err := r.Size(w.ID); size != spans[3].Size {
		t.Errorf("the file has %d bytes (%v), want the %d that were sealed", size, err, spans[3].Size)
	}
	if b, err := r.Read(NewRef(w.ID, 0, []byte("one"))); string(b) != "one" {
		t.Errorf("read %q, %v", b, err)
	}
}

func TestFailedSyncEndsSealing(t *testing.T) {
	s, w := create(t)
	span := seal(t, w, []byte("kept"))
	file := w.File
	pipe, other, err := os.Pipe() // cannot be synced
	check(t, err)
	defer pipe.Close()
	defer other.Close()
	_, err = file.WriteAt(zeroBlock[:], BlockSize)
	check(t, err)
	for _, w.File = range []*os.File{pipe, file} {
		if _, err := w.Seal(2 * BlockSize); err == nil {
			t.Error("sealed after a failed sync")
		}
	}
	check(t, w.Close())
	check(t, restart(t, s, span).Verify(span))
}

func TestVerifyFindsDamage(t *testing.T) {
	for name, harm := range map[string]func(path string) error{
		"changed":   func(path string) error { return flip(path, BlockSize+4) },
		"cut short": func(path string) error { return os.Truncate(path, BlockSize+2) },
		"missing":   os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			s, w := create(t)
			first, second := seal(t, w, []byte("first,")), seal(t, w, []byte("second"))
			check(t, w.Close())
			check(t, s.Verify(first, second))
			check(t, harm(s.path(w.ID)))
			_ = os.Chtimes(s.path(w.ID), time.Time{}, time.Now().Add(time.Second)) // file times are coarse
			for _, s := range []*Store{s, restart(t, s, first, second)} {
				if err := s.Verify(first); (err != nil) != (name == "missing") {
					t.Errorf("the span before the damage: %v", err)
				}
				wantDamaged(t, "verify", s.Verify(second))
			}
			r := s.Reader([]Span{second})
			defer r.Close()
			_, err := r.Read(NewRef(w.ID, BlockSize, []byte("second")))
			wantDamaged(t, "read", err)
		})
	}
}

func TestCloseDoesNotHideACut(t *testing.T) {
	s, w := create(t)
	span := seal(t, w, []byte("whole"))
	check(t, w.File.Truncate(2))
	check(t, w.Close())
	wantDamaged(t, "verify", s.Verify(span))
}

func TestReaderRefusesBadRefs(t *testing.T) {
	s, w := create(t)
	other, err := s.Create()
	check(t, err)
	defer other.Close()
	r := s.Reader([]Span{seal(t, w, []byte("mine"))})
	defer r.Close()
	seal(t, other, []byte("theirs"))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for name, ref := range map[string]Ref{
		"another pack":    NewRef(other.ID, 0, []byte("theirs")),
		"negative offset": {Pack: w.ID, Off: -1, Len: 1},
		"huge offset":     {Pack: w.ID, Off: math.MaxInt64, Len: 2},
		"huge length":     {Pack: w.ID, Len: math.MaxUint32},
	} {
		_, err := r.Read(ref)
		wantDamaged(t, name, err)
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestLastHolderDeletes(t *testing.T) {
	s, w := create(t)
	span := seal(t, w, []byte("x"))
	s.Retain(span)
	check(t, w.Close())
	w.Close() // must not take another's hold
	for holders := 2; holders >= 0; holders-- {
		if s.Holders(w.ID) != holders || exists(s, w.ID) != (holders > 0) {
			t.Fatalf("%d holders, want %d; file exists: %v", s.Holders(w.ID), holders, exists(s, w.ID))
		}
		s.Release(span)
	}
	wantDamaged(t, "verify", s.Verify(span))
}

func TestSweepRemovesOnlyUnheldPacks(t *testing.T) {
	s, kept := create(t)
	lost, err := s.Create()
	check(t, err)
	defer lost.Close()
	foreign := filepath.Join(s.dir, "abc")
	check(t, os.WriteFile(foreign, nil, 0o600))

	s = restart(t, s, seal(t, kept, []byte("x")))
	open, err := s.Create()
	check(t, err)
	defer open.Close()
	check(t, s.Sweep())
	if !exists(s, kept.ID) || !exists(s, open.ID) || exists(s, lost.ID) {
		t.Errorf("left: retained %v, being written %v, unheld %v", exists(s, kept.ID), exists(s, open.ID), exists(s, lost.ID))
	}
	_, err = os.Stat(foreign)
	check(t, err)
}

func TestSealingLeavesLittleGarbage(t *testing.T) {
	const seals = 100
	_, w := create(t)
	check(t, w.File.Truncate(seals*Window))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range int64(seals) {
		_, err := w.Seal((i + 1) * Window)
		check(t, err)
	}
	runtime.ReadMemStats(&after)
	// A goroutine that moves to another core may find the pool empty there.
	if each := (after.TotalAlloc - before.TotalAlloc) / seals; each >= Window {
		t.Errorf("each seal of %d bytes allocated %d", Window, each)
	}
}

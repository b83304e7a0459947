package spool

import (
	"context"
	"errors"
	"io"
	"os"
	"testing"
)

var key = Key{"sbx", "exec.stdout"}

func write(t *testing.T, w *Writer, text string, off int64) {
	t.Helper()
	if n, err := w.WriteAt([]byte(text), off); n != len(text) || err != nil {
		t.Fatalf("WriteAt(%q) = %d, %v", text, n, err)
	}
}

func want(t *testing.T, r io.ReadCloser, text string) {
	t.Helper()
	defer r.Close()
	if got, err := io.ReadAll(r); string(got) != text || err != nil {
		t.Errorf("read %q, %v; want %q", got, err, text)
	}
}

func TestFollow(t *testing.T) {
	s := New(t.TempDir(), 100)
	w := s.Append(key)
	follower := s.Read(t.Context(), key, 2, true)
	write(t, w, "abc", 0)
	want(t, s.Read(t.Context(), key, 1, false), "bc")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Read(ctx, key, 3, true).Read(make([]byte, 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("a follower that gave up got %v", err)
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		want(t, follower, "cdef")
	}()
	write(t, w, "def", 3)
	w.Close()
	<-done
	want(t, s.Read(t.Context(), key, 99, true), "")
}

func TestEmptyStreamHasNoFile(t *testing.T) {
	dir := t.TempDir()
	s := New(dir, 100)
	w := s.Append(key)
	write(t, w, "", 0)
	w.Close()
	want(t, s.Read(t.Context(), key, 0, true), "")
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("made %v", entries)
	}
}

func TestCut(t *testing.T) {
	for _, c := range []struct {
		name, more string
		off        int64
		kept       string
		cut        bool
	}{
		{"up to the limit", "de", 3, "abcde", false},
		{"beyond the limit", "def", 3, "abcde", true},
		{"after a gap", "e", 4, "abc", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			w := New(dir, 5).Append(key)
			write(t, w, "abc", 0)
			w.Close()

			s := New(dir, 5) // as after a restart
			w = s.Append(key)
			write(t, w, c.more, c.off)
			w.Close()
			if size, cut := w.Size(); size != int64(len(c.kept)) || cut != c.cut {
				t.Errorf("Size() = %d, %t", size, cut)
			}
			want(t, s.Read(t.Context(), key, 0, false), c.kept)
		})
	}
}

func TestReplay(t *testing.T) {
	s := New(t.TempDir(), 100)
	w := s.Append(key)
	defer w.Close()
	write(t, w, "abcdef", 0)
	for _, c := range []struct {
		text string
		off  int64
		kept string
	}{{"bc", 1, "abcdef"}, {"defg", 3, "abcdefg"}, {"cX", 2, "abcX"}, {"Y", 4, "abcXY"}} {
		write(t, w, c.text, c.off)
		want(t, s.Read(t.Context(), key, 0, false), c.kept)
	}
	w.Truncate(2)
	if err := w.Sync(); err != nil {
		t.Fatal(err)
	}
	want(t, s.Read(t.Context(), key, 0, false), "ab")
}

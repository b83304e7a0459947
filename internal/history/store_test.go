package history_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open does what a server does when it starts.
func open(t *testing.T, dir string) *history.Store {
	packs, err := pack.Open(filepath.Join(dir, "packs"))
	check(t, err)
	s, err := history.Open(filepath.Join(dir, "checkpoints"), packs)
	check(t, err)
	check(t, packs.Sweep())
	s.CoolAfter = 0
	return s
}

func put(t *testing.T, s *history.Store, inherited ...pack.Span) *history.Manifest {
	w, err := s.Packs.Create()
	check(t, err)
	defer w.Close()
	_, err = w.File.Write(make([]byte, pack.BlockSize))
	check(t, err)
	span, err := w.Seal(pack.BlockSize)
	check(t, err)
	m := &history.Manifest{Packs: append(inherited, span), Memory: &history.Memory{Runtime: "test"}}
	check(t, s.Put(m))
	return m
}

func TestPacksLastAsLongAsTheirCheckpoints(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	parent := put(t, s)
	child := put(t, s, parent.Packs...)

	s = open(t, dir)
	if got, err := s.Get(child.ID); !reflect.DeepEqual(got, child) {
		t.Fatalf("read back %+v, %v; want %+v", got, err, child)
	}
	check(t, s.Delete(parent.ID))
	check(t, s.Packs.Verify(child.Packs...))
	if _, err := s.Get(parent.ID); !errors.Is(err, history.ErrNotFound) {
		t.Errorf("a deleted checkpoint gave %v", err)
	}
	check(t, s.Delete(child.ID))
	if left, err := os.ReadDir(filepath.Join(dir, "packs")); len(left) > 0 || err != nil {
		t.Errorf("packs are left: %v, %v", left, err)
	}
}

func TestDamagedManifestIsRefusedAlone(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	damaged, whole := put(t, s), put(t, s)
	path := filepath.Join(dir, "checkpoints", damaged.ID)
	b, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(b, []byte("test"), []byte("tost"), 1), 0o600))

	s = open(t, dir)
	if _, err := s.Get(damaged.ID); !errors.Is(err, pack.ErrDamaged) {
		t.Errorf("got %v, want it damaged", err)
	}
	check(t, s.Delete(damaged.ID))
	check(t, s.Packs.Verify(whole.Packs...))
}

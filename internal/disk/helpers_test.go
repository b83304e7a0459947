package disk

import (
	"os"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// tb is what testing.T and rapid.T have in common.
type tb interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

func check(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// host holds the packs of a test. It never syncs them.
type host struct {
	t     tb
	packs *pack.Reader
	files map[pack.ID]*os.File
}

func newHost(t tb) *host {
	h := &host{t: t, files: map[pack.ID]*os.File{}}
	h.packs = pack.NewReader(func(id pack.ID) (*os.File, error) {
		if f := h.files[id]; f != nil {
			return f, nil
		}
		return nil, pack.ErrDamaged
	})
	return h
}

// fork opens root with a log of its own.
func (h *host) fork(root Root) *FS {
	f, err := os.CreateTemp("", "disk")
	check(h.t, err)
	h.t.Cleanup(func() { f.Close() })
	check(h.t, os.Remove(f.Name()))
	id := 1<<63 | pack.ID(len(h.files))
	h.files[id] = f
	return Open(Options{Root: root, Packs: h.packs, Log: f, LogID: id})
}

func (h *host) view(root Root) *FS { return Open(Options{Root: root, Packs: h.packs}) }

func (h *host) commit(fs *FS) (Root, int64) {
	h.t.Helper()
	root, size, err := fs.Commit()
	check(h.t, err)
	return root, size
}

func (h *host) create(fs *FS, dir Ino, name string, kind uint32, target string) Ino {
	h.t.Helper()
	a, err := fs.Create(dir, name, Attr{Mode: kind | 0o644}, target)
	check(h.t, err)
	return a.Ino
}

func (h *host) write(fs *FS, dir Ino, name string, b []byte) Ino {
	h.t.Helper()
	ino := h.create(fs, dir, name, syscall.S_IFREG, "")
	_, err := fs.WriteAt(ino, b, 0)
	check(h.t, err)
	return ino
}

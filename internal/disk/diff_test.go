package disk

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// paths flattens a model.
func (m model) paths(dir Ino, prefix string, into map[string]Ino) map[string]Ino {
	for name, ino := range m[dir].entries {
		into[prefix+"/"+name] = ino
		m.paths(ino, prefix+"/"+name, into)
	}
	return into
}

// compareDiff checks that a Diff reports all that two models differ in, and no
// path that is in neither.
func (m *machine) compareDiff(t *rapid.T, from, to committed) {
	old, now := from.model.paths(RootIno, "", map[string]Ino{"/": RootIno}), to.model.paths(RootIno, "", map[string]Ino{"/": RootIno})
	reported := map[string]bool{}
	check(t, Diff(m.view(from.root), m.view(to.root), 1<<20, func(c Change) {
		if reported[c.Path] || c.Old.Ino != old[c.Path] || c.New.Ino != now[c.Path] || c.Old.Ino|c.New.Ino == 0 {
			t.Fatalf("wrongly reported %+v", c)
		}
		reported[c.Path] = true
	}))
	for _, path := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(now))) {
		a, b := from.model[old[path]], to.model[now[path]]
		if differs := a == nil || b == nil || a.mode != b.mode || !slices.Equal(a.data, b.data); differs && !reported[path] {
			t.Fatalf("missed %q", path)
		}
	}
}

func changes(t *testing.T, h *host, from, to Root, budget int) string {
	t.Helper()
	var found []string
	check(t, Diff(h.view(from), h.view(to), budget, func(c Change) {
		mark := "~"
		if c.Old.Ino == 0 {
			mark = "+"
		} else if c.New.Ino == 0 {
			mark = "-"
		}
		found = append(found, mark+c.Path)
	}))
	return strings.Join(found, " ")
}

func TestDiff(t *testing.T) {
	for want, change := range map[string]func(*host, *FS) error{
		"": func(h *host, fs *FS) error {
			h.write(fs, sampleDir, "temporary", []byte("x"))
			return errors.Join(fs.RemoveAll(sampleDir, "temporary"), fs.Update(sampleFile, func(a *Attr) error { a.Atime++; return nil }))
		},
		"~/d/f ~/hard": func(_ *host, fs *FS) error {
			_, err := fs.WriteAt(sampleFile, []byte("x"), 5)
			return err
		},
		"-/hard":                          func(_ *host, fs *FS) error { return fs.Unlink(RootIno, "hard") },
		"~/d":                             func(_ *host, fs *FS) error { return fs.SetXattr(sampleDir, "user.a", "b") },
		"~/d/f -/d/l":                     func(_ *host, fs *FS) error { return fs.Rename(sampleDir, "l", sampleDir, "f", false) },
		"-/d -/d/f -/d/l":                 func(_ *host, fs *FS) error { return fs.RemoveAll(RootIno, "d") },
		"+/c +/c/f +/c/l -/d -/d/f -/d/l": func(_ *host, fs *FS) error { return fs.Rename(RootIno, "d", RootIno, "c", false) },
	} {
		h := newHost(t)
		fs := sample(h)
		check(t, fs.Link(RootIno, "hard", sampleFile))
		from, _ := h.commit(fs)
		check(t, change(h, fs))
		to, _ := h.commit(fs)
		if got := changes(t, h, from, to, 100); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDiffCostsWhatChanged(t *testing.T) {
	h := newHost(t)
	fs := sample(h)
	small, _ := h.commit(fs)
	for i := range 20_000 {
		h.create(fs, sampleDir, fmt.Sprint(i), syscall.S_IFREG, "")
	}
	large, _ := h.commit(fs)
	check(t, fs.Truncate(sampleFile, 1))
	edited, _ := h.commit(fs)

	if got := changes(t, h, large, edited, 40); got != "~/d/f" {
		t.Errorf("got %q", got)
	}
	visited := 0
	err := Diff(h.view(small), h.view(large), 100, func(Change) { visited++ })
	if !errors.Is(err, ErrTooManyChanges) || visited == 0 || visited > 100 {
		t.Errorf("on a budget of 100, visited %d and gave %v", visited, err)
	}
}

func TestDiffOfForgedMetadataEnds(t *testing.T) {
	for name, forge := range map[string]func(*FS){
		"directory cycles": func(fs *FS) {
			fs.tree.Put(key(sampleDir, kindEntry, "a"), encode(int64(RootIno), 0))
			fs.tree.Put(key(sampleDir, kindEntry, "b"), encode(int64(RootIno), 0))
		},
		"name with a slash": func(fs *FS) { fs.tree.Put(key(sampleDir, kindEntry, "../x"), encode(int64(sampleFile), 0)) },
		"cycle of ways back": func(fs *FS) {
			fs.tree.Put(nameKey(RootIno, sampleDir, "up"), "")
			fs.tree.Put(key(sampleDir, kindEntry, "up"), encode(int64(RootIno), 0))
		},
		"cut way back": func(fs *FS) {
			fs.tree.Put(key(sampleFile, kindName, "x"), "")
			fs.tree.Put(key(sampleFile, kindXattr, "x"), "")
		},
	} {
		h := newHost(t)
		fs := sample(h)
		from, _ := h.commit(fs)
		forge(fs)
		to, _ := h.commit(fs)
		err := Diff(h.view(from), h.view(to), 2000, func(Change) {})
		if !errors.Is(err, pack.ErrDamaged) && !errors.Is(err, ErrTooManyChanges) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

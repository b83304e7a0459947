package pack

import (
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Store is a directory of packs, each kept by a count of its holders. The
// counts live in memory: at start every holder calls Retain, then Sweep
// removes what a crash left behind.
type Store struct {
	dir string

	mu    sync.Mutex
	packs map[ID]*entry
}

type entry struct {
	holders int
	writing bool
	good    map[Span]bool // written or read back by this process
	changed time.Time     // of the file, when good was last added to

	verifying sync.Mutex // taken before Store.mu, so that many forks read a pack once
}

// Open returns the store in dir, which it creates if need be.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return &Store{dir: dir, packs: map[ID]*entry{}}, nil
}

func (s *Store) path(id ID) string { return filepath.Join(s.dir, id.String()) }

// Create starts a pack. The Writer holds it until closed.
func (s *Store) Create() (*Writer, error) {
	id := ID(rand.Uint64() | 1)
	s.mu.Lock()
	s.packs[id] = &entry{holders: 1, writing: true, good: map[Span]bool{}}
	s.mu.Unlock()
	f, err := os.OpenFile(s.path(id), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		s.mu.Lock()
		delete(s.packs, id)
		s.mu.Unlock()
		return nil, err
	}
	return &Writer{ID: id, File: f, store: s, sealed: Span{ID: id}}, nil
}

// OpenFile opens a pack for reading, provided that it is one of allowed.
// References in a checkpoint come from its sandbox, which may name any pack.
func (s *Store) OpenFile(id ID, allowed []Span) (*os.File, error) {
	if !slices.ContainsFunc(allowed, func(sp Span) bool { return sp.ID == id }) {
		return nil, damaged(id, "not part of this checkpoint")
	}
	f, err := os.Open(s.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(id, "missing")
	}
	return f, err
}

// Reader returns a Reader of the given packs and no others.
func (s *Store) Reader(allowed []Span) *Reader {
	return NewReader(func(id ID) (*os.File, error) { return s.OpenFile(id, allowed) })
}

// Retain keeps the packs until a matching Release.
func (s *Store) Retain(spans ...Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sp := range spans {
		if s.packs[sp.ID] == nil {
			s.packs[sp.ID] = &entry{good: map[Span]bool{}}
		}
		s.packs[sp.ID].holders++
	}
}

// Release undoes Retain, and deletes each pack that nobody holds any more.
func (s *Store) Release(spans ...Span) {
	var dead []ID
	s.mu.Lock()
	for _, sp := range spans {
		e := s.packs[sp.ID]
		if e == nil {
			slog.Error("pack released more often than it was retained", "pack", sp.ID)
		} else if e.holders--; e.holders == 0 {
			delete(s.packs, sp.ID)
			dead = append(dead, sp.ID)
		}
	}
	s.mu.Unlock()
	for _, id := range dead {
		if err := s.remove(id); err != nil {
			slog.Warn("pack left for the next sweep", "pack", id, "error", err)
		}
	}
}

func (s *Store) remove(id ID) error {
	if err := os.Remove(s.path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Holders counts those who retain the pack.
func (s *Store) Holders(id ID) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.packs[id]; e != nil {
		return e.holders
	}
	return 0
}

// Sweep deletes the packs that nobody retains.
func (s *Store) Sweep() error {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	var errs []error
	for _, f := range files {
		n, _ := strconv.ParseUint(f.Name(), 16, 64)
		if id := ID(n); id.String() == f.Name() && s.Holders(id) == 0 {
			errs = append(errs, s.remove(id))
		}
	}
	return errors.Join(errs...)
}

// Verify returns ErrDamaged unless the retained spans are whole. It reads a
// span once, and again only if its file has been touched since its Writer closed.
func (s *Store) Verify(spans ...Span) error {
	for _, sp := range spans {
		if err := s.verify(sp); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) verify(sp Span) error {
	s.mu.Lock()
	e := s.packs[sp.ID]
	s.mu.Unlock()
	if e == nil {
		return damaged(sp.ID, "not retained")
	}
	e.verifying.Lock()
	defer e.verifying.Unlock()

	info, err := os.Stat(s.path(sp.ID))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(sp.ID, "missing")
	case err != nil:
		return err
	case sp.Size < 0 || info.Size() < sp.Size:
		return damaged(sp.ID, "cut short")
	}
	got := s.goodPrefix(e, sp, info.ModTime())
	if got.Size < sp.Size {
		f, err := os.Open(s.path(sp.ID))
		if err != nil {
			return err
		}
		defer f.Close()
		if got, err = extend(f, got, sp.Size); err != nil {
			return err
		}
	}
	if got != sp {
		return damaged(sp.ID, "wrong checksum")
	}
	s.markGood(sp)
	return nil
}

// goodPrefix returns the longest part of sp that need not be read again.
func (s *Store) goodPrefix(e *entry, sp Span, changed time.Time) Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.writing && !e.changed.Equal(changed) {
		clear(e.good)
		e.changed = changed
	}
	if e.good[sp] {
		return sp
	}
	best := Span{ID: sp.ID}
	for good := range e.good {
		if good.Size > best.Size && good.Size <= sp.Size {
			best = good
		}
	}
	return best
}

func (s *Store) markGood(sp Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.packs[sp.ID]; e != nil {
		e.good[sp] = true
	}
}

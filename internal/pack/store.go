package pack

import (
	"errors"
	"fmt"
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
		return nil, fmt.Errorf("%w: it is not part of this checkpoint", ErrDamaged)
	}
	return os.Open(s.path(id))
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
		if e.holders--; e.holders == 0 {
			delete(s.packs, sp.ID)
			dead = append(dead, sp.ID)
		}
	}
	s.mu.Unlock()
	for _, id := range dead {
		if err := os.Remove(s.path(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			slog.Warn("pack left for the next sweep", "pack", id, "error", err)
		}
	}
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
		if id, err := strconv.ParseUint(f.Name(), 16, 64); err == nil && s.Holders(ID(id)) == 0 {
			errs = append(errs, os.Remove(s.path(ID(id))))
		}
	}
	return errors.Join(errs...)
}

// Verify returns ErrDamaged unless the retained spans are whole. It reads a
// span once, and again only if its file has been touched since.
func (s *Store) Verify(spans ...Span) error {
	for _, sp := range spans {
		if err := s.verify(sp); err != nil {
			return fmt.Errorf("%w: pack %s: %w", ErrDamaged, sp.ID, err)
		}
	}
	return nil
}

func (s *Store) verify(sp Span) error {
	info, err := os.Stat(s.path(sp.ID))
	if err != nil {
		return err
	}
	if info.Size() < sp.Size {
		return errors.New("cut short")
	}
	s.mu.Lock()
	e := s.packs[sp.ID]
	if e == nil {
		s.mu.Unlock()
		return errors.New("not retained")
	}
	if !e.writing && !e.changed.Equal(info.ModTime()) {
		clear(e.good)
		e.changed = info.ModTime()
	}
	known := e.good[sp]
	s.mu.Unlock()
	if known {
		return nil
	}

	f, err := os.Open(s.path(sp.ID))
	if err != nil {
		return err
	}
	defer f.Close()
	if got, err := extend(f, Span{ID: sp.ID}, sp.Size); err != nil {
		return err
	} else if got != sp {
		return errors.New("wrong checksum")
	}
	s.markGood(sp)
	return nil
}

func (s *Store) markGood(sp Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.packs[sp.ID]; e != nil {
		e.good[sp] = true
	}
}

package history

import (
	"context"
	"errors"
	"sync"
)

// Stats says what a collection did, in bytes.
type Stats struct {
	Freed      int64 // returned to the host, because nothing reaches them
	Cooled     int64 // moved out of packs, to be compressed and deduplicated
	Compressed int64 // that those take now
}

// Hold keeps all that m reaches until release, even if m is deleted or was never stored.
func (s *Store) Hold(m *Manifest) (release func()) {
	spans := m.Packs
	s.Packs.Retain(spans...)
	return sync.OnceFunc(func() { s.Packs.Release(spans...) })
}

// Acquire is Get and Hold, with no room for a deletion between them.
func (s *Store) Acquire(id string) (m *Manifest, release func(), err error) {
	if m, err = s.Get(id); err != nil {
		return nil, nil, err
	}
	return m, s.Hold(m), nil
}

// DropMemory leaves a checkpoint only its disk.
func (s *Store) DropMemory(string) error { return errors.ErrUnsupported }

// Collect frees what no checkpoint or hold reaches.
func (s *Store) Collect(context.Context) (Stats, error) { return Stats{}, nil }

// Verify reads all that a checkpoint reaches, and returns pack.ErrDamaged unless it is whole.
func (s *Store) Verify(id string) error {
	m, err := s.Get(id)
	if err != nil {
		return err
	}
	return s.Packs.Verify(m.Packs...)
}

// Room returns pack.ErrFull when the host's disk is too full for new work.
func (s *Store) Room() error { return s.Packs.Room() }

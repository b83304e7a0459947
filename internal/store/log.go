package store

import (
	"errors"
	"log/slog"
	"os"
)

// foldEvery is how many commits SQLite's log holds, at a few pages each, before
// it is folded into the database.
const foldEvery = 2048

// Sync makes every earlier write durable. It syncs the log from outside SQLite,
// so that other writers need not wait for the disk. SQLite holds no lock on
// that file, so closing it drops none.
func (s *Store) Sync() error {
	f, err := os.OpenFile(s.path+"-wal", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// countCommit starts a fold when one is due. The caller holds s.mu.
func (s *Store) countCommit() {
	if s.commits++; s.commits == foldEvery {
		s.folding.Go(s.fold)
	}
}

// fold empties the log. SQLite would do it inside some request's commit, and
// hold every writer up while tens of megabytes reach the disk.
func (s *Store) fold() {
	const checkpoint = "PRAGMA wal_checkpoint(PASSIVE)"
	err := s.read.exec(checkpoint)

	// Writers wait only for what they added meanwhile, and for the first write
	// after that, which restarts the log and syncs its header.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commits = 0
	if err := errors.Join(err, s.writer.exec(checkpoint), s.writer.exec("PRAGMA user_version = 0")); err != nil {
		slog.Warn("the database's log was not emptied", "error", err)
	}
}

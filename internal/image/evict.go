package image

import (
	"log/slog"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// evict drops pulled images that nothing uses, least recently used first, until
// the rest fit the cache.
func (s *Store) evict() {
	for rec := s.victim(); rec != nil; rec = s.victim() {
		if err := s.drop(rec); err != nil {
			slog.Warn("image not evicted", "org", rec.Org, "image", rec.Name, "error", err)
			return
		}
		slog.Info("image evicted", "org", rec.Org, "image", rec.Name)
	}
}

func (s *Store) victim() (oldest *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cacheSize() <= s.opts.CacheSize {
		return nil
	}
	for _, rec := range s.records {
		// Whoever uses an image, sandbox or checkpoint, holds its metadata pack.
		unused := s.opts.Packs.Holders(rec.Disk.Packs[0].ID) == 1
		if unused && !rec.Imported && (oldest == nil || rec.used.Before(oldest.used)) {
			oldest = rec
		}
	}
	return oldest
}

// cacheSize sums the packs that only pulled images have. The caller holds s.mu.
func (s *Store) cacheSize() (size int64) {
	imported := map[pack.Span]bool{}
	for _, rec := range s.records {
		for _, span := range rec.Disk.Packs {
			imported[span] = imported[span] || rec.Imported
		}
	}
	for span, kept := range imported {
		if !kept {
			size += span.Size
		}
	}
	return size
}

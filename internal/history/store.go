package history

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

const idPrefix = "snap_"

// ErrNotFound reports a checkpoint that is not in the store.
var ErrNotFound = errors.New("no such checkpoint")

// Store is a directory of manifests. Each file is a line with the digest,
// then the manifest as JSON.
type Store struct {
	Packs *pack.Store
	dir   string
}

// Open returns the store in dir and retains the packs of every manifest in it.
func Open(dir string, packs *pack.Store) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{Packs: packs, dir: dir}
	ids, err := s.List()
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		m, err := s.Get(id)
		if errors.Is(err, pack.ErrDamaged) {
			slog.Warn("checkpoint cannot be restored", "id", id, "error", err)
			continue
		} else if err != nil {
			return nil, err
		}
		packs.Retain(m.Packs...)
	}
	return s, nil
}

// List returns the id of every checkpoint.
func (s *Store) List() ([]string, error) {
	return fs.Glob(os.DirFS(s.dir), idPrefix+"*")
}

// Get reads a manifest.
func (s *Store) Get(id string) (*Manifest, error) {
	b, err := os.ReadFile(filepath.Join(s.dir, filepath.Base(id)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, id)
	} else if err != nil {
		return nil, err
	}
	sum, body, _ := bytes.Cut(b, []byte("\n"))
	m := &Manifest{Digest: digest(body)}
	if m.Digest != string(sum) {
		return nil, fmt.Errorf("%w: manifest %s: wrong checksum", pack.ErrDamaged, id)
	}
	if err := json.Unmarshal(body, m); err != nil {
		return nil, fmt.Errorf("manifest %s: %w", id, err)
	}
	if m.Format != Format {
		return nil, fmt.Errorf("manifest %s has format %d, and this version reads format %d", id, m.Format, Format)
	}
	return m, nil
}

// Put gives m an id, makes it durable and retains its packs, which are sealed.
func (s *Store) Put(m *Manifest) error {
	m.Format, m.ID, m.Created = Format, idPrefix+strings.ToLower(rand.Text()), time.Now().UTC()
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	m.Digest = digest(body)
	// No rename is needed: nobody knows the id yet, and a torn file fails its digest.
	path := filepath.Join(s.dir, m.ID)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%s\n%s", m.Digest, body)
	if err := errors.Join(err, f.Sync(), f.Close(), pack.SyncDir(s.dir)); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	s.Packs.Retain(m.Packs...)
	return nil
}

// Delete removes a checkpoint. Machines started from it are unaffected.
func (s *Store) Delete(id string) error {
	m, err := s.Get(id)
	if err != nil && !errors.Is(err, pack.ErrDamaged) {
		return err
	}
	if err := os.Remove(filepath.Join(s.dir, filepath.Base(id))); err != nil {
		return err
	}
	if m != nil {
		s.Packs.Release(m.Packs...)
	}
	return nil
}

// FromDisk describes a disk, such as an image's, as a checkpoint without
// memory. It can be started without being stored.
func FromDisk(org string, snap disk.Snapshot) *Manifest {
	return &Manifest{Org: org, Disk: snap.Root, Packs: snap.Packs, NoMemory: "the machine has not booted yet"}
}

// Snapshot returns the checkpoint's disk.
func (m *Manifest) Snapshot() disk.Snapshot { return disk.Snapshot{Root: m.Disk, Packs: m.Packs} }

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

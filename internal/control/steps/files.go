package steps

import (
	"errors"
	"fmt"
	"path"
	"syscall"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
)

// File reads a file or lists a directory in a snapshot. It starts no machine.
func (s *Service) File(org, snapshot string, q api.SnapshotFileQuery) (*api.SnapshotFile, error) {
	sb, err := s.cfg.Sandboxes.Owner(org, snapshot)
	if err != nil {
		return nil, err
	}
	file := &api.SnapshotFile{SnapshotID: snapshot}
	if file.Path, err = sb.Spec.Abs(q.Path); err != nil {
		return nil, err
	}
	fs, release, err := s.openDisk(snapshot)
	if err == nil {
		defer release()
		err = read(fs, file, q)
	}
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, history.ErrNotFound):
		return nil, api.Errorf(api.Expired, "snapshot %s has expired; use a newer one", snapshot)
	case errors.Is(err, syscall.ENOENT) && fs != nil:
		return nil, api.Errorf(api.FileNotFound, "%s is not on the snapshot's disk; check the path", file.Path)
	case errors.Is(err, syscall.ENOTDIR):
		return nil, api.Errorf(api.NotDirectory, "%s is not a directory, or is not in one; check the path", file.Path)
	case errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.ENAMETOOLONG):
		return nil, api.Errorf(api.Validation, "cannot read %s: %v; choose another path", file.Path, err)
	}
	return nil, explainDamage(err)
}

func read(fs *disk.FS, file *api.SnapshotFile, q api.SnapshotFileQuery) error {
	a, err := fs.Resolve(file.Path, q.List)
	if err != nil {
		return err
	}
	if file.FileEntry, err = entryOf(fs, path.Base(file.Path), a); err != nil {
		return err
	}
	switch {
	case q.List && !a.IsDir():
		return syscall.ENOTDIR
	case q.List:
		return list(fs, a.Ino, file, q)
	case file.Kind == api.KindRegular:
		from := min(q.Offset, a.Size)
		file.ContentB64, file.Truncated = make([]byte, min(a.Size-from, q.MaxBytes)), a.Size-from > q.MaxBytes
		return fs.ReadAt(a.Ino, file.ContentB64, from)
	}
	return nil
}

func list(fs *disk.FS, dir disk.Ino, file *api.SnapshotFile, q api.SnapshotFileQuery) error {
	names, err := fs.ReadDir(dir, q.After, q.Limit+1)
	if err != nil {
		return err
	}
	names, file.Truncated = first(names, q.Limit), len(names) > q.Limit
	file.Entries = make([]api.FileEntry, len(names))
	for i, e := range names {
		a, err := fs.Lookup(dir, e.Name)
		if err != nil {
			return err
		}
		if file.Entries[i], err = entryOf(fs, e.Name, a); err != nil {
			return err
		}
	}
	return nil
}

func entryOf(fs *disk.FS, name string, a disk.Attr) (e api.FileEntry, err error) {
	e = api.FileEntry{
		Name: name, Kind: kindOf(a), SizeBytes: a.Size, Mode: fmt.Sprintf("%03o", a.Mode&0o7777),
		UID: a.UID, GID: a.GID, ModifiedAt: time.Unix(0, a.Mtime).UTC(),
	}
	if e.Kind == api.KindSymlink {
		e.Target, err = fs.Readlink(a.Ino)
	}
	return e, err
}

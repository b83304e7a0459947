package steps

import (
	"errors"
	"syscall"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// openDisk returns a checkpoint's disk, which is kept until release is called.
func (s *Service) openDisk(checkpoint string) (fs *disk.FS, release func(), err error) {
	m, unhold, err := s.cfg.History.Acquire(checkpoint)
	if err != nil {
		return nil, nil, err
	}
	reader := s.cfg.History.Packs.Reader(m.Packs)
	return disk.Open(disk.Options{Root: m.Disk, Packs: reader}), func() {
		reader.Close()
		unhold()
	}, nil
}

// explainDamage types a failure to read a stored disk. No retry will mend it.
func explainDamage(err error) error {
	if errors.Is(err, pack.ErrDamaged) {
		return &api.Error{Cause: api.ProviderInfra, Message: "the checkpoint's stored data is damaged; use another", Err: err}
	}
	return err
}

func kindOf(a disk.Attr) api.FileKind {
	switch a.Type() {
	case syscall.S_IFREG:
		return api.KindRegular
	case syscall.S_IFDIR:
		return api.KindDirectory
	case syscall.S_IFLNK:
		return api.KindSymlink
	}
	return api.KindOther
}

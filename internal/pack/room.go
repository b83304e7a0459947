package pack

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// ErrFull reports a host disk that has only enough left for what already runs.
var ErrFull = errors.New("the host's disk is nearly full")

// Room keeps a tenth of the disk, up to maxReserve, for running sandboxes.
const maxReserve = 4 << 30

// Room returns ErrFull once the disk is down to its reserve, of bytes or of inodes.
func (s *Store) Room() error {
	var fs unix.Statfs_t
	if err := unix.Statfs(s.dir, &fs); err != nil {
		return os.NewSyscallError("statfs", err)
	}
	block := uint64(fs.Frsize)
	if free, reserve := fs.Bavail*block, min(fs.Blocks*block/10, maxReserve); free < reserve {
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are kept for running sandboxes", ErrFull, free>>20, reserve>>20)
	}
	if fs.Ffree < min(fs.Files/10, 4096) {
		return fmt.Errorf("%w: %d inodes are free", ErrFull, fs.Ffree)
	}
	return nil
}

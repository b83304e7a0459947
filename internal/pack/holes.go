package pack

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// eachStored visits the blocks of f between first and end that are not holes, at most n at once.
func eachStored(f *os.File, first, end, n int64, visit func(first, end int64) error) error {
	for first < end {
		start, err := f.Seek(first*BlockSize, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		}
		stop, err := f.Seek(start, unix.SEEK_HOLE)
		if err != nil {
			return err
		}
		first = max(Align(stop)/BlockSize, start/BlockSize+1)
		for from, to := range steps(start/BlockSize, min(first, end), n) {
			if err := visit(from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

// Punch returns a part of a file to the host. It then reads as zeros.
func Punch(f *os.File, off, size int64) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, size))
}

// punchAll frees the stored blocks between first and end that are unwanted, and counts their bytes.
func punchAll(f *os.File, first, end int64, unwanted func(block int64) bool) (freed int64, err error) {
	err = eachStored(f, first, end, end, func(first, end int64) error {
		for first, end := range runs(first, end, unwanted) {
			if err := Punch(f, first*BlockSize, (end-first)*BlockSize); err != nil {
				return err
			}
			freed += (end - first) * BlockSize
		}
		return nil
	})
	return freed, err
}

// eachRows visits the rows of the first n blocks, but for those that have been freed.
func eachRows(f *os.File, n int64, visit func(rows) error) error {
	return eachStored(f, 0, Align(rowOffset(n))/BlockSize, 16, func(first, end int64) error {
		first, end = max(first*rowsPerBlock-1, 0), min(end*rowsPerBlock-1, n)
		t, err := readRows(f, first, end)
		if err != nil {
			return err
		}
		return visit(t)
	})
}

const rowsPerBlock = BlockSize / rowSize

func blocksOf(f *os.File) (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return Align(info.Size()) / BlockSize, nil
}

package agent

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

const (
	maxSymlinks = 40
	// spareDir stages a file that its user may write in a directory that they may not.
	spareDir = "/tmp/"
)

// writeFile stages body beside the file, and then puts it in the file's place.
// If it fails, the file and its earlier pieces are as they were.
func writeFile(path string, opts wire.WriteOptions, body io.Reader) (err error) {
	path, old, err := resolveTarget(path)
	if err != nil {
		return err
	}
	dir, _ := filepath.Split(path)
	made, err := makeDirs(dir)
	defer func() {
		if err != nil {
			for _, dir := range slices.Backward(made) {
				os.Remove(dir)
			}
		}
	}()
	if err != nil {
		return err
	}

	staged, err := stage(path, old != nil, opts)
	if err != nil {
		return err
	}
	defer staged.Close()
	before, err := staged.Seek(0, io.SeekEnd)
	if err == nil {
		err = copyThrough(make([]byte, wire.MaxChunk), staged, body)
	}
	if err == nil && !opts.More {
		err = commit(staged, path, old, opts)
	}
	if err != nil && opts.Append {
		_ = staged.Truncate(before) // so that the piece can be sent again
	} else if err != nil {
		os.Remove(staged.Name())
	}
	return err
}

// resolveTarget follows symlinks, a dangling one too, to the file that a write
// would change. It describes that file if it exists. Paths are never cleaned,
// since ".." after a symlink is for the kernel to resolve.
func resolveTarget(path string) (string, fs.FileInfo, error) {
	for range maxSymlinks {
		dir, name := filepath.Split(path)
		if name == "" || name == "." || name == ".." {
			return "", nil, syscall.EISDIR
		}
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		} else if err != nil {
			return "", nil, err
		}
		if info.Mode().Type() != fs.ModeSymlink {
			if err := checkRegular(path, info); err != nil {
				return "", nil, err
			}
			return path, info, checkWritable(path)
		}
		if path, err = os.Readlink(path); err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(path) {
			path = dir + path
		}
	}
	return "", nil, syscall.ELOOP
}

// checkWritable asks as the thread's user, which access(2) would not. A program
// that is running cannot be opened for writing, but it can be replaced.
func checkWritable(path string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	} else if errors.Is(err, unix.ETXTBSY) {
		return nil
	}
	return err
}

// makeDirs makes an absolute directory and its parents, and returns those that
// it made, outermost first.
func makeDirs(dir string) ([]string, error) {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		return nil, syscall.ENOTDIR
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	parent, _ := filepath.Split(strings.TrimRight(dir, "/"))
	made, err := makeDirs(parent)
	if err != nil {
		return made, err
	}
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) { // another upload was quicker
		return made, nil
	} else if err != nil {
		return made, err
	}
	return append(made, dir), nil
}

// stage opens the file that collects an upload to path. The pieces of one file
// find it by its name.
func stage(path string, exists bool, opts wire.WriteOptions) (*os.File, error) {
	tag := rand.Uint64()
	if opts.Append || opts.More {
		h := fnv.New64a()
		h.Write([]byte(path))
		tag = h.Sum64()
	}
	open := func(dir string) (*os.File, error) {
		name := fmt.Sprintf("%s.numinous-upload-%016x", dir, tag)
		if opts.Append {
			return os.OpenFile(name, os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		}
		if opts.More {
			os.Remove(name) // left by an upload that was never finished
		}
		return os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	}
	dir, _ := filepath.Split(path)
	f, err := open(dir)
	if err != nil && exists && !errors.Is(err, syscall.ENOSPC) {
		f, err = open(spareDir)
	}
	if opts.Append && errors.Is(err, fs.ErrNotExist) {
		return nil, faultf(wire.Invalid, "no upload to %s has begun; send its first piece without append", path)
	}
	return f, err
}

// commit makes the staged bytes the file's. It renames unless that would change
// the file's owner or part it from its other names, and otherwise copies.
func commit(staged *os.File, path string, old fs.FileInfo, opts wire.WriteOptions) error {
	mode := uint32(0o644)
	if opts.SetMode {
		mode = opts.Mode
	} else if old != nil {
		mode = statOf(old).Mode
	}
	rename := func() error {
		if err := unix.Chmod(staged.Name(), mode&0o7777); err != nil {
			return err
		}
		return os.Rename(staged.Name(), path)
	}
	if old == nil {
		return rename()
	}
	if st := statOf(old); st.Nlink == 1 && staged.Chown(int(st.Uid), int(st.Gid)) == nil && rename() == nil {
		return nil
	}

	if opts.SetMode { // first, so that a refusal changes nothing
		if err := unix.Chmod(path, mode&0o7777|0o200); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, io.NewSectionReader(staged, 0, 1<<62)); err != nil {
		return err
	}
	if opts.SetMode {
		if err := unix.Chmod(path, mode&0o7777); err != nil {
			return err
		}
	}
	return os.Remove(staged.Name())
}

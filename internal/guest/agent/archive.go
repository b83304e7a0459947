package agent

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

// archive checks that path can be read, and returns a function that writes it
// as a tar: the contents of a directory, or any other entry under its base name.
func archive(path string) (func(io.Writer) error, error) {
	info, err := os.Stat(path)
	isDir := err == nil && info.IsDir()
	if !isDir {
		if info, err = os.Lstat(path); err != nil {
			return nil, err
		}
	}
	if isDir || info.Mode().IsRegular() {
		f, err := openForReading(path)
		if err != nil {
			return nil, err
		}
		f.Close()
	}
	return func(w io.Writer) error {
		a := &archiver{tar: tar.NewWriter(w), names: map[fileID]string{}, buf: make([]byte, wire.MaxChunk)}
		add, name := a.add, filepath.Base(path)
		if isDir {
			add, name = a.addContents, ""
		}
		if err := add(path, name); err != nil {
			return err
		}
		return a.tar.Close()
	}, nil
}

type fileID struct{ device, inode uint64 }

type archiver struct {
	tar   *tar.Writer
	names map[fileID]string // the first name of each file that has several
	buf   []byte
}

func (a *archiver) addContents(dir, prefix string) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, err := f.Readdirnames(0)
	f.Close()
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		// An entry may be deleted while its directory is read.
		if err := a.add(dir+"/"+name, prefix+name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (a *archiver) add(path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	st := statOf(info)
	h := &tar.Header{
		Name: name, Mode: int64(st.Mode & 0o7777), Uid: int(st.Uid), Gid: int(st.Gid),
		ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return a.addFile(path, h, st)
	case unix.S_IFDIR:
		h.Typeflag, h.Name = tar.TypeDir, name+"/"
		if err := a.tar.WriteHeader(h); err != nil {
			return err
		}
		return a.addContents(path, h.Name)
	case unix.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	case unix.S_IFCHR:
		h.Typeflag, h.Devmajor, h.Devminor = tar.TypeChar, int64(unix.Major(st.Rdev)), int64(unix.Minor(st.Rdev))
	case unix.S_IFBLK:
		h.Typeflag, h.Devmajor, h.Devminor = tar.TypeBlock, int64(unix.Major(st.Rdev)), int64(unix.Minor(st.Rdev))
	default:
		return nil // tar has no entry for a socket
	}
	return a.tar.WriteHeader(h)
}

func (a *archiver) addFile(path string, h *tar.Header, st *syscall.Stat_t) error {
	id := fileID{st.Dev, st.Ino}
	if first, ok := a.names[id]; ok {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return a.tar.WriteHeader(h)
	}
	fd, err := openDescriptor(path, forReading, 0)
	if err != nil {
		return about("open", path, err)
	}
	defer fd.close()
	if st.Nlink > 1 {
		a.names[id] = h.Name
	}
	h.Typeflag, h.Size = tar.TypeReg, st.Size
	if err := a.tar.WriteHeader(h); err != nil {
		return err
	}
	contents := &io.LimitedReader{R: fd, N: st.Size}
	if err := copyThrough(a.buf, a.tar, contents); err != nil {
		return about("read", path, err)
	}
	if contents.N > 0 {
		return faultf(wire.Invalid, "%s shrank while it was read; stop its writer, or export it from a snapshot", path)
	}
	return nil
}

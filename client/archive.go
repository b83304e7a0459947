package client

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Pack writes a tar of the contents of a local directory, for
// [Client.UploadArchive]. It keeps modes, times and symbolic links, but not
// owners. It returns the names that it left out: sockets, FIFOs and devices.
func Pack(w io.Writer, dir string) (skipped []string, err error) {
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	err = writeTar(w, func(tw *tar.Writer) error {
		return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || path == dir {
				return err
			}
			name, err := filepath.Rel(dir, path)
			if err != nil {
				return err
			}
			if entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
				skipped = append(skipped, name)
				return nil
			}
			return packEntry(tw, path, filepath.ToSlash(name))
		})
	})
	if err != nil {
		return nil, err
	}
	return skipped, nil
}

// writeTar joins the three writes that each file takes. Into a request's body, each
// would be a chunk of its own, and then a message to the guest.
func writeTar(w io.Writer, fill func(*tar.Writer) error) error {
	joined := bufio.NewWriterSize(w, 256<<10)
	tw := tar.NewWriter(joined)
	if err := fill(tw); err != nil {
		return err
	}
	return cmp.Or(tw.Close(), joined.Flush())
}

func packEntry(tw *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err = os.Readlink(path); err != nil {
			return err
		}
	}
	h, err := tar.FileInfoHeader(ownerless{info}, filepath.ToSlash(target))
	if err != nil {
		return err
	}
	if h.Name = name; info.IsDir() {
		h.Name += "/"
	}
	if err := tw.WriteHeader(h); err != nil || !info.Mode().IsRegular() {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.CopyN(tw, f, h.Size); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ownerless hides the owner of a local file, which means nothing in a sandbox.
type ownerless struct{ fs.FileInfo }

func (ownerless) Sys() any { return nil }

// Unpack extracts an untrusted tar into a local directory, creating it if need
// be and replacing files of the same name. Nothing outside the directory is
// touched, whatever the names and links say. Owners and set-id bits are dropped.
// It returns the names that it left out: FIFOs and devices.
func Unpack(r io.Reader, dir string) (skipped []string, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	u := &unpacker{root: root, buf: make([]byte, 256<<10)}
	defer u.leave()

	var dirs []*tar.Header
	r = bufio.NewReaderSize(r, 64<<10)
	tr := tar.NewReader(r)
	for {
		h, err := tr.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if h.Name = filepath.Clean(h.Name); !filepath.IsLocal(h.Name) {
			return nil, fmt.Errorf("the archive names %q, which is outside %s", h.Name, dir)
		}
		if h.Name == "." {
			continue // The directory is the caller's, and keeps its mode.
		}
		switch h.Typeflag {
		case tar.TypeDir:
			dirs = append(dirs, h)
			err = root.MkdirAll(h.Name, 0o755)
		case tar.TypeReg, tar.TypeSymlink, tar.TypeLink:
			err = u.create(h, tr)
		default:
			skipped = append(skipped, h.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	// Children first, and only now: a read-only directory could not be filled.
	for _, h := range slices.Backward(dirs) {
		if err := setAttributes(root, h.Name, h); err != nil {
			return nil, err
		}
	}
	// A sender reports a late failure by breaking the stream after the tar's end.
	_, err = io.Copy(io.Discard, r)
	return skipped, err
}

// unpacker keeps the last entry's directory open. From the top, each call would open all of a path again.
type unpacker struct {
	root, dir *os.Root
	dirName   string
	buf       []byte
}

func (u *unpacker) enter(name string) (err error) {
	if u.dir != nil && name == u.dirName {
		return nil
	}
	u.leave()
	if err = u.root.MkdirAll(name, 0o755); err == nil {
		u.dirName = name
		u.dir, err = u.root.OpenRoot(name)
	}
	return err
}

func (u *unpacker) leave() {
	if u.dir != nil {
		u.dir.Close()
		u.dir = nil
	}
}

func (u *unpacker) create(h *tar.Header, content io.Reader) error {
	err := u.enter(filepath.Dir(h.Name))
	if err != nil {
		return err
	}
	// Never write through what is there: it may be a link to another file.
	if err = u.createNew(h, content); errors.Is(err, fs.ErrExist) {
		if err = u.dir.Remove(filepath.Base(h.Name)); err == nil {
			err = u.createNew(h, content)
		}
		u.leave() // what was replaced may have been a link on the way here
	}
	if err != nil {
		return fmt.Errorf("%s: %w", h.Name, err)
	}
	return nil
}

func (u *unpacker) createNew(h *tar.Header, content io.Reader) error {
	name := filepath.Base(h.Name)
	switch h.Typeflag {
	case tar.TypeSymlink:
		return u.dir.Symlink(h.Linkname, name)
	case tar.TypeLink:
		return u.root.Link(h.Linkname, h.Name)
	}
	f, err := u.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, struct{ io.Reader }{content}, u.buf) // or each file would bring a buffer
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, u.dir.Remove(name))
	}
	return setAttributes(u.dir, name, h)
}

func setAttributes(dir *os.Root, name string, h *tar.Header) error {
	if err := dir.Chtimes(name, h.ModTime, h.ModTime); err != nil {
		return err
	}
	return dir.Chmod(name, fs.FileMode(h.Mode).Perm())
}

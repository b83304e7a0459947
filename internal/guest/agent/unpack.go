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

// unpack extracts a tar into dir. Entries belong to the thread's user, and
// replace what is in their way unless that is a directory.
func unpack(dir string, body io.Reader) error {
	if _, err := makeDirs(dir); err != nil {
		return about("write", dir, err)
	}
	u := &unpacker{root: dir, tar: tar.NewReader(body), buf: make([]byte, wire.MaxChunk)}
	err := u.run()
	if err == nil {
		_, err = io.Copy(io.Discard, body) // padding
	}
	if _, isErrno := errors.AsType[syscall.Errno](err); err != nil && !isErrno {
		return faultf(wire.Invalid, "cannot unpack the archive: %v; send a whole, uncompressed tar", err)
	}
	return err
}

type unpacker struct {
	root string
	tar  *tar.Reader
	buf  []byte
}

func (u *unpacker) run() error {
	// A directory gets its mode and time last, as its entries need the one and move the other.
	var dirs []*tar.Header
	for {
		h, err := u.tar.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if h.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if h.Name, err = u.locate(h.Name); err != nil {
			return err
		}
		if err := u.extract(h); err != nil {
			return about("write", h.Name, err)
		}
		if h.Typeflag == tar.TypeDir {
			dirs = append(dirs, h)
		}
	}
	for _, h := range slices.Backward(dirs) {
		// A directory that was there already may be someone else's.
		if err := setAttributes(h); err != nil && !errors.Is(err, syscall.EPERM) {
			return about("write", h.Name, err)
		}
	}
	return nil
}

// locate returns the path of an entry. As with tar, a leading slash is ignored.
func (u *unpacker) locate(name string) (string, error) {
	local := filepath.Clean("./" + name)
	if !filepath.IsLocal(local) {
		return "", errors.New("the entry " + name + " is outside the directory")
	}
	return u.root + "/" + local, nil
}

func (u *unpacker) extract(h *tar.Header) error {
	if h.Typeflag == tar.TypeDir {
		_, err := makeDirs(h.Name)
		return err
	}
	// Most entries are new and follow their parents, so creating comes first.
	err := u.create(h)
	if errors.Is(err, fs.ErrNotExist) {
		parent, _ := filepath.Split(h.Name)
		if _, err = makeDirs(parent); err == nil {
			err = u.create(h)
		}
	} else if errors.Is(err, fs.ErrExist) {
		if err = unix.Unlink(h.Name); err == nil {
			err = u.create(h)
		}
	}
	if err != nil || h.Typeflag == tar.TypeLink {
		return err
	}
	return setAttributes(h)
}

func (u *unpacker) create(h *tar.Header) error {
	device := int(unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)))
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.createFile(h)
	case tar.TypeSymlink:
		return unix.Symlink(h.Linkname, h.Name)
	case tar.TypeLink:
		first, err := u.locate(h.Linkname)
		if err != nil || first == h.Name {
			return err
		}
		return unix.Link(first, h.Name)
	case tar.TypeFifo:
		return unix.Mkfifo(h.Name, 0o600)
	case tar.TypeChar:
		return unix.Mknod(h.Name, unix.S_IFCHR|0o600, device)
	case tar.TypeBlock:
		return unix.Mknod(h.Name, unix.S_IFBLK|0o600, device)
	}
	return errors.New("the entry " + h.Name + " is of an unknown type")
}

func (u *unpacker) createFile(h *tar.Header) error {
	mode := uint32(0o600)
	if createdWithMode(h) {
		mode = uint32(h.Mode & 0o7777)
	}
	fd, err := openDescriptor(h.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer fd.close()
	if err := copyThrough(u.buf, fd, u.tar); err != nil {
		os.Remove(h.Name)
		return err
	}
	return nil
}

// createdWithMode reports whether an entry needs no chmod, which would be a fifth of its cost.
func createdWithMode(h *tar.Header) bool {
	return h.Typeflag == tar.TypeSymlink || h.Typeflag == tar.TypeReg && h.Mode&(0o7000|umask) == 0
}

func setAttributes(h *tar.Header) error {
	if !createdWithMode(h) {
		if err := unix.Chmod(h.Name, uint32(h.Mode&0o7777)); err != nil {
			return err
		}
	}
	modified := unix.Timespec{Sec: h.ModTime.Unix(), Nsec: int64(h.ModTime.Nanosecond())}
	return unix.UtimesNanoAt(unix.AT_FDCWD, h.Name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

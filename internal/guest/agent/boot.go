package agent

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/guest/quiet"
)

const umask = 0o022

// Prepare writes the files under root that an image leaves to whoever runs it.
func Prepare(root, nameserver, hostname string) error {
	syscall.Umask(umask)
	errs := []error{os.MkdirAll(filepath.Join(root, "etc"), 0o755)}
	for name, text := range map[string]string{
		"hostname":    hostname + "\n",
		"hosts":       "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t" + hostname + "\n",
		"resolv.conf": "nameserver " + nameserver + "\n",
	} {
		path := filepath.Join(root, "etc", name)
		os.Remove(path) // often a symlink into /run
		errs = append(errs, os.WriteFile(path, []byte(text), 0o644))
	}
	if tmp := filepath.Join(root, "tmp"); os.Mkdir(tmp, 0o777) == nil {
		errs = append(errs, os.Chmod(tmp, 0o777|os.ModeSticky))
	}
	return errors.Join(errs...)
}

// Listener accepts the host's streams from a listening socket, or from a descriptor
// that polls readable while one is waiting, and of which a read yields the stream's.
type Listener struct {
	file   *quiet.File
	socket bool
}

// Listen takes over fd.
func Listen(fd int) (*Listener, error) {
	syscall.CloseOnExec(fd)
	if err := syscall.SetNonblock(fd, true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	file, err := quiet.NewFile(uintptr(fd), "listener")
	return &Listener{file, isSocket(fd)}, err
}

// Accept waits for a stream.
func (l *Listener) Accept() (io.ReadWriteCloser, error) {
	if l.socket {
		return l.acceptSocket()
	}
	for {
		var fd [4]byte
		_, err := io.ReadFull(l.file, fd[:])
		switch {
		case err == nil:
			return quiet.NewFile(uintptr(binary.NativeEndian.Uint32(fd[:])), "stream")
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.ENOSPC):
			// The kernel has dropped that stream for want of room, which need not end the sandbox.
		default:
			return nil, err
		}
	}
}

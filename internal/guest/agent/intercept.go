package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/guest/quiet"
	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

// interceptor is the guest's half of the model proxy. A connection to it stays
// inside the machine, and so is part of every checkpoint.
type interceptor struct {
	mu      sync.Mutex
	trusted []byte
	ports   []uint32
	splices sync.Map // of *splice
}

func (i *interceptor) start(request *wire.Intercept) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !bytes.Equal(i.trusted, request.Authority) {
		if err := trust(request); err != nil {
			return err
		}
		i.trusted = bytes.Clone(request.Authority)
	}
	uplink := unix.SockaddrInet4{Addr: [4]byte(request.Uplink), Port: wire.UplinkPort}
	for _, port := range request.Ports {
		if slices.Contains(i.ports, port) {
			continue
		}
		listener, err := listenTCP(&unix.SockaddrInet4{Addr: [4]byte(request.Address), Port: int(port)})
		if err != nil {
			return faultf(wire.Invalid, "the model proxy cannot listen on port %d of the sandbox (%v); have the server there listen on localhost", port, err)
		}
		i.ports = append(i.ports, port)
		go i.serve(listener, port, uplink)
	}
	return nil
}

// restored breaks the uplinks, whose other ends are not in this copy.
func (i *interceptor) restored() {
	for s := range i.splices.Range {
		s.(*splice).restored()
	}
}

func listenTCP(address unix.Sockaddr) (syscall.RawConn, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err == nil {
		err = unix.Bind(fd, address)
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "listener").SyscallConn()
}

func (i *interceptor) serve(listener syscall.RawConn, port uint32, uplink unix.SockaddrInet4) {
	for {
		client, err := acceptTCP(listener)
		if err != nil { // descriptors or memory have run out for now
			time.Sleep(redialPause)
			continue
		}
		s := &splice{client: client, port: port, resumable: true}
		i.splices.Store(s, nil)
		go func() {
			defer i.splices.Delete(s)
			s.run(uplink)
		}()
	}
}

func acceptTCP(listener syscall.RawConn) (s *socket, err error) {
	var fd int
	closed := listener.Read(func(l uintptr) bool {
		fd, _, err = unix.Accept4(int(l), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := errors.Join(closed, err); err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // only speed depends on it
	s = new(socket)
	s.File, err = quiet.NewFile(uintptr(fd), "socket")
	return s, err
}

// trust adds an authority to each bundle that the guest's programs may read.
func trust(request *wire.Intercept) error {
	if err := ensureBundle(request.Roots); err != nil {
		return err
	}
	if err := writeWithParents(wire.AuthorityFile, request.Authority); err != nil {
		return err
	}
	for _, path := range slices.Concat(wire.SystemBundles, request.Bundles) {
		// The others may be missing, or in a ROM.
		if err := addToBundle(path, request.Authority); err != nil && path == wire.SystemBundles[0] {
			return err
		}
	}
	return nil
}

// ensureBundle makes the first system bundle, out of another or out of roots.
func ensureBundle(roots []byte) error {
	first := wire.SystemBundles[0]
	if _, err := os.Stat(first); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, path := range wire.SystemBundles[1:] {
		if own, err := os.ReadFile(path); err == nil {
			roots = own
		}
	}
	if len(roots) == 0 {
		return faultf(wire.NotFound, "the sandbox has no certificate authorities")
	}
	return writeWithParents(first, roots)
}

func writeWithParents(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	os.Remove(path) // it may be a dangling link
	return os.WriteFile(path, content, 0o644)
}

func addToBundle(path string, certificate []byte) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return err
	}
	if have, err := os.ReadFile(path); err != nil || bytes.Contains(have, certificate) {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(append([]byte{'\n'}, certificate...))
	return errors.Join(err, f.Close())
}

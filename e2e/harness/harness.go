// Package harness runs a real numinousd for tests and benchmarks: the one in
// bin/, on a temporary directory and a loopback port. It needs root, and the
// binaries and test image that "make test" builds first.
//
// The server's configuration and Docker directories are temporary too, so the
// user's own credentials are neither read nor replaced.
package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/internal/testport"
)

// Image is the name that the test image is imported under.
const Image = "test"

// SimulatedCards starts a flag that gives a server cards of the types that follow,
// with commas between. See cmd/numinousd/simulated_test.go.
const SimulatedCards = "--simulated-cards="

// Options changes how a Server starts.
type Options struct {
	Flags   []string // for numinousd serve
	Env     []string // for the server alone
	NoImage bool     // leave the test image out, which saves seconds
	NoKey   bool     // have the server generate its first key
	Key     string   // the first key, if it is not to be random
	Node    bool     // the flags make it a cluster's node, which has no API
	Host    Host     // loopback if it is zero
}

// Server is a numinousd and its directory.
type Server struct {
	URL     string
	Key     string // of the first org
	Client  *client.Client
	DataDir string
	Host    Host

	tmp        string
	flags, env []string
	node       bool
	ports      testport.Ports
	cmd        *exec.Cmd // nil while stopped
}

// Path returns the absolute path of a file in the repository, which holds the
// working directory.
func Path(name string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); err != nil {
				return "", fmt.Errorf("%w; \"make test\" builds it", err)
			}
			return path, nil
		}
	}
	return "", errors.New("run this inside the repository")
}

// ImageTar returns the path of the test image, a root filesystem tarball.
func ImageTar() (string, error) { return Path(".cache/test-image.tar") }

// Start returns a server that is ready for requests. The caller must Close it.
func Start(ctx context.Context, opts Options) (*Server, error) {
	tmp, err := os.MkdirTemp("", "numinous-e2e-")
	if err != nil {
		return nil, err
	}
	s := &Server{
		URL: "http://" + net.JoinHostPort(cmp.Or(opts.Host.Address, "127.0.0.1"), "0"), Host: opts.Host,
		Key: cmp.Or(opts.Key, "nk_test_"+rand.Text()), node: opts.Node,
		DataDir: filepath.Join(tmp, "data"), tmp: tmp, flags: opts.Flags, env: opts.Env,
	}
	if opts.NoKey {
		s.Key = ""
	}
	if err = s.reservePort(); err == nil {
		err = s.Restart()
	}
	if err == nil && opts.NoKey {
		err = s.loadKey()
	}
	if err == nil {
		s.Client, err = client.New(s.URL, s.Key)
	}
	if err == nil && !opts.NoImage {
		err = s.importImage(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// reservePort keeps the server's port through its restarts, where others could take it.
func (s *Server) reservePort() error {
	if s.node || s.Host.Namespace != nil {
		return nil
	}
	address, err := s.ports.Reserve()
	s.URL = "http://" + address.String()
	return err
}

func (s *Server) loadKey() error {
	saved, err := api.LoadCredentials(filepath.Join(s.configDir(), "numinous", "credentials.json"))
	if err == nil {
		s.Key = saved.Key
	}
	return err
}

func (s *Server) importImage(ctx context.Context) error {
	path, err := ImageTar()
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = s.Client.ImportImage(ctx, Image, f)
	return err
}

// Restart starts a stopped or killed server again, at the same URL.
func (s *Server) Restart() error {
	args := []string{"serve", "--microvm-accel", "emulate"}
	if _, address, _ := strings.Cut(s.URL, "://"); !s.node {
		args = append(args, "--listen", address)
	}
	cmd, err := s.command(append(args, s.flags...))
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} // a test that panics leaves no server
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.Host.start(cmd); err != nil {
		return err
	}
	s.cmd = cmd
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		return errors.Join(fmt.Errorf("numinousd did not start: %s%s", line, s.Log()), s.Kill())
	}
	s.URL = url
	return nil
}

// AddFlags gives the server more flags, from its next start.
func (s *Server) AddFlags(flags ...string) { s.flags = append(s.flags, flags...) }

// Stop stops the server gracefully, and waits for it.
func (s *Server) Stop() error {
	if err := s.signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("numinousd: %w\n%s", err, s.Log())
	}
	return nil
}

// Kill ends the server as a crash would.
func (s *Server) Kill() error {
	err := s.signal(syscall.SIGKILL)
	if _, killed := errors.AsType[*exec.ExitError](err); killed {
		return nil
	}
	return err
}

func (s *Server) signal(sig os.Signal) error {
	cmd := s.cmd
	if cmd == nil {
		return nil
	}
	s.cmd = nil
	err := errors.Join(cmd.Process.Signal(sig), cmd.Wait())
	if s.Client != nil {
		s.Client.Close()
	}
	return err
}

// Close ends the server and every sandbox, and deletes its directory.
func (s *Server) Close() error {
	defer s.ports.Close()
	var err error
	if _, statErr := os.Stat(s.DataDir); statErr == nil {
		_, err = s.Admin("purge", "--yes")
	}
	return errors.Join(err, s.Kill(), os.RemoveAll(s.tmp))
}

// Admin runs another numinousd command on the server's data, and returns its output.
func (s *Server) Admin(args ...string) ([]byte, error) {
	cmd, err := s.command(args)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("numinousd %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return out, nil
}

func (s *Server) command(args []string) (*exec.Cmd, error) {
	name := "bin/numinousd"
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, SimulatedCards) }) {
		name += ".test"
	}
	bin, err := Path(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(bin, append([]string{"--data-dir", s.DataDir}, args...)...)
	cmd.Env = slices.Concat(os.Environ(), s.Env(), s.env)
	return cmd, nil
}

// Env returns the variables that point a client at this server, and away from
// the user's own configuration.
func (s *Server) Env() []string {
	return []string{
		api.EnvURL + "=" + s.URL, api.EnvKey + "=" + s.Key, "SUDO_USER=",
		"XDG_CONFIG_HOME=" + s.configDir(), "XDG_CACHE_HOME=" + filepath.Join(s.tmp, "cache"), "DOCKER_CONFIG=" + s.DockerDir(),
	}
}

func (s *Server) configDir() string { return filepath.Join(s.tmp, "config") }

// DockerDir returns where the server looks for Docker's config.json.
func (s *Server) DockerDir() string { return filepath.Join(s.tmp, "docker") }

// PID returns the process id of the running server.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Log returns what the server has logged, over all its starts.
func (s *Server) Log() string {
	b, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(b)
}

func (s *Server) logPath() string { return filepath.Join(s.tmp, "server.log") }

package manual

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// The soak tests run the other pages.
const quickStart, pythonPage = "README.md", "docs/sdks.md"

func TestQuickStart(t *testing.T) {
	code := exampleOf(t, quickStart, "sh")
	r := newReader(t, harness.Options{NoKey: true})
	cmd := r.shell(code)
	cmd.Env = append(cmd.Env, api.EnvURL+"=", api.EnvKey+"=", "XDG_CONFIG_HOME=") // a newcomer has none
	r.run(cmd, code)
}

func TestPythonPage(t *testing.T) {
	code := exampleOf(t, pythonPage, "python")
	r := newReader(t, harness.Options{}).withImage()
	r.run(r.python(code), code)
}

func exampleOf(t *testing.T, name, language string) []string {
	code := readPage(t, name).example(language)
	if len(code) == 0 {
		t.Fatalf("%s has no %s block that runs", name, language)
	}
	return code
}

// reader is someone who follows a page. They have a directory like a checkout's,
// and a server at the default address, in a network that reaches nothing else.
type reader struct {
	t       *testing.T
	network harness.Namespace
	server  *harness.Server
	dir     string
}

func newReader(t *testing.T, opts harness.Options) *reader {
	r := &reader{t: t, network: must(harness.NewNamespace())(t), dir: t.TempDir()}
	t.Cleanup(func() { close(r.network) })
	must(0, r.network.Do(loopbackUp))(t)
	opts.Host.Namespace = r.network
	opts.Flags = append(opts.Flags, "--listen", strings.TrimPrefix(api.DefaultURL, "http://"))
	r.server = startServer(t, opts)

	bin := filepath.Join(r.dir, "bin")
	must(0, os.Mkdir(bin, 0o755))(t)
	must(0, os.Symlink(repoPath(t, ".cache"), filepath.Join(r.dir, ".cache")))(t)
	must(0, os.Symlink(repoPath(t, "bin/numinous"), filepath.Join(bin, "numinous")))(t)
	for name, script := range map[string]string{
		"numinousd": fmt.Sprintf(`exec %q --data-dir %q "$@"`, repoPath(t, "bin/numinousd"), r.server.DataDir),
		"sudo":      `test "${1##*/}" = numinousd && exec "$@"`, // anything else would change the host
	} {
		must(0, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))(t)
	}
	return r
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

// withImage imports what the quick start does.
func (r *reader) withImage() *reader {
	r.run(r.shell([]string{"numinous image import python .cache/test-image.tar"}), nil)
	return r
}

func (r *reader) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), name, args...)
	cmd.Env = append(r.server.Env(), "HOME="+r.dir, "PATH="+filepath.Join(r.dir, "bin")+":"+os.Getenv("PATH"))
	return cmd
}

func (r *reader) shell(code []string) *exec.Cmd {
	return r.command("bash", "-euxo", "pipefail", "-c", strings.Join(code, "\n"))
}

func (r *reader) python(code []string) *exec.Cmd {
	// A file, so that a function can find its own source.
	path := filepath.Join(r.dir, "example.py")
	must(0, os.WriteFile(path, []byte(strings.Join(code, "\n")), 0o644))(r.t)
	cmd := must(r.server.SDKPython(r.t.Context(), path))(r.t)
	cmd.Env = append(cmd.Env, "NO_PROXY=*", "no_proxy=*")
	return cmd
}

var prints = regexp.MustCompile(`(?m)(?:#|//) prints: (.*)$`)

// run demands that the command succeed, and print in order the lines that its code says.
func (r *reader) run(cmd *exec.Cmd, code []string) {
	r.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, &stdout, &stderr
	err := r.network.Do(cmd.Run)
	rest := strings.Split(stdout.String(), "\n")
	for _, want := range captures(prints, strings.Join(code, "\n")) {
		at := slices.Index(rest, want)
		if err == nil && at < 0 {
			err = fmt.Errorf("it did not print %q", want)
		}
		rest = rest[at+1:]
	}
	if err != nil {
		r.t.Fatalf("%v\nstdout:\n%s\nstderr:\n%s\nthe server's log:\n%s", err, &stdout, &stderr, r.server.Log())
	}
}

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

const (
	defaultShell = "/bin/sh"
	defaultPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	// maxArgument is the longest string that execve takes.
	maxArgument = 128<<10 - 1
)

// start runs a command. One whose program cannot be run has ended already, with
// the message and the code that a shell would give.
func (a *Agent) start(spec *wire.Command) (*command, error) {
	id, err := a.users.lookup(spec.User)
	if err != nil {
		return nil, err
	}
	env, _ := withDefault(spec.Env, "HOME", id.home)
	env, search := withDefault(env, "PATH", defaultPath)
	argv, dir := argvOf(spec), cmp.Or(spec.Dir, "/")

	c := newCommand(a.cgroups)
	path, err := lookPath(argv[0], search, dir)
	if err != nil {
		c.refuse(argv[0], err)
		return c, nil
	}
	stdio, err := c.connect(spec.Stdin)
	if err != nil {
		return nil, err
	}
	defer stdio.close()
	stdio.giveTo(id)

	attr := &syscall.ProcAttr{Dir: dir, Env: env, Files: stdio[:], Sys: &syscall.SysProcAttr{Setsid: true}}
	if !id.isAgent() {
		attr.Sys.Credential = &id.Credential
	}
	err = a.spawn(c, path, argv, attr)
	if err != nil && spec.MakeDir && os.MkdirAll(dir, 0o755) == nil {
		err = a.spawn(c, path, argv, attr)
	}
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!
		err = a.spawn(c, defaultShell, slices.Concat([]string{defaultShell, path}, argv[1:]), attr)
	}
	switch {
	case err == nil:
		c.watch(spec.Timeout)
		return c, nil
	case errors.Is(err, syscall.EAGAIN):
		err = faultf(wire.ProcessLimit, "the sandbox has as many processes as it may; end some, or rewind it")
	case errors.Is(err, syscall.ENOMEM):
		err = about("start", argv[0], err)
	default:
		// The child does not say whether it was chdir or execve that failed.
		c.refuse(argv[0], err)
		err = a.users.as(spec.User, func() error {
			_, err := os.Stat(dir + "/.")
			return about("enter", dir, err)
		})
	}
	c.disconnect()
	return c, err
}

// spawn starts the command's process, in a cgroup if it can have one.
func (a *Agent) spawn(c *command, path string, argv []string, attr *syscall.ProcAttr) (err error) {
	if c.cgroup = a.cgroups.get(); c.cgroup != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, c.cgroup.dir
		if c.pid, err = a.reaper.spawn(path, argv, attr, c.exited); err == nil {
			return nil
		}
		// The guest's root may have removed the cgroup, or made it unfit for processes.
		c.cgroup.spent = true
		a.cgroups.put(c.cgroup)
		c.cgroup, attr.Sys.UseCgroupFD = nil, false
	}
	c.pid, err = a.reaper.spawn(path, argv, attr, c.exited)
	return err
}

// withDefault returns env with name set, and its value there.
func withDefault(env []string, name, value string) ([]string, string) {
	for _, variable := range env {
		if n, v, _ := strings.Cut(variable, "="); n == name {
			return env, v
		}
	}
	return append(env, name+"="+value), value
}

func argvOf(spec *wire.Command) []string {
	if len(spec.Argv) > 0 {
		return spec.Argv
	}
	shell, line := cmp.Or(spec.Shell, defaultShell), spec.Line
	if strings.HasPrefix(line, "-") || strings.HasPrefix(line, "+") {
		line = " " + line // or the shell would take it for options
	}
	if len(line) <= maxArgument {
		return []string{shell, "-c", line}
	}
	// The line travels as several arguments, which the shell joins and then drops.
	argv := []string{shell, "-c", `eval "set --;`, shell}
	for i := 1; line != ""; i++ {
		n := min(len(line), maxArgument)
		argv, line = append(argv, line[:n]), line[n:]
		argv[2] += fmt.Sprintf("${%d}", i)
	}
	argv[2] += `"`
	return argv
}

// lookPath finds a program as a shell in dir would.
func lookPath(name, search, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	err := syscall.ENOENT
	for entry := range strings.SplitSeq(search, ":") {
		if !filepath.IsAbs(entry) {
			entry = dir + "/" + entry
		}
		path := entry + "/" + name
		st, ok := statRegular(path)
		if !ok {
			continue
		}
		if st.Mode&0o111 != 0 {
			return path, nil
		}
		err = syscall.EACCES
	}
	return "", err
}

// stdio is the child's ends of its standard streams. Zero is the agent's own
// input, /dev/null.
type stdio [3]uintptr

func (s stdio) close() {
	for _, fd := range s {
		if fd != 0 {
			unix.Close(int(fd))
		}
	}
}

// giveTo lets a user reopen the pipes, as /dev/stdout does. They work without.
func (s stdio) giveTo(id *identity) {
	for _, fd := range s {
		if fd != 0 && id.Uid != 0 {
			_ = unix.Fchown(int(fd), int(id.Uid), int(id.Gid))
		}
	}
}

// connect makes the command's pipes, and starts to feed it its input.
func (c *command) connect(input []byte) (child stdio, err error) {
	for i := range c.streams {
		if err == nil {
			c.streams[i].pipe, child[1+i], err = pipe(readEnd)
		}
	}
	if err == nil && len(input) > 0 {
		c.stdin, child[0], err = pipe(writeEnd)
	}
	if err != nil {
		child.close()
		c.disconnect()
	} else if stdin := c.stdin; stdin != nil {
		go func() {
			_, _ = stdin.Write(input) // the command need not read it all
			stdin.Close()
		}()
	}
	return child, err
}

// disconnect closes the pipes of a command that did not start.
func (c *command) disconnect() {
	for _, f := range []*os.File{c.stdin, c.streams[wire.Stdout].pipe, c.streams[wire.Stderr].pipe} {
		f.Close()
	}
}

const readEnd, writeEnd = 0, 1

// pipe returns one end of a pipe for the agent, and the other, blocking, for a child.
func pipe(end int) (*os.File, uintptr, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, os.NewSyscallError("pipe2", err)
	}
	if err := setNonblocking(fds[end]); err != nil {
		unix.Close(fds[0])
		unix.Close(fds[1])
		return nil, 0, err
	}
	return os.NewFile(uintptr(fds[end]), "pipe"), uintptr(fds[1-end]), nil
}

package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// bundleConfig is an OCI configuration, with a verb for the program's arguments.
//
//go:embed config.json.tmpl
var bundleConfig string

// runsc is the peer, at its fastest: no network or cgroup to set up, checkpoints
// that are neither compressed nor synced, and restores that load memory in the
// background. Its platform and its overlay are the defaults.
//
// Its directory holds rootfs/, state/, and a bundle for each program.
type runsc struct {
	roster
	binary string
	dir    string
	idle   string // the bundle of a small sandbox
	ids    atomic.Int64
}

func startRunsc(ctx context.Context, binary string) (_ *runsc, err error) {
	r := new(runsc)
	if r.binary, err = filepath.Abs(binary); err != nil {
		return nil, err
	}
	image, err := harness.ImageTar()
	if err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "numinous-runsc-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.close())
		}
	}()
	rootfs := filepath.Join(r.dir, "rootfs")
	if err := os.Mkdir(rootfs, 0o755); err != nil {
		return nil, err
	}
	if out, err := exec.CommandContext(ctx, "tar", "-xf", image, "--numeric-owner", "-C", rootfs).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("unpack the image: %w: %s", err, out)
	}
	unix.Sync() // The image's writeback must not run into a measurement.
	r.idle, err = r.bundle("sleep", "infinity")
	return r, err
}

func (*runsc) String() string  { return "stock runsc" }
func (r *runsc) state() string { return filepath.Join(r.dir, "state") }

func (r *runsc) close() error {
	// runsc keeps an empty network namespace mounted, once it has started a sandbox.
	err := unix.Unmount(filepath.Join(r.state(), "null-netns"), unix.MNT_DETACH)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}

func (r *runsc) bundle(argv ...string) (string, error) {
	dir, err := os.MkdirTemp(r.dir, "bundle-")
	if err != nil {
		return "", err
	}
	args, err := json.Marshal(argv)
	if err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, "config.json"), fmt.Appendf(nil, bundleConfig, args), 0o600)
}

// command has no context: a runsc that is killed midway leaves processes behind.
func (r *runsc) command(args ...string) *exec.Cmd {
	return exec.Command(r.binary, append([]string{"--root=" + r.state(), "--platform=systrap", "--network=none", "--ignore-cgroups"}, args...)...)
}

// call runs a runsc command and returns its output.
func (r *runsc) call(args ...string) (string, error) {
	out, err := r.command(args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("runsc %.60q: %w: %s", args, err, exit.Stderr)
	}
	return string(out), err
}

// launch runs a runsc command that leaves a sandbox running.
func (r *runsc) launch(ctx context.Context, bundle string, args ...string) (sandbox, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &runscSandbox{runsc: r, id: fmt.Sprintf("sandbox-%d-", r.ids.Add(1)), bundle: bundle}
	r.enrol(s)
	// The sandbox inherits stderr, so a pipe would never end.
	log, err := os.Create(filepath.Join(bundle, s.id+"log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := r.command(append(args, "--detach", "--bundle="+bundle, s.id)...)
	cmd.Stderr = log
	if err := cmd.Run(); err != nil {
		said, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("runsc %s: %w: %s", args[0], err, said)
	}
	return s, nil
}

func (r *runsc) create(ctx context.Context, _ bool) (sandbox, error) {
	return r.launch(ctx, r.idle, "run")
}

// createWith makes the program the sandbox's first process: runsc does not
// restore those that it starts later.
func (r *runsc) createWith(ctx context.Context, argv ...string) (sandbox, error) {
	bundle, err := r.bundle(argv...)
	if err != nil {
		return nil, err
	}
	return r.launch(ctx, bundle, "run")
}

func (r *runsc) fork(ctx context.Context, from checkpoint, n int) ([]sandbox, error) {
	forks := make([]sandbox, n)
	slots := make([]*sandbox, n)
	for i := range forks {
		slots[i] = &forks[i]
	}
	return forks, each(slots, func(slot *sandbox) (err error) {
		*slot, err = r.launch(ctx, filepath.Dir(from.ref), "restore", "--background", "--image-path="+from.ref)
		return err
	})
}

// processes finds the kernels and gofers, which runsc has detached, by the state
// directory in their arguments.
func (r *runsc) processes() (found []int, err error) {
	all, err := allProcesses()
	for _, pid := range all {
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // It may have ended.
		if bytes.Contains(args, []byte(r.state())) {
			found = append(found, pid)
		}
	}
	return found, err
}

type runscSandbox struct {
	runsc  *runsc
	id     string // ends in a dash, since runsc takes an id as a prefix
	bundle string
}

func (*runscSandbox) pooled() bool { return false }

func (s *runscSandbox) run(ctx context.Context, argv ...string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return s.runsc.call(append([]string{"exec", s.id}, argv...)...)
}

func (s *runscSandbox) checkpointAfter(ctx context.Context, argv ...string) (checkpoint, error) {
	if _, err := s.run(ctx, argv...); err != nil {
		return checkpoint{}, err
	}
	time.Sleep(refill)
	return s.checkpoint(ctx)
}

func (s *runscSandbox) checkpoint(context.Context) (checkpoint, error) {
	c := checkpoint{ref: filepath.Join(s.bundle, s.id+"checkpoint")}
	if err := os.RemoveAll(c.ref); err != nil {
		return c, err
	}
	// The sandbox runs on while runsc itself starts, so that is no part of the pause.
	startUp, err := timed(func() error {
		_, err := s.runsc.call("state", s.id)
		return err
	})
	if err != nil {
		return c, err
	}
	c.call, err = timed(func() error {
		_, err := s.runsc.call("checkpoint", "--leave-running", "--compression=none", "--image-path="+c.ref, s.id)
		return err
	})
	if err != nil {
		return c, err
	}
	c.pause = c.call - startUp

	files, err := os.ReadDir(c.ref)
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return c, err
		}
		c.stored += info.Size()
	}
	return c, err
}

func (s *runscSandbox) destroy(context.Context) error {
	_, err := s.runsc.call("delete", "--force", s.id)
	return err
}

package cgroup

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Start is cmd.Start, with the process born inside the group. The thread that
// forks may end at any time, so cmd must not set Pdeathsig.
func (g *Group) Start(cmd *exec.Cmd) error {
	if g.dirs.v2 {
		return g.cloneInto(cmd)
	}
	done := make(chan error, 1)
	go g.forkFromInside(cmd, done)
	return <-done
}

func (g *Group) cloneInto(cmd *exec.Cmd) error {
	fd, err := unix.Open(g.dirs.pids, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open cgroup %s: %w", g.dirs.pids, err)
	}
	defer unix.Close(fd)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, fd
	return cmd.Start()
}

// forkFromInside steps one thread into the group, forks, and steps it out. On
// v1, moving any other task takes a global lock and waits out an RCU grace
// period; a thread that moves itself does neither.
func (g *Group) forkFromInside(cmd *exec.Cmd, done chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// All of the server's memory is charged to its main thread's cgroup.
		// Hold that thread, so that Start gets another.
		defer runtime.UnlockOSThread()
		done <- g.Start(cmd)
		return
	}
	err := moveThread(g.dirs)
	if err == nil {
		err = cmd.Start()
	}
	// A thread that cannot get out stays locked, and so ends with this goroutine.
	if moveThread(g.home) == nil {
		runtime.UnlockOSThread()
	}
	done <- err
}

func moveThread(to location) error {
	var errs []error
	for _, dir := range to.all() {
		errs = append(errs, write(dir, "tasks", "0"))
	}
	return errors.Join(errs...)
}

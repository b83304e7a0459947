package harness

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Namespace is a network namespace that only one thread is in, so that nothing
// of it is left on the host. Closing it ends the thread. Nil is the process's own.
type Namespace chan func()

// onThread returns the process's own namespace, served by a thread that nothing else uses.
func onThread() Namespace {
	ns := make(Namespace)
	go func() {
		runtime.LockOSThread() // for good
		for job := range ns {
			job()
		}
	}()
	return ns
}

// NewNamespace returns an empty one.
func NewNamespace() (Namespace, error) {
	ns := onThread()
	if err := ns.Do(func() error { return unix.Unshare(unix.CLONE_NEWNET) }); err != nil {
		close(ns)
		return nil, err
	}
	return ns, nil
}

// Do runs a job on the thread. The sockets and processes that it makes are in the namespace.
func (ns Namespace) Do(job func() error) error {
	if ns == nil {
		return job()
	}
	done := make(chan error)
	ns <- func() { done <- job() }
	return <-done
}

var lasting = sync.OnceValue(onThread)

// start starts a process from a thread that ends only with the namespace, since Pdeathsig
// is sent then. Any other thread may become a namespace's, and end with that.
func (ns Namespace) start(cmd *exec.Cmd) error {
	if ns == nil {
		ns = lasting()
	}
	return ns.Do(cmd.Start)
}

// Path returns the namespace's file.
func (ns Namespace) Path() string {
	found := make(chan string)
	ns <- func() { found <- fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), unix.Gettid()) }
	return <-found
}

// IP runs commands of iproute2 in the namespace.
func (ns Namespace) IP(commands ...string) error {
	return ns.Do(func() error {
		cmd := exec.Command("ip", "-batch", "-")
		cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("ip: %w: %s", err, out)
		}
		return nil
	})
}

//go:build linux

//go:debug updatemaxprocs=0

// Command numinous-guest is PID 1 of every sandbox. The machine's kernel starts
// it as "numinous-guest NAMESERVER HOSTNAME", with the listener as descriptor 3.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/numinous-sandbox/numinous/internal/guest/agent"
)

const listenerFD = 3

func main() {
	if len(os.Args) != 3 || os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "numinous-guest is PID 1 of a sandbox, and is not run by hand")
		os.Exit(2)
	}
	// Every thread and every page of heap is in each checkpoint and each restore.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)

	// An image whose /etc cannot be written still runs commands.
	if err := agent.Prepare("/", os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "numinous-guest:", err)
	}
	fmt.Fprintln(os.Stderr, "numinous-guest:", serve())
	os.Exit(1)
}

func serve() error {
	listener, err := agent.Listen(listenerFD)
	if err != nil {
		return err
	}
	a, err := agent.New("/sys/fs/cgroup")
	if err != nil {
		return err
	}
	return a.Serve(listener.Accept)
}

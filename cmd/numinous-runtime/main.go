//go:build linux

// Command numinous-runtime is the kernel of one sandbox. The server starts it.
package main

import (
	"fmt"
	"os"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/sentry"
)

func main() {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "numinous-runtime is started by numinousd, and is not run by hand")
		os.Exit(2)
	}
	if err := sentry.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "numinous-runtime:", err)
		os.Exit(1)
	}
}

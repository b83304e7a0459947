// Demo shows the core loop on a server of its own: it packs a warm template,
// breaks a running program and its files, reads its steps, rewinds it to a
// checkpoint that nobody asked for, forks it ten ways, and exports from a fork
// that has been destroyed. Run it with "make demo".
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	var server *harness.Server
	err = timed("Start a server", func() (_ string, err error) {
		// Eleven small sandboxes must fit, even on the smallest machine.
		flags := []string{"--overcommit-cpu", "16", "--overcommit-memory", "16"}
		if server, err = harness.Start(ctx, harness.Options{NoImage: true, Flags: flags}); err != nil {
			return "", err
		}
		return server.URL, nil
	})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, timed("Stop the server and delete its data", func() (string, error) { return "", server.Close() }))
	}()

	t := &tour{client: server.Client}
	for _, step := range t.steps() {
		if err := timed(step.title, func() (string, error) { return step.do(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

// timed runs a step, and prints how long it took and what it found.
func timed(title string, do func() (string, error)) error {
	fmt.Printf("%-46s", title)
	start := time.Now()
	found, err := do()
	if err != nil {
		fmt.Println("failed")
		return err
	}
	fmt.Printf("%8.1f ms   %s\n", time.Since(start).Seconds()*1000, found)
	return nil
}

package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// system is one side of the comparison.
type system interface {
	fmt.Stringer
	// create starts a small, idle sandbox. A cold one is of a kind that the
	// system has not been asked for before, and so cannot have ready.
	create(ctx context.Context, cold bool) (sandbox, error)
	// createWith starts a sandbox in which a program runs.
	createWith(ctx context.Context, argv ...string) (sandbox, error)
	// fork starts n copies of a checkpoint.
	fork(ctx context.Context, from checkpoint, n int) ([]sandbox, error)
	// processes lists the host processes whose descendants are all the system's.
	processes() ([]int, error)
	// clear destroys every sandbox.
	clear(ctx context.Context) error
}

type sandbox interface {
	// run returns the output of a command, which must succeed.
	run(ctx context.Context, argv ...string) (string, error)
	// checkpoint may discard the sandbox's previous checkpoint.
	checkpoint(ctx context.Context) (checkpoint, error)
	// checkpointAfter runs a command, and returns the checkpoint that holds its changes.
	checkpointAfter(ctx context.Context, argv ...string) (checkpoint, error)
	// pooled reports whether the sandbox was waiting before it was asked for.
	pooled() bool
	destroy(ctx context.Context) error
}

// rewinder is a sandbox that can go back to a checkpoint in place.
type rewinder interface {
	rewind(ctx context.Context, to checkpoint) error
}

type checkpoint struct {
	ref    string // the system's own name for it
	pause  time.Duration
	call   time.Duration // the pause and all around it
	stored int64
}

// each calls do for every item, with enough at once to keep all cores busy.
func each[T any](items []T, do func(T) error) error {
	var g errgroup.Group
	g.SetLimit(4 * runtime.NumCPU())
	for _, item := range items {
		g.Go(func() error { return do(item) })
	}
	return g.Wait()
}

// roster keeps a system's sandboxes, so that none outlives its group.
type roster struct {
	mu  sync.Mutex
	all []sandbox
}

func (r *roster) enrol(s sandbox) sandbox {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, s)
	return s
}

func (r *roster) clear(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.all
	r.all = nil
	return each(all, func(s sandbox) error { return s.destroy(context.WithoutCancel(ctx)) })
}

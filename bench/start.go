package main

import (
	"context"
	"time"
)

// refill is the rest between two small samples. Pools refill in it, and what the
// last sample left to tear down is gone.
const refill = 150 * time.Millisecond

var createRows = []row{
	{title: "Create + first command, pool hit", ours: "create" + hit, stock: "create", target: fasterBy(5)},
	{title: "Create + first command, pool miss", ours: "create", stock: "create", target: atMostTimes(1)},
	{title: "  the hit, against runsc restoring a template", ours: "create" + hit, stock: "restore"},
	{title: "Fork + first command, small, pool miss", ours: "restore", stock: "restore"},
	{title: "  pool hit", ours: "restore" + hit, stock: "restore", optional: true},
}

func measureCreate(ctx context.Context, s system, n int) (results, error) {
	template, err := s.create(ctx, false)
	if err != nil {
		return nil, err
	}
	var from checkpoint
	fork := func() (sandbox, error) { return forkOne(ctx, s, from) }
	got := results{}
	for _, way := range []struct {
		series string
		fresh  bool // each sample gets a new checkpoint, which no pool can have ready
		start  func() (sandbox, error)
	}{
		{"create", false, func() (sandbox, error) { return s.create(ctx, false) }},
		{"create", false, func() (sandbox, error) { return s.create(ctx, true) }},
		{"restore", true, fork},
		{"restore", false, fork},
	} {
		for range n {
			if way.fresh {
				if from, err = template.checkpoint(ctx); err != nil {
					return nil, err
				}
			}
			time.Sleep(refill)
			sb, err := got.firstCommand(ctx, way.series, way.start)
			if err != nil {
				return nil, err
			}
			if err := sb.destroy(ctx); err != nil {
				return nil, err
			}
		}
	}
	return got, nil
}

// hit is added to the name of a series for the samples that came from a pool.
const hit = ", pooled"

// firstCommand records the time from asking for a sandbox to its first answer.
func (r results) firstCommand(ctx context.Context, series string, start func() (sandbox, error)) (sb sandbox, err error) {
	took, err := timed(func() error {
		if sb, err = start(); err != nil {
			return err
		}
		_, err := sb.run(ctx, "true")
		return err
	})
	if err != nil {
		return nil, err
	}
	if sb.pooled() {
		series += hit
	}
	r.addTime(series, took)
	return sb, nil
}

func forkOne(ctx context.Context, s system, from checkpoint) (sandbox, error) {
	forks, err := s.fork(ctx, from, 1)
	if err != nil {
		return nil, err
	}
	return forks[0], nil
}

// A command waits for the capture of the last one's checkpoint, unless there was time for that between them.
var execRows = []row{
	{title: "Run true, 50 ms after the last command", ours: "rested", stock: "rested", target: fasterBy(2)},
	{title: "Run true, back to back", ours: "true", stock: "true", target: fasterBy(2)},
}

func measureExec(ctx context.Context, s system, n int) (results, error) {
	sb, err := s.create(ctx, false)
	if err != nil {
		return nil, err
	}
	if _, err := sb.run(ctx, "true"); err != nil { // The first command has its own rows.
		return nil, err
	}
	time.Sleep(refill)
	got := results{}
	for range n {
		time.Sleep(50 * time.Millisecond)
		if err := got.command(ctx, "rested", sb, "true"); err != nil {
			return nil, err
		}
	}
	for range n {
		if err := got.command(ctx, "true", sb, "true"); err != nil {
			return nil, err
		}
	}
	return got, nil
}

// command records how long a command takes.
func (r results) command(ctx context.Context, series string, sb sandbox, argv ...string) error {
	took, err := timed(func() error {
		_, err := sb.run(ctx, argv...)
		return err
	})
	r.addTime(series, took)
	return err
}

var forksRows = []row{{title: "50 forks of a small sandbox, a command in each", ours: "forks", stock: "forks", target: fasterBy(2)}}

// measureForks forks a new checkpoint each time, which no pool can have ready.
func measureForks(ctx context.Context, s system, n int) (results, error) {
	got := results{}
	for range n {
		parent, err := s.create(ctx, false)
		if err != nil {
			return nil, err
		}
		time.Sleep(time.Second)
		took, err := timed(func() error {
			from, err := parent.checkpoint(ctx)
			if err != nil {
				return err
			}
			forks, err := s.fork(ctx, from, 50)
			if err != nil {
				return err
			}
			return each(forks, func(sb sandbox) error {
				_, err := sb.run(ctx, "true")
				return err
			})
		})
		if err != nil {
			return nil, err
		}
		got.addTime("forks", took)
		if err := s.clear(ctx); err != nil {
			return nil, err
		}
	}
	return got, nil
}

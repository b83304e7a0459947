package main

import (
	"context"
	_ "embed"
	"fmt"
	"time"
)

//go:embed heavy.py
var heavyProgram string

// heavyRest is the rest between two samples that move a GiB each.
const heavyRest = 500 * time.Millisecond

// runsc has no rewind. Its fork stands in, as if ending the old sandbox were free.
var heavyRows = []row{
	{title: "Checkpoint pause, heavy, 1 MiB changed", ours: "pause", stock: "pause", target: fasterBy(20)},
	{title: "  the whole call (ours is durable)", ours: "call", stock: "call"},
	{title: "Stored for that step", ours: "stored", stock: "stored", unit: mib, target: atMost(2.25, mib)},
	{title: "Fork + first command, heavy", ours: "fork", stock: "fork", target: fasterBy(8)},
	{title: "  from a pool", ours: "fork" + hit, stock: "fork", optional: true},
	{title: "Rewind + first command, heavy", ours: "rewind", stock: "fork", target: fasterBy(8)},
	{title: "  from a pool", ours: "rewind" + hit, stock: "fork", optional: true},
	{title: "Checkpoint pause after rewriting all memory", ours: "rewritten", stock: "rewritten", target: atMostTimes(1)},
}

// order has the heavy program do something, and returns its answer.
func order(ctx context.Context, sb sandbox, what string) (string, error) {
	return sb.run(ctx, "sh", "-c", `echo "$0" >/heavy/order && cat /heavy/answer`, what)
}

// checkpointAfter takes a checkpoint once the heavy program has done something.
func checkpointAfter(ctx context.Context, sb sandbox, what string) (checkpoint, error) {
	if _, err := order(ctx, sb, what); err != nil {
		return checkpoint{}, err
	}
	time.Sleep(refill)
	return sb.checkpoint(ctx)
}

func measureHeavy(ctx context.Context, s system, n int) (results, error) {
	sb, err := s.createWith(ctx, "python3", "-c", heavyProgram)
	if err != nil {
		return nil, err
	}
	if _, err := sb.run(ctx, "timeout", "120", "sh", "-c", "until test -p /heavy/order; do sleep 0.1; done"); err != nil {
		return nil, err
	}
	last, err := checkpointAfter(ctx, sb, "step") // The first stores everything.
	if err != nil {
		return nil, err
	}

	got := results{}
	for range n {
		if last, err = checkpointAfter(ctx, sb, "step"); err != nil {
			return nil, err
		}
		got.addTime("pause", last.pause)
		got.addTime("call", last.call)
		got.addBytes("stored", float64(last.stored))
	}
	if err := got.restores(ctx, s, sb, last, n); err != nil {
		return nil, err
	}
	for range (n + 2) / 3 { // Each stores a GiB.
		c, err := checkpointAfter(ctx, sb, "rewrite")
		if err != nil {
			return nil, err
		}
		got.addTime("rewritten", c.pause)
	}
	return got, nil
}

// restores records forks of sb's latest checkpoint, and rewinds to it. Once the
// clock has stopped, each must prove that it has the checkpoint's memory.
func (r results) restores(ctx context.Context, s system, sb sandbox, from checkpoint, n int) error {
	want, err := order(ctx, sb, "digest")
	if err != nil {
		return err
	}
	restore := func(series string, start func() (sandbox, error)) (sandbox, error) {
		time.Sleep(heavyRest)
		restored, err := r.firstCommand(ctx, series, start)
		if err != nil {
			return nil, err
		}
		got, err := order(ctx, restored, "digest")
		if err == nil && got != want {
			err = fmt.Errorf("%s: the memory's digest is %q, want %q", series, got, want)
		}
		return restored, err
	}

	for range n {
		fork, err := restore("fork", func() (sandbox, error) { return forkOne(ctx, s, from) })
		if err != nil {
			return err
		}
		if err := fork.destroy(ctx); err != nil {
			return err
		}
	}
	inPlace, ok := sb.(rewinder)
	if !ok {
		return nil
	}
	for range n {
		if _, err := order(ctx, sb, "step"); err != nil {
			return err
		}
		if _, err := restore("rewind", func() (sandbox, error) { return sb, inPlace.rewind(ctx, from) }); err != nil {
			return err
		}
	}
	return nil
}

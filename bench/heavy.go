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
	{title: "  until it is stored (ours is durable)", ours: "call", stock: "call"},
	{title: "Stored for that step", ours: "stored", stock: "stored", unit: mib, target: atMost(2.25, mib)},
	{title: "Fork + first command, heavy, pool miss", ours: "fork", stock: "fork", target: fasterBy(8)},
	{title: "  pool hit", ours: "fork" + hit, stock: "fork", optional: true},
	{title: "Rewind + first command, heavy, pool miss", ours: "rewind", stock: "fork", target: fasterBy(8)},
	{title: "  pool hit", ours: "rewind" + hit, stock: "fork", optional: true},
	{title: "Checkpoint pause after rewriting all memory", ours: "rewritten", stock: "rewritten", target: atMostTimes(1)},
	{title: "Memory per heavy fork that has read it all (PSS)", ours: "pss", stock: "pss", unit: mib},
}

func measureHeavy(ctx context.Context, s system, n int) (results, error) {
	sb, err := s.createWith(ctx, serving(heavyProgram)...)
	if err != nil {
		return nil, err
	}
	if err := awaitOrders(ctx, sb); err != nil {
		return nil, err
	}
	if _, err := sb.checkpointAfter(ctx, ordering("step")...); err != nil { // The first stores everything.
		return nil, err
	}

	h := &heavy{system: s, sandbox: sb, got: results{}}
	// A checkpoint that is restored once is in no pool.
	var plan []func(context.Context) error
	for range n {
		plan = append(plan, h.step, h.fork, h.step, h.rewind)
	}
	for range (n + 2) / 3 { // Each stores a GiB.
		plan = append(plan, h.rewrite)
	}
	// One that is restored again and again comes last, so that refills disturb no other row.
	plan = append(plan, h.step)
	for range n {
		plan = append(plan, h.fork, h.rewind)
	}
	for _, do := range append(plan, h.step, h.share) {
		if err := do(ctx); err != nil {
			return nil, err
		}
	}
	return h.got, nil
}

// heavy is a sandbox that runs the heavy program, and its latest checkpoint.
type heavy struct {
	system  system
	sandbox sandbox
	last    checkpoint
	digest  string // of the memory in last
	got     results
}

func (h *heavy) step(ctx context.Context) (err error) {
	if h.last, err = h.sandbox.checkpointAfter(ctx, ordering("step")...); err != nil {
		return err
	}
	h.got.addTime("pause", h.last.pause)
	h.got.addTime("call", h.last.call)
	h.got.addBytes("stored", float64(h.last.stored))
	h.digest, err = order(ctx, h.sandbox, "digest")
	return err
}

func (h *heavy) rewrite(ctx context.Context) error {
	c, err := h.sandbox.checkpointAfter(ctx, ordering("rewrite")...)
	h.got.addTime("rewritten", c.pause)
	return err
}

func (h *heavy) fork(ctx context.Context) error {
	fork, err := h.restore(ctx, "fork", func() (sandbox, error) { return forkOne(ctx, h.system, h.last) })
	if err != nil {
		return err
	}
	return fork.destroy(ctx)
}

// share finds what each further fork adds to the system's processes. That takes in
// any copy that a pool makes of a checkpoint in demand.
func (h *heavy) share(ctx context.Context) error {
	const forks = 4
	var before int64
	for i := range forks {
		fork, err := forkOne(ctx, h.system, h.last)
		if err != nil {
			return err
		}
		if _, err := order(ctx, fork, "digest_all"); err != nil {
			return err
		}
		time.Sleep(quiet)
		roots, err := h.system.processes()
		if err != nil {
			return err
		}
		after, err := totalPSS(roots)
		if err != nil {
			return err
		}
		if i > 0 {
			h.got.addBytes("pss", float64(after-before))
		}
		before = after
	}
	return nil
}

func (h *heavy) rewind(ctx context.Context) error {
	inPlace, ok := h.sandbox.(rewinder)
	if !ok {
		return nil
	}
	if _, err := order(ctx, h.sandbox, "step"); err != nil {
		return err
	}
	_, err := h.restore(ctx, "rewind", func() (sandbox, error) { return h.sandbox, inPlace.rewind(ctx, h.last) })
	return err
}

// restore records a start from the latest checkpoint. Once the clock has stopped,
// the sandbox must prove that it has the checkpoint's memory.
func (h *heavy) restore(ctx context.Context, series string, start func() (sandbox, error)) (sandbox, error) {
	time.Sleep(heavyRest)
	restored, err := h.got.firstCommand(ctx, series, start)
	if err != nil {
		return nil, err
	}
	digest, err := order(ctx, restored, "digest")
	if err == nil && digest != h.digest {
		err = fmt.Errorf("%s: the memory's digest is %q, want %q", series, digest, h.digest)
	}
	return restored, err
}

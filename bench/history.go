package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/programs"
)

var overheadRows = []row{
	{title: "A test suite: Click's, under pytest", ours: "test", stock: "test", paired: true, target: atMostTimes(1.05)},
	{title: "  checkpoints in a run", ours: "test" + taken, unit: count},
	{title: "A build: Lua, with make and gcc", ours: "build", stock: "build", paired: true, target: atMostTimes(1.05)},
	{title: "  checkpoints in a run", ours: "build" + taken, unit: count},
	{title: "A package install: ESLint and Express, with npm", ours: "install", stock: "install", paired: true, target: atMostTimes(1.05)},
	{title: "  checkpoints in a run", ours: "install" + taken, unit: count},
}

// taken is added to the name of a job for its number of checkpoints.
const taken = ", checkpoints"

// measureOverhead times each job in pairs of runs, with history on and off. The
// order alternates, so that a host whose speed drifts favours neither.
func measureOverhead(ctx context.Context, ours *numinous, _ system, n int) (on, off results, err error) {
	if err := programs.Import(ctx, ours.server.Client); err != nil {
		return nil, nil, err
	}
	on, off = results{}, results{}
	sides := [2]struct {
		policy string
		got    results
	}{{api.PolicyAuto, on}, {api.PolicyOff, off}}
	for _, job := range []struct {
		series, script string
		pairs          int // a short job is noisier
	}{
		{"test", programs.TestSuite, n}, {"build", programs.Build, n}, {"install", programs.Install, 3 * n},
	} {
		// The first run fills the host's page cache.
		if err := (results{}).job(ctx, ours, api.PolicyOff, job.series, job.script); err != nil {
			return nil, nil, err
		}
		for run := range 2 * job.pairs {
			side := sides[(run+1)/2%2]
			if err := side.got.job(ctx, ours, side.policy, job.series, job.script); err != nil {
				return nil, nil, err
			}
		}
	}
	return on, off, nil
}

// job runs a script in a new sandbox. The clock runs until one more command has
// answered, since that waits for the script's checkpoint.
func (r results) job(ctx context.Context, ours *numinous, policy, series, script string) error {
	sb, err := ours.createAs(ctx, api.CreateSandbox{
		Image: programs.Image, VCPU: ours.spec.VCPU, SnapshotPolicy: policy, Network: api.Network{Egress: api.EgressDeny},
	})
	if err != nil {
		return err
	}
	time.Sleep(heavyRest)
	took, err := timed(func() error {
		_, err := sb.run(ctx, "sh", "-ec", script)
		if err == nil {
			_, err = sb.run(ctx, "true")
		}
		return err
	})
	if err != nil {
		return err
	}
	r.addTime(series, took)
	stats, err := sb.client.SnapshotStats(ctx, sb.ID)
	if err != nil {
		return err
	}
	r.add(series+taken, float64(stats.Count))
	return ours.clear(ctx)
}

var longRows = []row{
	{title: "Checkpoints kept, of one sandbox", ours: "kept", stock: "kept", unit: count},
	{title: "Checkpoint pause", ours: "pause", stock: "pause", target: atMostTimes(1.5)},
	{title: "Rewind + first command, pool miss", ours: "rewind", stock: "rewind", target: atMostTimes(1.5)},
	{title: "The server's memory (anonymous RSS)", ours: "rss", stock: "rss", unit: mib, target: atMostTimes(1.2)},
}

// stepsPerSample makes the default history 5,000 checkpoints long.
const stepsPerSample = 100

//go:embed long.py
var longProgram string

// measureLong compares the end of a long history with its start.
// It has a server of its own: the heap that other groups leave would hide any growth.
func measureLong(ctx context.Context, _ *numinous, _ system, n int) (late, early results, err error) {
	ours, err := startNuminous(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, ours.close()) }()
	spec := ours.spec
	spec.SnapshotRetention = new(0)
	sb, err := ours.createAs(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	if _, err := sb.client.Start(ctx, sb.ID, api.RunCommand{Argv: serving(longProgram)}); err != nil {
		return nil, nil, err
	}
	if err := awaitOrders(ctx, sb); err != nil {
		return nil, nil, err
	}
	if early, err = sampleHistory(ctx, ours, sb, n); err != nil {
		return nil, nil, err
	}
	for range n * stepsPerSample {
		if _, err := order(ctx, sb, "step"); err != nil {
			return nil, nil, err
		}
	}
	late, err = sampleHistory(ctx, ours, sb, n)
	return late, early, err
}

// sampleHistory takes a step, takes another and undoes that one, n times.
func sampleHistory(ctx context.Context, ours *numinous, sb *numinousSandbox, n int) (results, error) {
	stats, err := sb.client.SnapshotStats(ctx, sb.ID)
	if err != nil {
		return nil, err
	}
	got := results{"kept": {float64(stats.Count)}}
	for range n {
		last, err := sb.checkpointAfter(ctx, ordering("step")...)
		if err != nil {
			return nil, err
		}
		got.addTime("pause", last.pause)
		want, err := order(ctx, sb, "digest")
		if err != nil {
			return nil, err
		}
		if _, err := order(ctx, sb, "step"); err != nil {
			return nil, err
		}
		time.Sleep(refill)
		if _, err := got.firstCommand(ctx, "rewind", func() (sandbox, error) { return sb, sb.rewind(ctx, last) }); err != nil {
			return nil, err
		}
		if digest, err := order(ctx, sb, "digest"); err != nil || digest != want {
			return nil, errors.Join(err, fmt.Errorf("after a rewind the digest is %q, want %q", digest, want))
		}
		got.addBytes("rss", float64(procField(ours.server.PID(), "status", "RssAnon")<<10))
	}
	return got, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// numinous is our side: a server with its default settings, but for admission.
type numinous struct {
	roster
	server *harness.Server
	spec   api.CreateSandbox
	colds  int
}

func startNuminous(ctx context.Context) (*numinous, error) {
	// Fifty forks are more than a small machine would admit.
	server, err := harness.Start(ctx, harness.Options{Flags: []string{"--overcommit-cpu", "100", "--overcommit-memory", "100"}})
	if err != nil {
		return nil, err
	}
	template, err := server.Client.PackTemplate(ctx, "bench", harness.Image, "")
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	// Stock runsc may use every core, so ours may too.
	return &numinous{server: server, spec: api.CreateSandbox{TemplateID: template.ID, VCPU: min(runtime.NumCPU(), 64)}}, nil
}

func (*numinous) String() string              { return "numinous" }
func (n *numinous) close() error              { return n.server.Close() }
func (n *numinous) processes() ([]int, error) { return []int{n.server.PID()}, nil }

func (n *numinous) create(ctx context.Context, cold bool) (sandbox, error) {
	spec := n.spec
	if cold {
		n.colds++
		spec.MemGiB = 4 + float64(n.colds)/64
	}
	sb, err := n.server.Client.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	return n.enrol(&numinousSandbox{n.server.Client, *sb}), nil
}

func (n *numinous) createWith(ctx context.Context, argv ...string) (sandbox, error) {
	sb, err := n.server.Client.Create(ctx, n.spec)
	if err != nil {
		return nil, err
	}
	_, err = n.server.Client.Start(ctx, sb.ID, api.RunCommand{Argv: argv})
	return n.enrol(&numinousSandbox{n.server.Client, *sb}), err
}

func (n *numinous) fork(ctx context.Context, from checkpoint, count int) (forks []sandbox, err error) {
	forked, err := n.server.Client.ForkSnapshot(ctx, from.ref, api.Fork{Count: count})
	if err != nil {
		return nil, err
	}
	for _, child := range forked.Children {
		forks = append(forks, n.enrol(&numinousSandbox{n.server.Client, child}))
	}
	if len(forks) != count {
		return nil, fmt.Errorf("got %d forks, want %d", len(forks), count)
	}
	return forks, nil
}

type numinousSandbox struct {
	client *client.Client
	api.Sandbox
}

func (s *numinousSandbox) pooled() bool { return s.Start == api.Pooled }

func (s *numinousSandbox) run(ctx context.Context, argv ...string) (string, error) {
	result, err := s.client.Run(ctx, s.ID, api.RunCommand{Argv: argv})
	if err != nil {
		return "", err
	}
	if result.ExitCode != 0 {
		return "", fmt.Errorf("%.60q: exit code %d: %s", argv, result.ExitCode, result.Stderr)
	}
	return result.Stdout, nil
}

func (s *numinousSandbox) checkpoint(ctx context.Context) (checkpoint, error) {
	start := time.Now()
	snap, err := s.client.Snapshot(ctx, s.ID, "")
	if err != nil {
		return checkpoint{}, err
	}
	if !snap.Memory {
		return checkpoint{}, fmt.Errorf("the snapshot has no memory: %s", snap.NoMemoryReason)
	}
	pause := time.Duration(snap.PauseMS * float64(time.Millisecond))
	return checkpoint{ref: snap.ID, pause: pause, call: time.Since(start), stored: snap.SizeBytes}, nil
}

func (s *numinousSandbox) rewind(ctx context.Context, to checkpoint) error {
	sb, err := s.client.Rewind(ctx, s.ID, to.ref)
	if err == nil {
		s.Sandbox = *sb
	}
	return err
}

func (s *numinousSandbox) destroy(ctx context.Context) error {
	_, err := s.client.Destroy(ctx, s.ID)
	return err
}

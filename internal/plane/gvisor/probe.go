package gvisor

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// Probe boots a machine on an empty disk and greets its agent. It reports
// whether checkpoints on this host can track writes, or must compare all memory.
func Probe(ctx context.Context, runtime, agent string) (tracks bool, err error) {
	dir, err := os.MkdirTemp("", "numinous-probe-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(dir)
	packs, err := pack.Open(filepath.Join(dir, "packs"))
	if err != nil {
		return false, err
	}
	store, err := history.Open(filepath.Join(dir, "checkpoints"), packs)
	if err != nil {
		return false, err
	}
	p, err := Open(Config{Runtime: runtime, Guest: agent, History: store, Name: "probe-" + rand.Text()})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	shape := plane.Shape{VCPU: 1, Memory: 128 << 20, Disk: 16 << 20, Processes: 32}
	m, err := p.Start(ctx, plane.Spec{Shape: shape, From: &history.Manifest{}})
	if err != nil {
		return false, err
	}
	client := guest.NewClient(m.Dial)
	defer client.Close()
	greeted := client.Hello(ctx)
	_, err = m.Destroy(context.WithoutCancel(ctx))
	return m.(*machine).ready.Tracks, errors.Join(greeted, err)
}

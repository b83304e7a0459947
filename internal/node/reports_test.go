package node_test

import (
	"archive/tar"
	"io"
	"slices"
	"strings"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
)

// reports is what a host has been told of its sandboxes' histories.
type reports struct {
	checkpoints []node.Checkpoint
	steps       []node.Step
	samples     []node.Sample
	stalls      []*node.Stall
	log         []string // of checkpoints and rewinds
	refusal     error    // of checkpoints
}

func (h *host) listen(c *node.Config) {
	c.OnCheckpoint = func(_ string, c node.Checkpoint) (err error) {
		h.locked(func() {
			if err = h.refusal; err == nil {
				h.checkpoints = append(h.checkpoints, c)
				h.log = append(h.log, strings.TrimSpace(string(c.Kind)+" "+c.Command))
			}
		})
		return err
	}
	c.OnStep = func(_ string, s node.Step) {
		if s.After != "" && s.After != s.Before && h.find(s.After).Manifest == nil {
			h.t.Errorf("step %q came before its checkpoint", s.Command)
		}
		h.locked(func() { h.steps = append(h.steps, s) })
	}
	if c.OnRewound == nil {
		c.OnRewound = func(string, *history.Manifest) { h.locked(func() { h.log = append(h.log, "rewound") }) }
	}
	c.OnSamples = func(s []node.Sample) { h.locked(func() { h.samples = append(h.samples, s...) }) }
	c.OnStall = func(_ string, s *node.Stall) { h.locked(func() { h.stalls = append(h.stalls, s) }) }
}

// seen returns the reports so far.
func (h *host) seen() (r reports) {
	h.locked(func() { r = h.reports })
	return r
}

// flushed returns the reports once those in flight have been made.
func (h *host) flushed(id string) reports {
	h.Flush(h.t.Context(), id)
	return h.seen()
}

func (h *host) find(checkpoint string) (c node.Checkpoint) {
	all := h.seen().checkpoints
	if i := slices.IndexFunc(all, func(c node.Checkpoint) bool { return c.Manifest.ID == checkpoint }); i >= 0 {
		return all[i]
	}
	return c
}

func (h *host) startWith(id string, from *history.Manifest, policy node.Policy) {
	h.t.Helper()
	spec := specOf(from)
	spec.Policy = policy
	_, err := h.Start(h.t.Context(), id, spec)
	h.check(err)
}

// file returns a small file in a checkpoint, or "" if there is none.
func (h *host) file(checkpoint, path string) string {
	h.t.Helper()
	m, err := h.config.History.Get(checkpoint)
	h.check(err)
	var archive strings.Builder
	if _, _, err := h.Export(h.t.Context(), m, path, &archive); err != nil {
		h.wantCause(err, api.FileNotFound)
		return ""
	}
	r := tar.NewReader(strings.NewReader(archive.String()))
	_, err = r.Next()
	h.check(err)
	b, err := io.ReadAll(r)
	h.check(err)
	return strings.TrimSpace(string(b))
}

func (h *host) wantLog(id string, want ...string) {
	h.t.Helper()
	if got := h.flushed(id).log; !slices.Equal(got, want) {
		h.t.Errorf("got %q, want %q", got, want)
	}
}

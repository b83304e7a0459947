package steps

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/numinous-sandbox/numinous/api"
)

const (
	maxLogBytes = 4 << 20
	maxLogExecs = 10_000
)

// Logs returns the last lines of a transcript of a sandbox's commands.
func (s *Service) Logs(ctx context.Context, org, id string, q api.LogsQuery) (*api.Logs, error) {
	limit := min(q.Tail, maxLogExecs) // each has a line at least
	execs, err := s.cfg.Execs.List(org, id, limit+1)
	if err != nil {
		return nil, err
	}
	t := tail{lines: q.Tail, bytes: maxLogBytes}
	for i, e := range slices.Backward(execs) {
		if t.cut = t.cut || t.full() || len(execs)-i > limit; t.cut {
			break
		}
		if err := s.prependOutput(ctx, &t, org, &e, api.Stderr, e.StderrBytes); err != nil {
			return nil, err
		}
		if err := s.prependOutput(ctx, &t, org, &e, api.Stdout, e.StdoutBytes); err != nil {
			return nil, err
		}
		t.prepend("$ " + lineOf(&e))
	}
	slices.Reverse(t.parts)
	return &api.Logs{SandboxID: id, Logs: strings.Join(t.parts, ""), Truncated: t.cut}, nil
}

func (s *Service) prependOutput(ctx context.Context, t *tail, org string, e *api.Exec, stream api.Stream, size int64) error {
	if size == 0 || t.full() {
		return nil // the command's own line will find it full
	}
	want := min(size, int64(t.bytes))
	r, err := s.cfg.Execs.Output(ctx, org, e.SandboxID, e.ID, api.OutputQuery{Stream: stream, Offset: size - want})
	if err != nil && api.AsError(err).Cause == api.Expired {
		return nil
	} else if err != nil {
		return err
	}
	defer r.Close()
	b, err := io.ReadAll(io.LimitReader(r, want))
	t.prepend(string(b))
	return err
}

// tail collects a text from its end, until it has enough lines or bytes.
type tail struct {
	lines, bytes int      // still wanted
	parts        []string // last first
	cut          bool
}

func (t *tail) full() bool { return t.lines <= 0 || t.bytes <= 0 }

// prepend adds text, as whole lines.
func (t *tail) prepend(text string) {
	if text == "" {
		return
	}
	text = strings.TrimSuffix(text, "\n") + "\n"
	start := len(text)
	for start > 0 && !t.full() {
		line := min(start-strings.LastIndexByte(text[:start-1], '\n')-1, t.bytes)
		start, t.lines, t.bytes = start-line, t.lines-1, t.bytes-line
	}
	t.parts, t.cut = append(t.parts, text[start:]), t.cut || start > 0
}

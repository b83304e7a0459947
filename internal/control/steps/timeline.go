package steps

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Timeline returns a sandbox's newest events, steps and snapshots, oldest first.
func (s *Service) Timeline(ctx context.Context, org, id string, q api.TimelineQuery) (*api.Timeline, error) {
	p, err := s.open(ctx, org, id)
	if err != nil {
		return nil, err
	}
	until, items := deadline(q.Until), []api.TimelineEntry{}
	events, err := s.cfg.Store.EventsUntil(p.sb, until, q.Limit+1)
	if err != nil {
		return nil, err
	}
	for _, e := range slices.Backward(events) {
		items = append(items, api.TimelineEntry{At: e.At, Type: "event", Event: &e})
	}
	steps, err := s.cfg.Store.StepsUntil(p.sb, until, q.Limit+1)
	if err != nil {
		return nil, err
	}
	for i := range steps {
		items = append(items, api.TimelineEntry{At: steps[i].EndedAt, Type: "step", Step: new(p.view(&steps[i]))})
	}
	snapshots, err := s.cfg.Store.SnapshotsUntil(p.sb, until, q.Limit+1)
	if err != nil {
		return nil, err
	}
	for _, snap := range slices.Backward(snapshots) {
		items = append(items, api.TimelineEntry{At: snap.CreatedAt, Type: "snapshot", Snapshot: &snap})
	}
	slices.SortStableFunc(items, func(a, b api.TimelineEntry) int { return a.At.Compare(b.At) })
	return &api.Timeline{SandboxID: id, Items: items[max(len(items)-q.Limit, 0):], Truncated: len(items) > q.Limit}, nil
}

// Metrics returns a sandbox's newest samples, oldest first.
func (s *Service) Metrics(org, id string, q api.MetricsQuery) (*api.Metrics, error) {
	sb, err := s.cfg.Store.Sandbox(org, id)
	if err != nil {
		return nil, err
	}
	kept, err := s.cfg.Store.SampleRange(sb)
	if err != nil {
		return nil, err
	}
	m := &api.Metrics{SandboxID: id, Recording: api.MetricRecording{RetainedSamples: kept.Len(), MaxSamples: store.MaxSamples}}
	if m.Samples, err = s.cfg.Store.Samples(sb, kept.Newest(q.Limit, q.Before).Last+1, deadline(q.Until), q.Limit); err != nil {
		return nil, err
	}
	if len(m.Samples) > 0 && m.Samples[0].Seq > kept.First {
		m.Window.NextBefore = &m.Samples[0].Seq
	}
	return m, nil
}

// deadline brings a caller's time within those that the store holds. None is the end of time.
func deadline(t time.Time) time.Time {
	switch earliest, latest := time.Unix(0, 0), time.Unix(0, math.MaxInt64); {
	case t.IsZero() || t.After(latest):
		return latest
	case t.Before(earliest):
		return earliest
	}
	return t
}

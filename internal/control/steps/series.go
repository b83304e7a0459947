package steps

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// columns holds the fields of a series. A nil value was not measured.
var columns = map[string]func(*store.Step) *float64{
	"duration_ms":       func(s *store.Step) *float64 { return new(millis(s.EndedAt.Sub(s.StartedAt))) },
	"exit_code":         func(s *store.Step) *float64 { return known(s.ExitCode >= 0, s.ExitCode) },
	"cpu_ms":            func(s *store.Step) *float64 { return known(s.PeakMemoryBytes > 0, s.CPUMS) }, // both are read at its exit
	"peak_memory_bytes": func(s *store.Step) *float64 { return known(s.PeakMemoryBytes > 0, s.PeakMemoryBytes) },
	"process_count":     func(s *store.Step) *float64 { return known(s.ProcessCount > 0, s.ProcessCount) },
	"sent_bytes":        func(s *store.Step) *float64 { return new(float64(s.SentBytes)) },
	"received_bytes":    func(s *store.Step) *float64 { return new(float64(s.ReceivedBytes)) },
	"checkpoint_bytes":  func(s *store.Step) *float64 { return s.SizeBytes },
	"pause_ms":          func(s *store.Step) *float64 { return s.PauseMS },
}

func known[T int | int64 | float64](measured bool, value T) *float64 {
	if !measured {
		return nil
	}
	return new(float64(value))
}

// Series returns the numbers of a sandbox's newest steps, as columns.
func (s *Service) Series(ctx context.Context, org, id string, q api.SeriesQuery) (*api.Series, error) {
	p, err := s.open(ctx, org, id)
	if err != nil {
		return nil, err
	}
	fields, err := parseFields(q.Fields)
	if err != nil {
		return nil, err
	}
	page := p.kept.Newest(q.Limit, q.Before)
	rows, err := s.cfg.Store.Steps(p.sb, page)
	if err != nil {
		return nil, err
	}
	series := &api.Series{
		SandboxID: id, Columns: map[string][]*float64{}, NextBefore: older(p.kept, page), Expired: p.sb.Expired,
		T:   column(rows, func(s *store.Step) time.Time { return s.EndedAt }),
		Seq: column(rows, func(s *store.Step) int64 { return s.Seq }),
	}
	for _, field := range fields {
		series.Columns[field] = column(rows, columns[field])
	}
	return series, nil
}

func parseFields(list string) ([]string, error) {
	known := slices.Sorted(maps.Keys(columns))
	fields := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	for _, field := range fields {
		if columns[field] == nil {
			return nil, api.Errorf(api.Validation, "a series has no field %.64q; choose from %s", field, strings.Join(known, ", "))
		}
	}
	if len(fields) == 0 {
		return known, nil
	}
	slices.Sort(fields)
	return slices.Compact(fields), nil
}

func column[T any](rows []store.Step, value func(*store.Step) T) []T {
	values := make([]T, len(rows))
	for i := range rows {
		values[i] = value(&rows[i])
	}
	return values
}

package steps

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
)

// Compare lays side by side the steps that lead to the present of two sandboxes.
func (s *Service) Compare(ctx context.Context, org, id string, q api.CompareQuery) (*api.Comparison, error) {
	ours, err := s.lineSteps(ctx, org, id, q.Offset, q.Limit+1)
	if err != nil {
		return nil, err
	}
	theirs, err := s.lineSteps(ctx, org, q.Against, q.OffsetAgainst, q.Limit+1)
	if err != nil {
		return nil, err
	}
	count := max(len(ours), len(theirs))
	c := &api.Comparison{SandboxID: id, Against: q.Against, Pairs: make([]api.StepPair, min(count, q.Limit)), Truncated: count > q.Limit}
	for i := range c.Pairs {
		if c.Pairs[i] = pair(at(ours, i), at(theirs, i)); !c.Pairs[i].Same && c.FirstDivergence == nil {
			c.FirstDivergence = &i
		}
	}
	return c, nil
}

func (s *Service) lineSteps(ctx context.Context, org, id string, skip, limit int) ([]api.Step, error) {
	p, err := s.openKept(ctx, org, id)
	if err != nil {
		return nil, err
	}
	return p.steps(p.part(int64(skip), int64(limit))...)
}

func at(steps []api.Step, i int) *api.Step {
	if i >= len(steps) {
		return nil
	}
	return &steps[i]
}

func pair(step, against *api.Step) api.StepPair {
	p := api.StepPair{Step: step, Against: against, Same: true}
	if step == nil || against == nil {
		mark(&p, "missing", true)
		return p
	}
	mark(&p, "command", step.Command != against.Command)
	mark(&p, "exit_code", step.ExitCode != against.ExitCode)
	return p
}

func mark(p *api.StepPair, field string, differs bool) {
	if differs {
		p.Same, p.Differs = false, append(p.Differs, field)
	}
}

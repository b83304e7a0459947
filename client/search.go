package client

import (
	"slices"

	"github.com/numinous-sandbox/numinous/api"
)

// maxSeeks bounds the checks spent on finding any that passes.
const maxSeeks = 64

type verdict uint8

const (
	untried verdict = iota
	passed
	failed
	skipped
)

// A point is a checkpoint that a check can run at.
type point struct {
	seq      int64     // of the last step that it follows
	blamed   *api.Step // for a failure there
	diskOnly bool
	verdict  verdict
}

// search is a bisection, apart from how a check is run.
type search struct {
	points []point
	check  func(seq int64, diskOnly bool) (verdict, error)
}

// newSearch takes a line whose first step is the good one, or else follows the start.
func newSearch(line []api.Step, good int64, diskOnly bool, check func(int64, bool) (verdict, error)) *search {
	s := &search{check: check}
	if good == 0 {
		s.points = []point{{blamed: &api.Step{}, diskOnly: diskOnly}}
	}
	sharing := 0
	for i := range line {
		step := &line[i]
		if !step.Checkpoint.Forkable() {
			continue
		}
		if len(s.points) == 0 || s.points[len(s.points)-1].blamed.SnapshotID != step.SnapshotID {
			s.points, sharing = append(s.points, point{}), 0
		}
		// Of steps that share a checkpoint, only the last is known to precede a failure.
		// But a command that ends with a tool call says less than that call does.
		p := &s.points[len(s.points)-1]
		if sharing++; sharing == 1 || !traceless(step) && (sharing > 2 || step.Kind == api.StepTool || p.blamed.ExecID != step.ExecID) {
			p.blamed = step
		}
		p.seq, p.diskOnly = step.Seq, diskOnly || step.Kind == api.StepTool
	}
	return s
}

// traceless reports whether a step is known to have changed nothing.
func traceless(step *api.Step) bool {
	return step.SnapshotID != "" && step.SnapshotID == step.BeforeSnapshotID
}

func (s *search) try(i int) (_ verdict, err error) {
	p := &s.points[i]
	if p.verdict == untried {
		p.verdict, err = s.check(p.seq, p.diskOnly)
	}
	return p.verdict, err
}

// run returns the nearest points between which the check goes from passing to failing.
func (s *search) run() (good, bad *point, err error) {
	hi, err := s.findBad()
	if err != nil {
		return nil, nil, err
	}
	lo, err := s.findGood(hi)
	if err != nil {
		return nil, nil, err
	}
	// A failure without memory may be for lack of it, so it narrows nothing yet.
	if i := slices.IndexFunc(s.points[lo:], func(p point) bool { return p.verdict == failed && p.diskOnly == s.points[lo].diskOnly }); i >= 0 {
		hi = lo + i
	}
	if lo, hi, err = s.narrow(lo, hi, false); err != nil {
		return nil, nil, err
	}

	// A failure without memory means nothing unless the check can pass that way.
	if !s.points[lo].diskOnly && (s.points[hi].diskOnly || s.middle(lo, hi, true) >= 0) {
		switch v, err := s.check(s.points[lo].seq, true); {
		case err != nil:
			return nil, nil, err
		case v == passed:
		case s.points[hi].diskOnly:
			return nil, nil, api.Errorf(api.WrongState, "the check passes after step %d, and needs processes that a fork "+
				"inside a later command lacks; bisect again when that command has ended", s.points[lo].seq)
		default:
			return &s.points[lo], &s.points[hi], nil
		}
	}
	lo, hi, err = s.narrow(lo, hi, true)
	return &s.points[lo], &s.points[hi], err
}

// findBad returns the last point that can be checked, where the check must fail.
func (s *search) findBad() (int, error) {
	for i := len(s.points) - 1; i > 0; i-- {
		switch v, err := s.try(i); {
		case err != nil || v == failed:
			return i, err
		case v == passed:
			return 0, api.Errorf(api.WrongState, "the check passes after step %d, the last that can be checked; there is nothing to find", s.points[i].seq)
		}
	}
	return 0, api.Errorf(api.WrongState, "no step has a checkpoint that the check can run at; see the sandbox's snapshot policy")
}

// findGood returns a point before hi where the check passes. That is often not the
// start, since a check fails until what it checks has been set up. So it goes on to
// look near both ends, and then everywhere, ever more finely.
func (s *search) findGood(hi int) (int, error) {
	order := []int{0}
	for d := 1; d < hi; d *= 2 {
		order = append(order, d, hi-d)
	}
	for stride := hi / 2; stride > 0; stride /= 2 {
		for i := stride; i < hi; i += stride {
			order = append(order, i)
		}
	}
	seeks := 0
	for _, i := range order {
		if s.points[i].verdict != untried {
			continue
		}
		if v, err := s.try(i); err != nil || v == passed {
			return i, err
		}
		if seeks++; seeks == maxSeeks {
			break
		}
	}
	return 0, api.Errorf(api.WrongState, "the check passes at none of the %d checkpoints that were tried, from the first on; "+
		"correct it, or name a good step", seeks+1)
}

// narrow halves the range from a pass to a failure while it can.
func (s *search) narrow(lo, hi int, diskOnly bool) (_, _ int, _ error) {
	for mid := s.middle(lo, hi, diskOnly); mid >= 0; mid = s.middle(lo, hi, diskOnly) {
		switch v, err := s.try(mid); {
		case err != nil:
			return lo, hi, err
		case v == passed:
			lo = mid
		case v == failed:
			hi = mid
		}
	}
	return lo, hi, nil
}

// middle returns the median of the points of one kind in a range that may be checked, or -1.
func (s *search) middle(lo, hi int, diskOnly bool) int {
	var open []int
	for i := lo + 1; i < hi; i++ {
		if p := s.points[i]; p.verdict != skipped && p.diskOnly == diskOnly {
			open = append(open, i)
		}
	}
	if len(open) == 0 {
		return -1
	}
	return open[len(open)/2]
}

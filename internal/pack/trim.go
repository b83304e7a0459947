package pack

import (
	"context"
	"errors"
)

// Need says how a block must be kept.
type Need uint8

// A Dead block is freed. A Cold one may move to a vault. A Hot one stays in its pack, or returns to it.
const (
	Dead Need = iota
	Cold
	Hot
)

// Plan says what is needed of one pack.
type Plan struct {
	// Span is the part to trim. If the pack has Ended, nothing beyond it is needed.
	Span  Span
	Ended bool
	// Org has the vault that cold blocks go to. Without one they stay.
	Org string
	// Need must keep the last block of each span in use, whose row vouches for it.
	// A block may turn from Cold to Hot, but only outside Exclusively's f.
	Need        func(off int64) Need
	Exclusively func(f func() error) error
}

func (p *Plan) need(block int64) Need { return p.Need(block * BlockSize) }

// Stats says what trimming did, in bytes.
type Stats struct {
	Freed      int64 // returned to the host, because nothing needs them
	Cooled     int64 // moved from packs to vaults
	Compressed int64 // that vaults grew by
	Warmed     int64 // moved back
}

// Trim frees the dead blocks of packs, then moves the hot and cold ones, then frees
// what vaults no longer need. It returns the packs that have more to move. Only moving
// takes room, and a pack that fails does not stop the others. Calls must not overlap.
func (s *Store) Trim(ctx context.Context, plans []*Plan) (stats Stats, unfinished []ID, failed error) {
	byOrg := map[string][]*Plan{}
	var retained []Span
	for _, plan := range plans {
		gone := true // Retain would take up a pack whose files are being removed
		if s.update(plan.Span.ID, func(e *entry) { gone, e.holders = false, e.holders+1 }); gone {
			continue
		}
		if retained = append(retained, plan.Span); ctx.Err() != nil {
			break
		}
		more, err := false, s.free(plan, &stats)
		if err == nil {
			more, err = s.warm(ctx, plan, &stats)
		}
		if more {
			unfinished = append(unfinished, plan.Span.ID)
		}
		if failed = errors.Join(failed, err); err == nil && plan.Org != "" {
			byOrg[plan.Org] = append(byOrg[plan.Org], plan)
		}
	}
	for org, plans := range byOrg {
		c := cooler{store: s, id: vaultOf(org), stats: &stats}
		more, err := c.cool(ctx, plans)
		if failed = errors.Join(failed, err); more {
			for _, plan := range plans {
				unfinished = append(unfinished, plan.Span.ID)
			}
		}
	}
	s.Release(retained...)
	return stats, unfinished, errors.Join(failed, s.tidy(ctx, &stats), ctx.Err())
}

// free returns a pack's dead blocks to the host: their data, their places in the vault, and their rows.
func (s *Store) free(plan *Plan, stats *Stats) error {
	p, err := s.openAll(plan.Span.ID)
	if err != nil {
		return err
	}
	defer p.close()
	if p.whole {
		return nil
	}
	if err := s.settle(p, plan); err != nil {
		return err
	}
	end := plan.Span.Size / BlockSize
	if plan.Ended {
		if end, err = blocksOf(p.data); err != nil {
			return err
		}
	}
	dead := func(block int64) bool { return block < end && plan.need(block) == Dead }
	freed, err := s.punch(p, 0, end, dead)
	if stats.Freed += freed; err != nil {
		return err
	}
	if err := eachRows(p.rows, min(end, p.settled), func(t rows) error {
		changed := false
		for block := t.first; block < t.end; block++ {
			if r := t.at(block); r.place() != 0 && dead(block) {
				r.setPlace(0)
				changed = true
			}
		}
		if !changed {
			return nil
		}
		defer s.markUntidy(p.header.vault)
		return t.write(p.rows)
	}); err != nil {
		return err
	}

	// Data that came back after a power cut would look damaged without its rows.
	if freed > 0 {
		if err := p.data.Sync(); err != nil {
			return err
		}
	}
	freed, err = punchAll(p.rows, 1, end/rowsPerBlock, func(n int64) bool {
		// The block after the last is checked against the last's row.
		for block := n*rowsPerBlock - 1; block < (n+1)*rowsPerBlock; block++ {
			if !dead(block) {
				return false
			}
		}
		return true
	})
	stats.Freed += freed
	return err
}

// settle makes the rows of the plan's span right and durable, and gives the pack its vault.
func (s *Store) settle(p *opened, plan *Plan) error {
	want := p.header
	want.settled = max(want.settled, plan.Span.Size/BlockSize)
	if want.vault == 0 && plan.Org != "" {
		want.vault = vaultOf(plan.Org)
	}
	if want == p.header {
		return nil
	}
	return s.alone(p.id, func(e *entry) error {
		if err := s.verify(e, plan.Span); err != nil {
			return err
		}
		if err := syncData(p.rows); err != nil {
			return err
		}
		if err := want.write(p.rows); err != nil {
			return err
		}
		p.header = want
		return syncData(p.rows)
	})
}

// punchSize bounds how many blocks are looked at while a start may be waiting.
const punchSize = 2048

// punch frees blocks of a pack's data.
func (s *Store) punch(p *opened, first, end int64, unwanted func(int64) bool) (freed int64, err error) {
	err = eachStored(p.data, first, end, punchSize, func(first, end int64) error {
		return s.change(p, func() error {
			n, err := punchAll(p.data, first, end, unwanted)
			freed += n
			return err
		})
	})
	return freed, err
}

// change lets f change a pack's data in a way that Verify does not take for tampering.
func (s *Store) change(p *opened, f func() error) error {
	return s.alone(p.id, func(e *entry) error {
		before, err := p.data.Stat()
		if err != nil {
			return err
		}
		failed := f()
		after, err := p.data.Stat()
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil && e.changed.Equal(before.ModTime()) {
			e.changed = after.ModTime()
		}
		return failed
	})
}

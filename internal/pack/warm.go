package pack

import "context"

// warm brings hot blocks back from the vault, so that kernels can map them again. It
// reports whether there is more to do. It gives up when the disk is nearly full.
func (s *Store) warm(ctx context.Context, plan *Plan, stats *Stats) (more bool, err error) {
	reader := s.readWriter()
	defer reader.Close()
	p, err := reader.pack(plan.Span.ID)
	if err != nil {
		return false, err
	}
	left, buf := int64(moveLimit), make([]byte, Window)
	err = eachRows(p.rows, plan.Span.Size/BlockSize, func(t rows) error {
		before := left
		for first, end := range runs(t.first, t.end, func(block int64) bool { return t.at(block).place() != 0 && plan.need(block) == Hot }) {
			for first, end := range steps(first, end, Window/BlockSize) {
				if more = left <= 0; more || s.Room() != nil {
					break
				}
				b := buf[:(end-first)*BlockSize]
				if err := reader.blocks(p, t, b, first); err != nil {
					return err
				}
				if err := s.change(p, func() error {
					_, err := p.data.WriteAt(b, first*BlockSize)
					return err
				}); err != nil {
					return err
				}
				for block := first; block < end; block++ {
					t.at(block).setPlace(0)
				}
				left -= end - first
			}
		}
		if left == before {
			return ctx.Err()
		}
		// Each step is durable before the next: the data, the rows, and then the vault's holes.
		if err := syncData(p.data); err != nil {
			return err
		}
		if err := t.write(p.rows); err != nil {
			return err
		}
		if err := syncData(p.rows); err != nil {
			return err
		}
		stats.Warmed += (before - left) * BlockSize
		s.markUntidy(p.header.vault)
		return ctx.Err()
	})
	return more, err
}

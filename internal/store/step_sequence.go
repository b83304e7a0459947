package store

// Steps and samples are each numbered from 1 within their sandbox, without gaps,
// and lose only their oldest. So a range of numbers says which rows there are.

// Range is the numbers from First to Last, and is empty if Last is less.
type Range struct{ First, Last int64 }

// Len returns how many numbers r has.
func (r Range) Len() int64 { return max(r.Last-r.First+1, 0) }

// Has reports whether n is in r.
func (r Range) Has(n int64) bool { return r.First <= n && n <= r.Last }

// Newest returns the last limit numbers of r that are below before, unless that is 0.
func (r Range) Newest(limit int, before int64) Range {
	if before > 0 {
		r.Last = min(r.Last, before-1)
	}
	r.First = max(r.First, r.Last-int64(limit)+1)
	return r
}

func lastSeq(table string) string {
	return "(SELECT COALESCE(MAX(seq), 0) FROM " + table + " WHERE sandbox_id = $1)"
}

func (s *Store) seqRange(table, sandbox string) (Range, error) {
	r, err := one(s.read, func(r *Range) []any { return []any{&r.First, &r.Last} },
		"SELECT (SELECT COALESCE(MIN(seq), 1) FROM "+table+" WHERE sandbox_id = $1), "+lastSeq(table), sandbox)
	if err != nil {
		return Range{}, err
	}
	return *r, nil
}

// seqEnd is a sandbox's org, and its last number in a table.
type seqEnd struct {
	org string
	seq int64
}

// seqEnds remembers the ends of the sandboxes that a transaction adds to.
type seqEnds struct {
	tx    *session
	table string
	known map[string]*seqEnd
}

func newEnds(tx *session, table string) *seqEnds {
	return &seqEnds{tx: tx, table: table, known: map[string]*seqEnd{}}
}

// of returns nil for an unknown sandbox.
func (e *seqEnds) of(sandbox string) (*seqEnd, error) {
	if end := e.known[sandbox]; end != nil {
		return end, nil
	}
	end, err := one(e.tx, func(end *seqEnd) []any { return []any{&end.org, &end.seq} },
		"SELECT org_id, "+lastSeq(e.table)+" FROM sandboxes WHERE id = $1", sandbox)
	if end != nil {
		e.known[sandbox] = end
	}
	return end, err
}

// trim leaves each of the sandboxes its newest rows.
func (e *seqEnds) trim(keep int64) error {
	for sandbox, end := range e.known {
		if end.seq <= keep {
			continue
		}
		if err := e.tx.exec("DELETE FROM "+e.table+" WHERE sandbox_id = $1 AND seq <= $2", sandbox, end.seq-keep); err != nil {
			return err
		}
	}
	return nil
}

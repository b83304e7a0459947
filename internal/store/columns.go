package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Each table has one list of columns and one function that returns pointers to
// the matching fields. Both reading and inserting use them, so the two cannot
// drift apart. The types below adapt fields that SQL has no type for.

// insert returns the statement that adds a row with all of columns.
func insert(table, columns string) string {
	params := make([]string, strings.Count(columns, ",")+1)
	for i := range params {
		params[i] = fmt.Sprintf("$%d", i+1)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, columns, strings.Join(params, ", "))
}

// nanos stores a time, and the zero time as NULL.
type nanos struct{ t *time.Time }

func (n nanos) Value() (driver.Value, error) {
	return sql.NullInt64{Int64: n.t.UnixNano(), Valid: !n.t.IsZero()}.Value()
}

func (n nanos) Scan(src any) error {
	var v sql.NullInt64
	err := v.Scan(src)
	if v.Valid {
		*n.t = time.Unix(0, v.Int64).UTC()
	}
	return err
}

// optional stores the empty string as NULL, which indexes leave out.
type optional struct{ s *string }

func (o optional) Value() (driver.Value, error) {
	return sql.NullString{String: *o.s, Valid: *o.s != ""}.Value()
}

func (o optional) Scan(src any) error {
	var v sql.NullString
	err := v.Scan(src)
	*o.s = v.String
	return err
}

// both reads one column into two strings, and stores the first.
type both struct{ first, second *string }

func (b both) Value() (driver.Value, error) { return *b.first, nil }

func (b both) Scan(src any) error {
	err := optional{b.first}.Scan(src)
	*b.second = *b.first
	return err
}

// document stores as JSON what its pointer points to.
type document struct{ ptr any }

func (d document) Value() (driver.Value, error) {
	b, err := json.Marshal(d.ptr)
	return string(b), err
}

func (d document) Scan(src any) error {
	var v sql.NullString
	if err := v.Scan(src); err != nil {
		return err
	}
	return json.Unmarshal([]byte(v.String), d.ptr)
}

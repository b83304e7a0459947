package store

import (
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

// clockSlack covers the gap between a command's end in its own record and in its step.
const clockSlack = time.Minute

// ExecsWithoutSteps returns the last commands of a sandbox that are done and have
// no step, in order of their end, and when its last step was first held by a checkpoint.
func (s *Store) ExecsWithoutSteps(sb *Sandbox) (execs []Exec, held time.Time, err error) {
	at, err := lastHeld(s.read, sb.ID)
	if err != nil {
		return nil, held, err
	}
	execs, err = all(s.read, (*Exec).fields, selectExecs+`WHERE sandbox_id = $1 AND status = 'done' AND ended_at > $2
		AND id NOT IN (SELECT exec_id FROM steps WHERE sandbox_id = $1 AND kind = 'exec' AND held_at > $3) ORDER BY ended_at`,
		sb.ID, at-int64(clockSlack), at-int64(2*clockSlack))
	return execs, time.Unix(0, at), err
}

// NextCommandSnapshot returns the first snapshot since a time that was taken after a command, or nil.
func (s *Store) NextCommandSnapshot(sb *Sandbox, since time.Time) (*api.Snapshot, error) {
	return one(s.read, snapshotFields, selectSnapshots+`WHERE sandbox_id = $1 AND created_at > $2
		AND kind = 'post_exec' AND command NOT LIKE 'tool:%' ORDER BY seq LIMIT 1`, sb.ID, nanos{&since})
}

package store

import (
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

// EventsUntil returns the newest of a sandbox's events before a time, newest first.
func (s *Store) EventsUntil(sb *Sandbox, until time.Time, limit int) ([]api.Event, error) {
	return all(s.read, eventFields, `SELECT created_at, kind, detail FROM events
		WHERE sandbox_id = $1 AND created_at < $2 ORDER BY seq DESC LIMIT $3`, sb.ID, nanos{&until}, limit)
}

// SnapshotsUntil returns the newest of a sandbox's snapshots before a time, newest first.
func (s *Store) SnapshotsUntil(sb *Sandbox, until time.Time, limit int) ([]api.Snapshot, error) {
	return all(s.read, snapshotFields,
		selectSnapshots+"WHERE sandbox_id = $1 AND created_at < $2 ORDER BY seq DESC LIMIT $3", sb.ID, nanos{&until}, limit)
}

// FirstSnapshot returns the oldest snapshot that is kept of a sandbox, or nil.
func (s *Store) FirstSnapshot(sb *Sandbox) (*api.Snapshot, error) {
	return one(s.read, snapshotFields, selectSnapshots+"WHERE sandbox_id = $1 ORDER BY seq LIMIT 1", sb.ID)
}

// Relative is a sandbox in a family of forks.
type Relative struct {
	api.TreeNode
	Taken time.Time // of the snapshot or template that it was forked from; zero if that, or the steps around it, are gone
}

const selectRelatives = `SELECT b.id, b.parent_id, b.snapshot_id, b.state, b.created_at,
	(SELECT COALESCE(MAX(seq), 0) FROM steps WHERE sandbox_id = b.id),
	COALESCE(
		(SELECT s.created_at FROM snapshots s JOIN sandboxes o ON o.id = s.sandbox_id WHERE s.id = b.snapshot_id AND NOT o.expired),
		(SELECT created_at FROM templates WHERE id = b.template_id AND checkpoint = b.snapshot_id)) FROM sandboxes b `

func (r *Relative) fields() []any {
	return []any{&r.ID, &r.ParentID, &r.SnapshotID, &r.State, nanos{&r.CreatedAt}, &r.Steps, nanos{&r.Taken}}
}

// Relative returns one of an org's sandboxes.
func (s *Store) Relative(org, id string) (*Relative, error) {
	return named(s.read, "sandbox", (*Relative).fields, selectRelatives+"WHERE b.org_id = $1 AND b.id = $2", org, id)
}

// Children returns the first sandboxes that were forked from one.
func (s *Store) Children(parent string, limit int) ([]Relative, error) {
	return all(s.read, (*Relative).fields,
		selectRelatives+"WHERE b.parent_id = $1 AND b.parent_id <> '' ORDER BY b.created_at LIMIT $2", parent, limit)
}

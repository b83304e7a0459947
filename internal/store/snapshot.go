package store

import "github.com/numinous-sandbox/numinous/api"

const snapshotColumns = "id, sandbox_id, parent_id, kind, label, memory, no_memory, size_bytes, sha256, pause_ms, created_at"

const selectSnapshots = "SELECT " + snapshotColumns + " FROM snapshots "

var insertSnapshot = insert("snapshots", snapshotColumns+", org_id")

func snapshotFields(s *api.Snapshot) []any {
	return []any{
		&s.ID, &s.SandboxID, &s.ParentID, &s.Kind, &s.Label, &s.Memory, &s.NoMemoryReason,
		&s.SizeBytes, &s.SHA256, &s.PauseMS, nanos{&s.CreatedAt},
	}
}

// AddSnapshot records a snapshot along with the change to its sandbox. Call
// Sync before acknowledging it.
func (s *Store) AddSnapshot(snap *api.Snapshot, sb *Sandbox, event api.Event) error {
	return s.write(func(tx *session) error {
		if err := tx.exec(insertSnapshot, append(snapshotFields(snap), sb.Org)...); err != nil {
			return err
		}
		return updateSandbox(tx, sb, event)
	})
}

// Snapshot returns one of an org's snapshots.
func (s *Store) Snapshot(org, id string) (*api.Snapshot, error) {
	return named(s.read, "snapshot", snapshotFields, selectSnapshots+"WHERE org_id = $1 AND id = $2", org, id)
}

// Snapshots returns the newest of a sandbox's snapshots, oldest first.
func (s *Store) Snapshots(org, sandbox string, limit int) ([]api.Snapshot, error) {
	return newest(s, snapshotFields,
		selectSnapshots+"WHERE org_id = $1 AND sandbox_id = $2 ORDER BY created_at DESC LIMIT $3", org, sandbox, limit)
}

// Descends reports whether snapshot id is ancestor, or descends from it.
func (s *Store) Descends(id, ancestor string) (bool, error) {
	return exists(s.read, `WITH RECURSIVE line (id, parent_id) AS (
			SELECT id, parent_id FROM snapshots WHERE id = $1
			UNION ALL SELECT s.id, s.parent_id FROM snapshots s JOIN line ON s.id = line.parent_id
		) SELECT 1 FROM line WHERE id = $2 LIMIT 1`, id, ancestor)
}

// NamesCheckpoint reports whether any snapshot, sandbox or template needs a checkpoint.
func (s *Store) NamesCheckpoint(id string) (bool, error) {
	return exists(s.read, `SELECT 1 FROM snapshots WHERE id = $1
		UNION ALL SELECT 1 FROM sandboxes WHERE checkpoint = $1
		UNION ALL SELECT 1 FROM templates WHERE checkpoint = $1`, id)
}

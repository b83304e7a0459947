package sandboxes

import (
	"context"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// What a snapshot was taken for.
const (
	kindManual   = "manual"
	kindFork     = "fork"
	kindTemplate = "template"
)

// Snapshot stores a sandbox's memory and disk, and returns once that is durable.
func (s *Service) Snapshot(org, id, label string) (*api.Snapshot, error) {
	snap, _, err := s.snapshot(org, id, kindManual, label)
	if err != nil {
		return nil, err
	}
	return snap, s.cfg.Store.Sync()
}

// SnapshotForTemplate takes the snapshot that a template of the sandbox starts from.
func (s *Service) SnapshotForTemplate(org, id, name string) (*api.Snapshot, *store.Sandbox, error) {
	return s.snapshot(org, id, kindTemplate, name)
}

// snapshot leaves it to its caller to sync the store.
func (s *Service) snapshot(org, id, kind, label string) (snap *api.Snapshot, _ *store.Sandbox, _ error) {
	sb, err := s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) (err error) {
		if err := permit(sb, snapshotted); err != nil {
			return err
		}
		var m *history.Manifest
		switch {
		case sb.State == api.Running:
			m, err = s.cfg.Node.Checkpoint(ctx, id)
		case sb.Head != sb.Checkpoint:
			m, err = s.manifest(sb.Checkpoint)
		default: // a suspended sandbox does not change, so it has one snapshot
			snap, err = s.cfg.Store.Snapshot(org, sb.Head)
			return err
		}
		if err != nil {
			return err
		}
		snap = &api.Snapshot{
			ID: m.ID, SandboxID: id, ParentID: sb.Head, Kind: kind, Label: label,
			Memory: m.Memory != nil, NoMemoryReason: m.NoMemory,
			SizeBytes: m.Stored, SHA256: m.Digest, PauseMS: float64(m.Pause) / float64(time.Millisecond), CreatedAt: m.Created,
		}
		sb.Head = m.ID
		if err = s.cfg.Store.AddSnapshot(snap, sb, event(string(snapshotted), detail{"snapshot_id": m.ID, "kind": kind})); err != nil {
			s.Drop(m.ID)
		}
		return err
	})
	return snap, sb, err
}

// Snapshots returns the newest of a sandbox's snapshots, oldest first.
func (s *Service) Snapshots(org, id string, limit int) ([]api.Snapshot, error) {
	return s.cfg.Store.Snapshots(org, id, limit)
}

// Rewind puts a sandbox back as it was at one of its own snapshots, or at one
// that it descends from through forks.
func (s *Service) Rewind(org, id, snapshot string) (*api.Sandbox, error) {
	sb, err := s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) error {
		if err := permit(sb, rewound); err != nil {
			return err
		}
		if err := s.checkLineage(sb, snapshot); err != nil {
			return err
		}
		to, err := s.manifest(snapshot)
		if err != nil {
			return err
		}
		origin, err := s.cfg.Node.Rewind(ctx, id, to)
		if err != nil {
			return err
		}
		sb.Head = snapshot
		return s.recordRunning(sb, rewound, origin, detail{"snapshot_id": snapshot})
	})
	return view(sb), err
}

func (s *Service) checkLineage(sb *store.Sandbox, snapshot string) error {
	snap, err := s.cfg.Store.Snapshot(sb.Org, snapshot)
	if err != nil || snap.SandboxID == sb.ID {
		return err
	}
	inherited, err := s.cfg.Store.Descends(sb.SnapshotID, snapshot)
	if err == nil && !inherited {
		return api.Errorf(api.WrongState, "snapshot %s is not in the history of sandbox %s; fork it instead", snapshot, sb.ID)
	}
	return err
}

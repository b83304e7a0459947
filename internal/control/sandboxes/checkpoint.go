package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// manifest reads a checkpoint that a row names.
func (s *Service) manifest(id string) (*history.Manifest, error) {
	m, err := s.cfg.History.Get(id)
	if errors.Is(err, pack.ErrDamaged) || errors.Is(err, history.ErrNotFound) {
		return nil, &api.Error{Cause: api.ProviderInfra, Message: "checkpoint " + id + " is damaged; use another", Err: err}
	}
	return m, err
}

// Warm has the node keep copies of a template's checkpoint ready.
func (s *Service) Warm(t *store.Template) error {
	m, err := s.manifest(t.Checkpoint)
	if err == nil {
		s.cfg.Node.Warm(m, t.Spec.Shape)
	}
	return err
}

// Unwarm undoes Warm for a retired template, whose checkpoint may live on as a snapshot.
func (s *Service) Unwarm(t *store.Template) {
	if t.Checkpoint != "" {
		s.cool(t.Checkpoint)
		s.Drop(t.Checkpoint)
	}
}

func (s *Service) cool(id string) {
	if m, err := s.cfg.History.Get(id); err == nil {
		s.cfg.Node.Cool(m)
	}
}

// Drop deletes a checkpoint unless a row still names it. It takes "" for none.
// What it fails to delete, the next Recover does.
func (s *Service) Drop(id string) {
	if id == "" {
		return
	}
	named, err := s.cfg.Store.NamesCheckpoint(id)
	if err == nil && !named {
		s.cool(id)
		err = s.cfg.History.Delete(id)
	}
	if err != nil && !errors.Is(err, history.ErrNotFound) {
		slog.Warn("checkpoint left for the next start", "id", id, "error", err)
	}
}

// Disk returns a sandbox's disk as it is now, or as it was last stored if the
// sandbox has ended. It stays readable until release is called.
func (s *Service) Disk(org, id string) (m *history.Manifest, release func(), err error) {
	_, err = s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) (err error) {
		stored := cmp.Or(sb.Checkpoint, sb.Head)
		switch {
		case sb.State == api.Creating:
			return sb.Refusal()
		case sb.State == api.Running:
			if m, err = s.cfg.Node.CheckpointDisk(ctx, id); err == nil {
				defer s.Drop(m.ID)
			}
		case stored == "" || sb.State == api.Terminated && sb.Checkpoint == "":
			// An older snapshot stands in only for a sandbox that is known to have failed.
			return api.Errorf(api.WrongState, "sandbox %s has ended and its disk was not kept; fork a snapshot of it, if it has one, and export from that", id)
		default:
			m, err = s.manifest(stored)
		}
		if err == nil {
			s.cfg.History.Packs.Retain(m.Packs...)
		}
		return err
	})
	return m, func() { s.cfg.History.Packs.Release(m.Packs...) }, err
}

package sandboxes

import (
	"cmp"
	"context"
	"errors"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Room refuses new work while the disk is nearly full. What is left of it is for
// the sandboxes that run.
func (s *Service) Room() error {
	err := s.cfg.History.Room()
	if errors.Is(err, pack.ErrFull) {
		return api.Errorf(api.ProviderCapacity,
			"the server's disk is nearly full; lower your sandboxes' retention, or ask its operator to free space").Wrap(err)
	}
	return err
}

// acquire reads a checkpoint that a row names, and keeps its data until release.
func (s *Service) acquire(id string) (m *history.Manifest, release func(), err error) {
	m, release, err = s.cfg.History.Acquire(id)
	if errors.Is(err, pack.ErrDamaged) || errors.Is(err, history.ErrNotFound) {
		err = &api.Error{Cause: api.ProviderInfra, Message: "checkpoint " + id + " is damaged; use another", Err: err}
	}
	return m, release, err
}

// Owner returns the sandbox that took one of an org's snapshots. A step may also
// name the checkpoint of a template, whose owner is a sandbox without an id that
// stands for the template.
func (s *Service) Owner(org, snapshot string) (*store.Sandbox, error) {
	snap, err := s.cfg.Store.Snapshot(org, snapshot)
	if err == nil {
		return s.cfg.Store.Sandbox(org, snap.SandboxID)
	}
	t, templateErr := s.cfg.Store.TemplateByCheckpoint(org, snapshot)
	if t == nil {
		return nil, cmp.Or(templateErr, err)
	}
	return &store.Sandbox{Org: org, TemplateID: t.ID, Image: t.Image, Spec: t.Spec}, nil
}

// Warm has the node keep copies of a template's checkpoint ready.
func (s *Service) Warm(t *store.Template) error {
	m, release, err := s.acquire(t.Checkpoint)
	if err == nil {
		defer release()
		s.cfg.Node.Warm(m, t.Spec.Shape)
	}
	return err
}

// Unwarm undoes Warm for a retired template, whose checkpoint may live on as a snapshot.
func (s *Service) Unwarm(t *store.Template) {
	if t.Checkpoint != "" {
		s.cfg.Retention.Cool(t.Checkpoint)
		s.Drop(t.Checkpoint)
	}
}

// Drop deletes a checkpoint unless a row still names it. It takes "" for none.
func (s *Service) Drop(id string) { s.cfg.Retention.Drop(id) }

// dropLater is Drop for a path that a request waits on.
func (s *Service) dropLater(id string) {
	if id != "" {
		s.background(func() { s.Drop(id) })
	}
}

// Disk returns a sandbox's disk as it is now, or as it was last stored if the
// sandbox has ended. It stays readable until release is called.
func (s *Service) Disk(org, id string) (m *history.Manifest, release func(), err error) {
	_, err = s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) (err error) {
		stored := sb.Latest()
		switch {
		case sb.State == api.Creating:
			return sb.Refusal()
		case sb.State == api.Running:
			if m, err = s.cfg.Node.CheckpointDisk(ctx, id); err != nil {
				return err
			}
			stored = m.ID
			defer s.Drop(stored)
		case sb.Expired:
			return api.Errorf(api.Expired, "the disk of sandbox %s has expired; set a longer snapshot_ttl_seconds next time", id)
		case stored == "" || sb.State == api.Terminated && sb.Checkpoint == "":
			// An older snapshot stands in only for a sandbox that is known to have failed.
			return api.Errorf(api.WrongState, "sandbox %s has ended and its disk was not kept; fork a snapshot of it, if it has one, and export from that", id)
		}
		m, release, err = s.acquire(stored)
		return err
	})
	return m, release, err
}

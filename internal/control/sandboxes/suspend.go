package sandboxes

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Suspend durably stores a sandbox and frees its machine. It may be repeated.
func (s *Service) Suspend(org, id string) (*api.Sandbox, error) {
	sb, err := s.suspend(org, id, false)
	if err != nil {
		return nil, err
	}
	return view(sb), s.cfg.Store.Sync()
}

// suspend leaves it to its caller to sync the store.
func (s *Service) suspend(org, id string, forRestart bool) (*store.Sandbox, error) {
	return s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) error {
		if sb.State == api.Suspended || forRestart && sb.State != api.Running {
			return nil
		}
		if err := permit(sb, suspended); err != nil {
			return err
		}
		return s.cfg.Node.Suspend(ctx, id, func(m *history.Manifest) error {
			sb.Checkpoint, sb.AutoResume = m.ID, forRestart
			return s.record(sb, suspended, detail{"server_restart": forRestart})
		})
	})
}

// Resume continues a suspended sandbox. It may be repeated.
func (s *Service) Resume(org, id string) (*api.Sandbox, error) {
	sb, err := s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) error {
		if sb.State == api.Running {
			return nil
		}
		if err := permit(sb, resumed); err != nil {
			return err
		}
		origin, err := s.cfg.Node.Resume(ctx, id)
		if err != nil {
			return err
		}
		return s.recordRunning(sb, resumed, origin, detail{})
	})
	return view(sb), err
}

// recordRunning records that a sandbox has a new machine, and no more need of
// the checkpoint that held it if it was suspended.
func (s *Service) recordRunning(sb *store.Sandbox, c change, origin node.Origin, d detail) error {
	held := sb.Checkpoint
	sb.Start, sb.Checkpoint, sb.AutoResume = api.Start(origin), "", false
	d["start"] = origin
	err := s.record(sb, c, d)
	if held != "" {
		s.background(func() { s.Drop(held) })
	}
	return err
}

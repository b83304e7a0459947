package sandboxes

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Why a sandbox is suspended or resumed.
const (
	byRequest = "request"
	byIdling  = "idle"
	byAccess  = "access"
	byRestart = "server_restart"
	byCrash   = "server_crash"
)

// Suspend durably stores a sandbox and frees its machine. It may be repeated.
func (s *Service) Suspend(org, id string) (*api.Sandbox, error) {
	sb, err := s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) error {
		if sb.State == api.Suspended {
			return nil
		}
		if err := permit(sb, suspended); err != nil {
			return err
		}
		return s.cfg.Node.Suspend(ctx, id, func(m *history.Manifest) error { return s.recordSuspended(sb, m, byRequest) })
	})
	if err != nil {
		return nil, err
	}
	return s.view(sb), s.cfg.Store.Sync()
}

// recordSuspended is the commit of a suspend. It leaves it to its caller to sync the store.
func (s *Service) recordSuspended(sb *store.Sandbox, m *history.Manifest, reason string) error {
	earlier := sb.Checkpoint
	sb.Checkpoint, sb.AutoResume, sb.ActiveAt = m.ID, reason == byRestart, s.activity(sb).LastActivityAt
	err := s.record(sb, suspended, detail{"reason": reason})
	s.dropLater(earlier)
	return err
}

// Resume continues a suspended sandbox. It may be repeated.
func (s *Service) Resume(org, id string) (*api.Sandbox, error) {
	sb, err := s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) error { return s.resume(ctx, sb, byRequest) })
	return s.view(sb), err
}

// resume keeps the checkpoint that held the sandbox, for a crash to fall back on,
// until there is a later one.
func (s *Service) resume(ctx context.Context, sb *store.Sandbox, reason string) error {
	if sb.State == api.Running {
		return nil
	}
	if err := permit(sb, resumed); err != nil {
		return err
	}
	origin, err := s.cfg.Node.Resume(ctx, sb.ID)
	if err != nil {
		return err
	}
	return s.recordRunning(sb, resumed, origin, detail{"reason": reason})
}

// Use returns a sandbox that runs, and wakes it if it is suspended. Until done is
// called, it is not suspended for idleness.
func (s *Service) Use(org, id string) (sb *store.Sandbox, done func(), err error) {
	for {
		l, recovering := s.findRecovering(id)
		if l == nil || l.org != org {
			if sb, err = s.cfg.Store.Sandbox(org, id); err == nil {
				err = sb.Refusal()
			}
			return nil, nil, err
		}
		if recovering != nil {
			select {
			case <-recovering:
				continue
			case <-s.stopping.Done():
				return nil, nil, errStopping
			}
		}
		l.inUse.RLock()
		if sb, err = s.cfg.Store.Sandbox(org, id); err == nil && sb.State == api.Running {
			return sb, l.inUse.RUnlock, nil
		}
		l.inUse.RUnlock()
		if err != nil {
			return nil, nil, err
		} else if sb.State != api.Suspended {
			return nil, nil, sb.Refusal()
		}
		_, err = s.locked(org, id, func(ctx context.Context, sb *store.Sandbox) error { return s.resume(ctx, sb, byAccess) })
		if err != nil {
			return nil, nil, err
		}
	}
}

package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/store"
)

var errStopping = api.Errorf(api.ProviderInfra, "the server stopped before the sandbox had started; create it again")

// Recover takes over the sandboxes of the last server, whose machines are gone.
// It resumes those that Close suspended, and fails those that had a machine.
func (s *Service) Recover(ctx context.Context) error {
	ids, err := s.cfg.History.List()
	if err != nil {
		return err
	}
	for _, id := range ids {
		s.Drop(id)
	}
	rows, err := s.cfg.Store.LiveSandboxes()
	if err != nil {
		return err
	}
	errs := make([]error, len(rows))
	inParallel(len(rows), func(i int) {
		if ctx.Err() == nil {
			errs[i] = s.recover(&rows[i])
		}
	})
	return errors.Join(append(errs, ctx.Err())...)
}

func (s *Service) recover(sb *store.Sandbox) error {
	why := api.Errorf(api.ProviderInfra, "the server stopped without warning and the machine was lost; fork its last snapshot, or create a new one")
	if sb.State == api.Suspended {
		why = nil
		if err := s.adopt(sb); err != nil {
			why = api.AsError(err)
		}
	}
	if why != nil {
		_, err := s.end(sb.Org, sb.ID, failed, why)
		return err
	}
	if l := s.track(sb); !sb.ExpiresAt.After(time.Now()) {
		s.expire(l) // now, so that no request finds it alive
	} else if sb.AutoResume {
		if _, err := s.Resume(sb.Org, sb.ID); err != nil {
			// It stays suspended, and its owner can try again.
			e := api.AsError(err)
			s.note(sb.ID, "resume_failed", detail{"cause": e.Cause, "message": e.Message})
		}
	}
	return nil
}

// adopt tells the node of a suspended sandbox and the commands in flight in it.
func (s *Service) adopt(sb *store.Sandbox) error {
	from, err := s.manifest(sb.Checkpoint)
	if err != nil {
		return err
	}
	recs, err := s.cfg.Store.RunningExecs(sb.ID)
	if err != nil {
		return err
	}
	running := make([]node.RunningExec, len(recs))
	for i, rec := range recs {
		running[i] = node.RunningExec{ID: rec.ID, Timeout: rec.Timeout}
	}
	return s.cfg.Node.Adopt(sb.ID, NodeSpec(&sb.Spec, from), running)
}

// Close suspends every running sandbox, for the next Recover to resume.
func (s *Service) Close() error {
	s.mu.Lock()
	s.stop(errStopping)
	s.mu.Unlock()
	s.tasks.Wait()

	s.mu.Lock()
	all := slices.Collect(maps.Values(s.live))
	s.mu.Unlock()
	errs := make([]error, len(all))
	inParallel(len(all), func(i int) {
		l := all[i]
		l.expiry.Stop()
		if _, err := s.suspend(l.org, l.id, true); err != nil {
			errs[i] = fmt.Errorf("suspend %s: %w", l.id, err)
		}
	})
	return errors.Join(append(errs, s.cfg.Store.Sync())...)
}

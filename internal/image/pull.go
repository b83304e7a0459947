package image

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/image/source"
)

const (
	pullTimeout = time.Hour
	// retryWindow is how long the finished layers of an interrupted pull wait
	// for another attempt.
	retryWindow = 10 * time.Minute
)

// pull fetches ref, together with anyone else who is. It spares the download if
// the stored image still has the digest known.
func (s *Store) pull(ctx context.Context, org string, ref source.Name, known string) (*Image, error) {
	held, _, err := s.pulls.acquire(ctx, key{org, ref.Name()}, func(ctx context.Context) (*Image, error) {
		ctx, cancel := context.WithTimeout(ctx, pullTimeout)
		defer cancel()
		img, err := s.fetch(ctx, org, ref, known)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, api.Errorf(api.ProviderRegistry, "pulling %s took more than an hour; retry", ref).Wrap(err)
		}
		return img, typed(err)
	})
	if err != nil {
		return nil, err
	}
	defer held.release()
	held.forget() // from here on the record is the truth
	return held.value.clone(), nil
}

func (s *Store) fetch(ctx context.Context, org string, ref source.Name, known string) (*Image, error) {
	// A pull or an import may have finished since the caller looked.
	if rec, img := s.use(key{org, ref.Name()}); rec != nil {
		if rec.Imported || rec.Digest != known {
			return img, nil
		}
		img.Release()
	}
	login, err := s.login(ctx, org, ref)
	if err != nil {
		return nil, err
	}
	src, err := s.registries.Image(ctx, ref, login, known)
	if err != nil {
		return nil, err
	}
	if src == nil { // unchanged, though it may have been removed meanwhile
		return s.fetch(ctx, org, ref, "")
	}

	held, err := s.gather(ctx, org, src.Layers)
	if err != nil {
		if api.AsError(err).Cause == api.ProviderRegistry || ctx.Err() != nil {
			s.tasks.start(func() {
				defer releaseAll(held)
				select {
				case <-time.After(retryWindow):
				case <-s.tasks.ctx.Done():
				}
			})
		} else {
			releaseAll(held)
		}
		return nil, err
	}
	img, err := s.build(ctx, org, ref, src, held, false)
	if err == nil {
		s.evict()
	}
	return img, err
}

func (s *Store) login(ctx context.Context, org string, ref source.Name) (login source.Login, err error) {
	if s.opts.Credentials == nil {
		return login, nil
	}
	registry, err := Registry(ref.Context().RegistryStr())
	if err == nil {
		login.User, login.Password, err = s.opts.Credentials.RegistryLogin(ctx, org, registry)
	}
	return login, err
}

// refreshDue is true once for each TagAge, so an outage draws no storm of requests.
func (s *Store) refreshDue(rec *record, ref source.Name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if rec.Imported || source.Pinned(ref) || time.Since(rec.checked) < s.opts.TagAge {
		return false
	}
	rec.checked = time.Now()
	return true
}

// refresh replaces rec if its tag has moved. Any failure leaves it in use.
func (s *Store) refresh(rec *record, ref source.Name) {
	img, err := s.pull(s.tasks.ctx, rec.Org, ref, rec.Digest)
	if err == nil {
		img.Release()
	} else if s.tasks.ctx.Err() == nil {
		slog.Info("tag not refreshed", "org", rec.Org, "image", rec.Name, "error", err)
	}
}

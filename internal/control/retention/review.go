package retention

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/store"
	"github.com/numinous-sandbox/numinous/internal/wake"
)

const (
	tick = 500 * time.Millisecond
	// batch bounds the snapshots that one review changes, so that a long history
	// holds up no other.
	batch = 256
	// rest is how many times its own length a collection waits before the next.
	rest = 20
)

// Run reviews each sandbox when it is due and collects the store, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var collector sync.WaitGroup
	defer collector.Wait()
	collector.Go(func() { s.collect(ctx) })
	for wake.Sleep(ctx, tick) {
		if s.cfg.Due != nil {
			select {
			case <-s.cfg.Due:
			case <-ctx.Done():
				return
			}
		}
		if err := s.reviewDue(ctx); err != nil {
			slog.Warn("retention was not applied, and is tried again in a minute", "error", err)
		}
	}
}

const longCollection = 100 * time.Millisecond

func (s *Service) collect(ctx context.Context) {
	var last time.Time
	for pause := tick; wake.Sleep(ctx, pause); {
		pause = tick
		if !s.garbage.Swap(false) && time.Since(last) < s.cfg.CollectEvery && s.cfg.History.Room() == nil {
			continue
		}
		last = time.Now()
		if _, err := s.cfg.History.Collect(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("the store was not collected", "error", err)
			pause = s.cfg.CollectEvery
		}
		if time.Since(last) > longCollection {
			debug.FreeOSMemory() // its marks are several times the server's usual heap
		}
		pause = max(pause, min(rest*time.Since(last), s.cfg.CollectEvery))
	}
}

func (s *Service) reviewDue(ctx context.Context) error {
	for {
		due, err := s.cfg.Store.DueForReview(time.Now())
		if err != nil {
			return err
		}
		backlog := len(due) == store.MaxDue
		for _, id := range due {
			if ctx.Err() != nil {
				return nil
			}
			more, reviewErr := s.review(id)
			backlog, err = backlog || more, errors.Join(err, reviewErr)
		}
		if err != nil || !backlog {
			return err
		}
	}
}

// Apply brings a sandbox's history within its limits now.
func (s *Service) Apply(sandbox string) error {
	for {
		if more, err := s.review(sandbox); err != nil || !more {
			return err
		}
	}
}

// review does a batch of what a sandbox's limits ask for, and reports whether there is more.
func (s *Service) review(sandbox string) (more bool, err error) {
	s.reviewing.Lock()
	defer s.reviewing.Unlock()
	err = s.cfg.Store.Review(sandbox, func(sb *store.Sandbox) (time.Time, error) {
		snapshots, err := s.cfg.Store.KeptSnapshots(sandbox)
		if err != nil {
			return time.Time{}, err
		}
		now := time.Now()
		v := judge(s.cfg.Defaults, sb, snapshots, now)
		removed, removeErr := s.change(sandbox, v.remove, s.remove)
		stripped, stripErr := s.change(sandbox, v.strip, s.strip)
		var envsNeeded bool
		if err = s.settle(sb, v.expired); err == nil && (v.expired || sb.Expired) {
			envsNeeded, err = s.cfg.Store.ForgetEnvs(sandbox)
		}
		switch more = max(removed, stripped) == batch; {
		case more:
			v.next = now
		case removed < len(v.remove) || stripped < len(v.strip) || envsNeeded:
			// They are needed for now, and the longer that has been so, the longer it will be.
			v.next = sooner(v.next, now.Add(min(max(now.Sub(sb.CreatedAt)/8, tick), time.Hour)))
		}
		return v.next, errors.Join(removeErr, stripErr, err)
	})
	return more, err
}

// change passes to apply a batch of the checkpoints that nothing needs, and returns how many.
func (s *Service) change(sandbox string, ids []string, apply func([]string) error) (int, error) {
	if len(ids) == 0 {
		return 0, nil
	}
	ids, release := s.reserved.claim(ids)
	defer release()
	needed, err := s.cfg.Store.Needed(sandbox)
	if err == nil && s.cfg.History.Remote != nil {
		err = s.cfg.Store.NeededElsewhere(sandbox, needed)
	}
	if err != nil {
		return 0, err
	}
	if ids = slices.DeleteFunc(ids, func(id string) bool { return needed[id] }); len(ids) == 0 {
		return 0, nil
	}
	// The oldest go first, so the newest is still there for the next snapshot to follow.
	ids = ids[max(len(ids)-batch, 0):]
	defer s.garbage.Store(true)
	return len(ids), apply(ids)
}

func (s *Service) remove(ids []string) error {
	err := s.cfg.Store.DeleteSnapshots(ids)
	if err == nil {
		s.Drop(ids...)
	}
	return err
}

func (s *Service) strip(ids []string) error {
	for _, id := range ids {
		s.Cool(id)
		var m *history.Manifest
		err := s.cfg.History.DropMemory(id)
		if err == nil {
			m, err = s.cfg.History.Describe(id)
		}
		if errors.Is(err, pack.ErrDamaged) || errors.Is(err, history.ErrNotFound) {
			m, err = &history.Manifest{NoMemory: "its manifest is damaged"}, nil
		}
		if err == nil {
			err = s.cfg.Store.MarkDiskOnly(id, m.NoMemory, m.Digest, m.Stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// settle frees what an ended sandbox has beside its snapshots.
func (s *Service) settle(sb *store.Sandbox, expired bool) error {
	switch {
	case !sb.State.Ended() || sb.Expired:
		return nil
	case expired:
		// The output goes first: once the row says expired, nothing comes back for it.
		if err := errors.Join(s.cfg.Node.RemoveOutput(sb.ID), s.cfg.Store.Expire(sb.ID)); err != nil {
			return err
		}
		s.Drop(sb.Checkpoint)
		s.garbage.Store(true)
		return nil
	case sb.Checkpoint == "" || sb.Checkpoint == sb.Head:
		return nil
	}
	// The last disk of a sandbox that was suspended comes with memory that nothing can use.
	if m, err := s.cfg.History.Describe(sb.Checkpoint); err == nil && m.Memory != nil {
		_, err := s.change(sb.ID, []string{m.ID}, s.strip)
		return err
	}
	return nil
}

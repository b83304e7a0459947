package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/cluster"
	"github.com/numinous-sandbox/numinous/internal/control/sandboxes"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// forkBatch is how many children of a fork are worth one node's fetch of the checkpoint.
const forkBatch = 8

// scatter has nodes take count sandboxes between them, and offers what some decline to
// the others. Each take returns how many the node took, and why not more. It
// returns why some are left, or nil.
func (m *member) scatter(candidates []cluster.Candidate, need cluster.Need, count, batch int, take func(*store.Node, int) (int, error)) (refusal error) {
	var mu sync.Mutex
	for tries := 0; count > 0 && len(candidates) > 0 && tries < maxTries; tries++ {
		var takes sync.WaitGroup
		final := false
		for _, share := range cluster.Divide(candidates, count, batch) {
			m.directory.Placed(share.ID, need.Shape, share.Count)
			takes.Go(func() {
				took, err := take(share.Node, share.Count)
				mu.Lock()
				defer mu.Unlock()
				i := slices.IndexFunc(candidates, func(c cluster.Candidate) bool { return c.ID == share.ID })
				if count, candidates[i].Fits = count-took, max(candidates[i].Fits-took, 0); err == nil {
					return
				}
				if declined(err) {
					m.directory.Declined(share.ID, need.Shape, share.Count-took)
				}
				if candidates = slices.Delete(candidates, i, i+1); !final {
					refusal, final = err, !declined(err)
				}
			})
		}
		if takes.Wait(); final {
			break
		}
	}
	if count == 0 {
		return nil
	}
	return refusal
}

// spread starts the children of a fork: a small one's here, as far as there is
// room, and a large one's on many nodes at once.
func (w *Worker) spread(ctx context.Context, b sandboxes.Brood) (*api.Forked, error) {
	count := cmp.Or(b.Request.Count, len(b.Request.Each), 1)
	l := newLitter(b, count)
	take := func(n *store.Node, count int) (int, error) {
		places, share := l.deal(count)
		some, err := w.forkOn(ctx, n, share)
		return l.collect(places, some, err)
	}
	var refusal error
	except := ""
	if count <= forkBatch {
		took, err := take(w.Self, count)
		count, refusal, except = count-took, err, w.Self.ID
	}
	if count > 0 && (refusal == nil || declined(refusal)) {
		candidates, need, err := w.candidatesFor(b, except)
		if err == nil {
			err = w.scatter(candidates, need, count, forkBatch, take)
			refusal = err
		}
		refusal = cmp.Or(refusal, err)
	}
	return l.result(refusal)
}

// candidatesFor puts this node first, since it has the checkpoint.
func (w *Worker) candidatesFor(b sandboxes.Brood, except string) ([]cluster.Candidate, cluster.Need, error) {
	need, err := w.needOf(b.Parent.Org, b.Demand())
	if err != nil {
		return nil, need, err
	}
	need.Except, need.Holders = except, append(need.Holders, w.Self.ID)
	candidates, err := w.directory.Rank(need)
	return candidates, need, err
}

func (w *Worker) forkOn(ctx context.Context, n *store.Node, b sandboxes.Brood) (*api.Forked, error) {
	if n.ID == w.Self.ID {
		return w.control.Sandboxes.ForkHere(ctx, b)
	}
	if err := w.blobs.Flush(ctx); err != nil { // the checkpoint, and the output of commands that the children inherit
		return nil, errors.Join(err, cluster.ErrUnreached) // this node may still take them
	}
	return call(ctx, w.member, n, opFork, b)
}

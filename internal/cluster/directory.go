package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// staleAfter is the age at which a reader of the directory has it read again.
const staleAfter = 2 * time.Second

// Directory is a recent copy of the table of nodes. It reads nothing while nobody
// uses it, and keeps its last copy through an outage. Its records must not be changed.
type Directory struct {
	read    func() ([]store.Node, error)
	reading singleflight.Group

	mu      sync.Mutex
	readAt  time.Time
	nodes   []*store.Node
	byID    map[string]*store.Node
	pending map[string]news // by node
	fitness map[[2]plane.Traits]bool
}

// NewDirectory returns a directory of what read returns, oldest first.
func NewDirectory(read func() ([]store.Node, error)) *Directory {
	return &Directory{read: read, pending: map[string]news{}, fitness: map[[2]plane.Traits]bool{}}
}

// Refresh reads the table now.
func (d *Directory) Refresh() ([]*store.Node, error) {
	_, err, _ := d.reading.Do("", func() (any, error) {
		rows, err := d.read()
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.readAt = time.Now(); err == nil {
			d.replace(rows)
		}
		return nil, err
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.nodes, err
}

func (d *Directory) replace(rows []store.Node) {
	nodes, byID := make([]*store.Node, len(rows)), make(map[string]*store.Node, len(rows))
	for i := range rows {
		nodes[i], byID[rows[i].ID] = &rows[i], &rows[i]
	}
	// A heartbeat counts what was placed.
	for id := range d.pending {
		if was, now := d.byID[id], byID[id]; was == nil || now == nil || !now.SeenAt.Equal(was.SeenAt) {
			delete(d.pending, id)
		}
	}
	d.nodes, d.byID = nodes, byID
}

// Nodes returns the nodes and the replicas.
func (d *Directory) Nodes() []*store.Node {
	d.mu.Lock()
	nodes, stale := d.nodes, time.Since(d.readAt) > staleAfter
	d.mu.Unlock()
	if stale {
		nodes, _ = d.Refresh() // the last copy is better than none
	}
	return nodes
}

// Node returns a node, or nil.
func (d *Directory) Node(id string) *store.Node {
	d.Nodes()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byID[id]
}

// Silent reports whether a member has made no heartbeat for a lease, by this host's
// clock. It is a hint: nothing that must be safe compares two hosts' clocks.
func Silent(n *store.Node) bool { return time.Since(n.SeenAt) > n.Lease }

// Leader returns the id of the replica that does the cluster's chores: the oldest
// that is not silent. Two may briefly disagree, so every chore is safe to do twice.
func Leader(members []*store.Node) string {
	for _, n := range members {
		if n.Role == store.RoleControl && !Silent(n) {
			return n.ID
		}
	}
	return ""
}

var errNodeLost = errors.New("the node was lost")

// While returns a context that ends when a node has been fenced or has started
// again, since a connection to one that is cut off can hang for many minutes.
func (d *Directory) While(ctx context.Context, n *store.Node) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	watch := time.AfterFunc(time.Second, func() {
		for look := time.Tick(time.Second); ctx.Err() == nil; {
			if now := d.Node(n.ID); now == nil || now.Epoch > n.Epoch || now.Epoch == n.Epoch && !now.State.Alive() {
				cancel(errNodeLost)
			}
			select {
			case <-look:
			case <-ctx.Done():
			}
		}
	})
	return ctx, func() {
		watch.Stop()
		cancel(nil)
	}
}

// Package fleet makes one service of many control planes. A Worker is a node's part:
// it runs the sandboxes that it owns, straight against the shared database. A Replica
// answers what the database alone can, places new work, and passes the rest on.
// The oldest replica also moves the sandboxes of nodes that are dead or draining.
//
// Invariants: a sandbox has one owner at most, and gets another only when that has
// given it up or is dead. All that is to be done follows from rows, so any process
// may die at any point, and two may do the same chore at once.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"unique"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/cluster"
	"github.com/numinous-sandbox/numinous/internal/control"
	"github.com/numinous-sandbox/numinous/internal/control/sandboxes"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// The calls that a node answers.
const (
	opCreate   = cluster.Op[creation, *api.Sandbox]("create")
	opFork     = cluster.Op[sandboxes.Brood, *api.Forked]("fork")
	opTrial    = cluster.Op[store.NextTrial, cluster.None]("start-trial")
	opEnd      = cluster.Op[ending, cluster.None]("end")
	opSpend    = cluster.Op[spending, cluster.None]("spend")
	opActivity = cluster.Op[survey, []api.Activity]("activity")
	opFetch    = cluster.Op[string, cluster.None]("fetch")
	opHandOver = cluster.Op[move, cluster.None]("hand-over")
	opTakeOn   = cluster.Op[move, cluster.None]("take-on")
	opHold     = cluster.Op[store.NodeHold, int]("hold")
	opUnhold   = cluster.Op[store.NodeHold, cluster.None]("unhold")
)

// opBeat is the one that a replica answers, so that an idle node needs no connection to the database.
const opBeat = cluster.Op[beat, store.Standing]("beat")

type (
	creation struct {
		Org     string
		Request api.CreateSandbox
	}
	ending struct {
		Org, Sandbox string
		Cap          *api.Error // unless nil, the budget that it is stopped at
	}
	spending struct {
		Org, Sandbox string
		Report       *api.ReportSpend
	}
	survey struct {
		Org       string
		Sandboxes []string
	}
	move struct {
		Org, Sandbox, From string
		OnlyIdle           bool
	}
	beat struct {
		Epoch  int64
		Report store.Report
	}
)

// Config is what a member stands on.
type Config struct {
	Self      *store.Node
	Store     *store.Store
	Transport *cluster.Transport
	Marks     cluster.Marks
}

// member is what a Worker and a Replica share.
type member struct {
	Config
	directory *cluster.Directory

	// These are set before any request or call comes.
	control *control.Control
	history *history.Store

	savedMu sync.Mutex
	saved   map[string]plane.Traits // by checkpoint
}

func newMember(cfg Config) *member {
	return &member{Config: cfg, directory: cluster.NewDirectory(cfg.Store.Impatient().Nodes), saved: map[string]plane.Traits{}}
}

// call makes a call to a node, which ends if the node is lost.
func call[In, Out any](ctx context.Context, m *member, n *store.Node, op cluster.Op[In, Out], in In) (Out, error) {
	ctx, done := m.directory.While(ctx, n)
	defer done()
	return op.Call(ctx, m.Transport.Node(n), in)
}

// needOf completes what an org's sandbox needs of a node.
func (m *member) needOf(org string, d sandboxes.Demand) (need cluster.Need, err error) {
	need = cluster.Need{Shape: d.Shape, Plane: d.Plane, Checkpoint: d.Checkpoint}
	if d.Checkpoint != "" && !d.DiskOnly {
		if need.Saved, err = m.traitsOf(d.Checkpoint); err != nil {
			return need, err
		}
	}
	if d.Shape.VCPU > 0 {
		need.Holders, err = m.Store.Holders(org, d.Shape.VCPU, d.Shape.Memory)
	}
	return need, err
}

// traitsOf returns those of a checkpoint's memory. One that is unreadable has none,
// and the node that is asked for it says why.
func (m *member) traitsOf(checkpoint string) (plane.Traits, error) {
	const remembered = 4096
	m.savedMu.Lock()
	traits, ok := m.saved[checkpoint]
	m.savedMu.Unlock()
	if ok {
		return traits, nil
	}
	manifest, err := m.history.Describe(checkpoint)
	if errors.Is(err, history.ErrNotFound) || errors.Is(err, pack.ErrDamaged) {
		return traits, nil
	} else if err != nil {
		return traits, err
	}
	if memory := manifest.Memory; memory != nil {
		traits = plane.Traits{Runtime: memory.Runtime, CPUFeatures: unique.Make(memory.CPUFeatures).Value()}
		if memory.GPU != nil {
			traits.GPUDriver = memory.GPU.Driver
		}
	}
	m.savedMu.Lock()
	defer m.savedMu.Unlock()
	if len(m.saved) == remembered {
		clear(m.saved)
	}
	m.saved[checkpoint] = traits
	return traits, nil
}

// maxTries bounds the nodes that are asked for one thing.
const maxTries = 4

// place offers one sandbox to the best nodes for a need, until one does not decline.
func (m *member) place(need cluster.Need, offer func(*store.Node) error) error {
	candidates, err := m.directory.Rank(need)
	var refusal error
	for _, c := range candidates[:min(len(candidates), maxTries)] {
		m.directory.Placed(c.ID, need.Shape, 1)
		if err = offer(c.Node); !declined(err) {
			return err
		} else if errors.Is(err, cluster.ErrUnreached) {
			m.directory.Shun(c.ID)
		} else {
			m.directory.Declined(c.ID, need.Shape, 1)
			refusal = err // which says more than a silence
		}
	}
	return cmp.Or(refusal, err)
}

// declined reports a failure that did nothing, and that another node may not have.
func declined(err error) bool {
	return err != nil && (errors.Is(err, cluster.ErrUnreached) || api.AsError(err).Cause == api.ProviderCapacity)
}

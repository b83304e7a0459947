package cluster

import (
	"cmp"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/gpu/allot"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Need is what a sandbox asks of a node. The zero value fits any that is ready.
type Need struct {
	Shape plane.Shape
	// Plane, unless empty, must be on the node. Saved is of the memory to restore there, if there is any.
	Plane string
	Saved plane.Traits
	// Checkpoint and Holders are preferences: for a node that has the one at hand,
	// and for those that keep reserved room.
	Checkpoint string
	Holders    []string
	Except     string // a node to leave out
}

// A node's score is the share of it that is taken, plus these. The lowest wins.
const (
	jitter    = 0.02 // at most, so that replicas do not all choose the same
	warm      = -0.1
	reserved  = -10
	saidNo    = 2 // so it comes after every other that seems to have room
	noRoom    = 10
	noAnswers = 100
)

// news is what has been learnt of a node since its last heartbeat.
type news struct {
	vcpu              int // placed there, as is memory
	memory            int64
	declined, shunned bool
}

func (n news) plus(shape plane.Shape, count int) news {
	n.vcpu, n.memory = max(n.vcpu+count*shape.VCPU, 0), max(n.memory+int64(count)*shape.Memory, 0)
	return n
}

// Candidate is a node that could run a sandbox.
type Candidate struct {
	*store.Node
	// Fits is how many such sandboxes it seems to have room for. The node itself decides.
	Fits  int
	score float64
}

// Rank returns the nodes that could meet a need, best first, or says why none could.
func (d *Directory) Rank(need Need) ([]Candidate, error) {
	found, err := d.rank(d.Nodes(), need)
	if err != nil {
		nodes, _ := d.Refresh() // one may just have joined
		found, err = d.rank(nodes, need)
	}
	slices.SortFunc(found, func(a, b Candidate) int { return cmp.Compare(a.score, b.score) })
	return found, err
}

func (d *Directory) rank(nodes []*store.Node, need Need) (found []Candidate, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	refusal, furthest := api.Errorf(api.ProviderCapacity, "no node of the cluster is ready; retry, or ask its operator to add one"), 0
	for _, n := range nodes {
		if !Offered(n) || n.ID == need.Except {
			continue
		}
		if passed := d.filter(n, need); passed < len(refusals) {
			if passed >= furthest {
				refusal, furthest = &api.Error{Cause: api.ProviderCapacity, Message: refusals[passed]}, passed
			}
			continue
		}
		found = append(found, d.weigh(n, need))
	}
	if len(found) == 0 {
		return nil, refusal
	}
	return found, nil
}

// Offered reports whether a member is a node that takes work.
func Offered(n *store.Node) bool { return n.State == store.NodeReady && len(n.Planes) > 0 }

// refusals are for a need that passes only so many of the filters on any node.
var refusals = []string{
	"no node of the cluster has that plane; ask for another, or ask its operator to add one",
	"no node of the cluster has the runtime and the CPU features that the checkpoint was taken with; pack the template again, or fork only the disk",
	"no node of the cluster is that large; ask for less",
	`no node of the cluster has such cards, or can share them in that mode; "numinous gpu cards" lists what there is`,
	"no node with such cards has the NVIDIA driver that the device memory was saved under; pack the template again, or fork only the disk",
}

// filter returns how many of the filters a node passes.
func (d *Directory) filter(n *store.Node, need Need) int {
	has, ok := n.Planes[need.Plane]
	if need.Plane != "" && !ok {
		return 0
	}
	if pair := [2]plane.Traits{has, need.Saved}; need.Saved != (plane.Traits{}) && has != need.Saved {
		if _, known := d.fitness[pair]; !known {
			d.fitness[pair] = has.Restores(need.Saved)
		}
		if !d.fitness[pair] {
			return 1
		}
	}
	if need.Shape.VCPU > n.Report.VCPU || need.Shape.Memory > n.Report.Memory {
		return 2
	}
	if need.Shape.GPU.Count > 0 && allot.Check(n.Report.GPUs, need.Shape.GPU) != nil {
		return 3
	}
	if cards := n.Report.GPUs; need.Shape.GPU.Count > 0 && cmp.Or(need.Saved.GPUDriver, cards[0].Driver) != cards[0].Driver {
		return 4
	}
	return len(refusals)
}

func (d *Directory) weigh(n *store.Node, need Need) Candidate {
	r, pending := &n.Report, d.pending[n.ID]
	vcpu, memory := r.UsedVCPU+r.HeldVCPU+pending.vcpu, r.UsedMemory+r.HeldMemory+pending.memory
	c := Candidate{Node: n, Fits: math.MaxInt32}
	c.score = max(float64(vcpu)/float64(max(r.VCPU, 1)), float64(memory)/float64(max(r.Memory, 1))) + jitter*rand.Float64()
	if shape := need.Shape; shape.VCPU > 0 && shape.Memory > 0 {
		c.Fits = max(min((r.VCPU-vcpu)/shape.VCPU, int((r.Memory-memory)/shape.Memory)), 0)
	}
	if need.Shape.GPU.Count > 0 {
		c.Fits = min(c.Fits, allot.Fits(r.GPUs, need.Shape.GPU))
	}
	if r.DiskFull {
		c.Fits = 0
	}
	if slices.Contains(need.Holders, n.ID) {
		c.score, c.Fits = c.score+reserved, max(c.Fits, 1)
	} else if c.Fits == 0 {
		c.score += noRoom
	}
	if slices.Contains(r.Warm, need.Checkpoint) {
		c.score += warm
	}
	if pending.declined {
		c.score += saidNo
	}
	if Silent(n) || pending.shunned {
		c.score, c.Fits = c.score+noAnswers, 0
	}
	return c
}

// Placed counts sandboxes against a node until its next heartbeat does. A negative count
// takes back those that are still counted.
func (d *Directory) Placed(node string, shape plane.Shape, count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending[node] = d.pending[node].plus(shape, count)
}

// Declined takes back sandboxes that a node was offered and did not take. Until its
// next heartbeat, the others are asked first.
func (d *Directory) Declined(node string, shape plane.Shape, count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.pending[node].plus(shape, -count)
	now.declined = true
	d.pending[node] = now
}

// Shun makes a node that could not be reached the last choice, until its next heartbeat.
func (d *Directory) Shun(node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending[node] = news{shunned: true}
}

// Share is some sandboxes on one node.
type Share struct {
	*store.Node
	Count int
}

// Divide deals count sandboxes to the best candidates, a batch at a time and as far
// as each has room. What none seems to have room for is offered to the best.
func Divide(candidates []Candidate, count, batch int) (shares []Share) {
	dealt := make([]int, len(candidates))
	for last := -1; count > 0 && count != last; {
		last = count
		for i, c := range candidates {
			n := min(count, batch, c.Fits-dealt[i])
			dealt[i], count = dealt[i]+n, count-n
		}
	}
	for i, c := range candidates {
		if i == 0 {
			dealt[i] += count
		}
		if dealt[i] > 0 {
			shares = append(shares, Share{c.Node, dealt[i]})
		}
	}
	return shares
}

// Home returns the nodes that are ready, in an order that depends only on a key.
// So the work of one key finds the caches that it has filled before.
func (d *Directory) Home(key string) ([]Candidate, error) {
	found, err := d.Rank(Need{})
	for i, c := range found {
		h := fnv.New32a()
		h.Write([]byte(c.ID + key))
		if found[i].score = float64(h.Sum32()) / math.MaxUint32; c.Fits == 0 {
			found[i].score += noRoom
		}
	}
	slices.SortFunc(found, func(a, b Candidate) int { return cmp.Compare(a.score, b.score) })
	return found, err
}

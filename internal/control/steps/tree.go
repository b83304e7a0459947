package steps

import (
	"context"
	"slices"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// maxRelatives bounds both the ancestors in a tree, and the other sandboxes.
const maxRelatives = 2000

// Tree returns a sandbox's family of forks. One that is cut short still has the
// sandbox's ancestors, and the nearest of their descendants.
func (s *Service) Tree(ctx context.Context, org, id string) (*api.Tree, error) {
	if _, err := s.open(ctx, org, id); err != nil {
		return nil, err
	}
	var family []store.Relative
	tree, line := &api.Tree{SandboxID: id}, map[string]bool{}
	for next := id; next != "" && !tree.Truncated; {
		r, err := s.cfg.Store.Relative(org, next)
		if err != nil {
			return nil, err
		}
		family, line[r.ID], next = append(family, *r), true, r.ParentID
		tree.RootID, tree.Truncated = r.ID, next != "" && len(family) == maxRelatives
	}
	for i, room := 0, maxRelatives; i < len(family) && room >= 0; i++ {
		children, err := s.cfg.Store.Children(family[i].ID, room+2) // one may be on the line
		if err != nil {
			return nil, err
		}
		children = slices.DeleteFunc(children, func(r store.Relative) bool { return line[r.ID] })
		family, room = append(family, first(children, room)...), room-len(children)
		tree.Truncated = tree.Truncated || room < 0
	}
	if err := s.placeForks(family); err != nil {
		return nil, err
	}
	tree.Nodes = arrange(family, tree.RootID)
	return tree, nil
}

// placeForks finds the step that each fork was taken after.
func (s *Service) placeForks(family []store.Relative) error {
	heads := map[[2]string]*int64{}
	for i := range family {
		r := &family[i]
		origin := [2]string{r.ParentID, r.SnapshotID}
		if heads[origin] == nil && !r.Taken.IsZero() {
			head, err := s.cfg.Store.HeadAt(r.ParentID, r.Taken)
			if err != nil {
				return err
			}
			heads[origin] = &head
		}
		r.ParentSeq = heads[origin]
	}
	return nil
}

// arrange puts each sandbox before its descendants, and siblings in order of age.
func arrange(family []store.Relative, root string) (nodes []api.TreeNode) {
	slices.SortStableFunc(family, func(a, b store.Relative) int { return a.CreatedAt.Compare(b.CreatedAt) })
	children := map[string][]api.TreeNode{}
	for _, r := range family {
		if r.ID == root {
			children[""] = append(children[""], r.TreeNode)
		} else {
			children[r.ParentID] = append(children[r.ParentID], r.TreeNode)
		}
	}
	var add func(parent string, depth int)
	add = func(parent string, depth int) {
		for _, n := range children[parent] {
			n.Depth = depth
			nodes = append(nodes, n)
			add(n.ID, depth+1)
		}
	}
	add("", 0)
	return nodes
}

package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/store"
)

func addSnapshot(tb testing.TB, s *store.Store, sandbox, id string) *api.Snapshot {
	tb.Helper()
	snap := &api.Snapshot{ID: id, SandboxID: sandbox, CreatedAt: now}
	_, err := s.AddSnapshot(snap)
	check(tb, err)
	return snap
}

func TestLineageSurvivesDeletions(t *testing.T) {
	s, _ := open(t)
	random := rand.New(rand.NewPCG(1, 2))
	sandboxes := []string{add(t, s, sandbox("a")).ID}
	parents, heads, newest := map[string]string{}, map[string]string{}, map[string]string{}
	var kept []string
	for i := range 400 {
		id := sandboxes[random.IntN(len(sandboxes))]
		switch choice := random.IntN(20); {
		case len(kept) == 0 || choice < 12:
			snap := addSnapshot(t, s, id, fmt.Sprint("snap_", i))
			if snap.ParentID != heads[id] {
				t.Fatalf("%s has the parent %q, want %q", snap.ID, snap.ParentID, heads[id])
			}
			parents[snap.ID], heads[id], newest[id], kept = heads[id], snap.ID, snap.ID, append(kept, snap.ID)
		case choice < 14:
			heads[id] = kept[random.IntN(len(kept))]
			_, err := s.MoveSandbox(id, heads[id])
			check(t, err)
		case choice < 15:
			child := sandbox("a")
			child.Head = kept[random.IntN(len(kept))]
			child.SnapshotID, heads[child.ID] = child.Head, child.Head
			sandboxes = append(sandboxes, add(t, s, child).ID)
		default: // as retention does, it spares a live sandbox's head and its newest
			n := random.IntN(len(kept))
			if !slices.ContainsFunc(sandboxes, func(id string) bool { return heads[id] == kept[n] || newest[id] == kept[n] }) {
				check(t, s.DeleteSnapshots(kept[n:n+1]))
				kept = slices.Delete(kept, n, n+1)
			}
		}
	}
	for range 5000 {
		id, ancestor := kept[random.IntN(len(kept))], kept[random.IntN(len(kept))]
		up := id
		for up != "" && up != ancestor {
			up = parents[up]
		}
		if got, err := s.Descends(id, ancestor); got != (up != "") || err != nil {
			t.Fatalf("Descends(%s, %s) = %v, %v", id, ancestor, got, err)
		}
	}
}

func BenchmarkLongHistory(b *testing.B) {
	s, _ := open(b)
	id := add(b, s, sandbox("a")).ID
	for i := range 5000 {
		addSnapshot(b, s, id, fmt.Sprint("snap_", i))
	}
	for name, read := range map[string]func() (any, error){
		"lineage": func() (any, error) { return s.Descends("snap_4999", "snap_0") },
		"list":    func() (any, error) { return s.Snapshots("a", id, 500) },
		"review":  func() (any, error) { return s.KeptSnapshots(id) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := read()
				check(b, err)
			}
		})
	}
}

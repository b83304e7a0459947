package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/store"
)

var small = plane.Shape{VCPU: 2, Memory: 1 << 30}

func nodeWith(id string, usedVCPU int, change func(*store.Node)) store.Node {
	n := store.Node{
		ID: id, Role: store.RoleNode, State: store.NodeReady, Lease: time.Hour, SeenAt: time.Now(),
		Planes: map[string]plane.Traits{"gvisor": {Runtime: "v1", CPUFeatures: "sse avx"}},
		Report: store.Report{VCPU: 100, UsedVCPU: usedVCPU, Memory: 1 << 40},
	}
	if change != nil {
		change(&n)
	}
	return n
}

func directoryOf(nodes ...store.Node) *Directory {
	return NewDirectory(func() ([]store.Node, error) { return nodes, nil })
}

func TestPlacement(t *testing.T) {
	d := directoryOf(
		nodeWith("empty", 0, nil),
		nodeWith("warm", 5, func(n *store.Node) { n.Report.Warm = []string{"snap"} }),
		nodeWith("vm", 20, func(n *store.Node) { n.Planes["microvm"] = plane.Traits{} }),
		nodeWith("wide", 30, func(n *store.Node) { n.Planes["gvisor"] = plane.Traits{Runtime: "v1", CPUFeatures: "avx512 avx sse"} }),
		nodeWith("newer", 40, func(n *store.Node) { n.Planes["gvisor"] = plane.Traits{Runtime: "v2", CPUFeatures: "sse avx"} }),
		nodeWith("full", 99, nil),
		nodeWith("silent", 0, func(n *store.Node) { n.SeenAt = time.Time{} }),
		nodeWith("draining", 0, func(n *store.Node) { n.State = store.NodeDraining }),
		nodeWith("starting", 0, func(n *store.Node) { n.Planes = nil }),
	)
	saved := func(runtime, features string) Need {
		return Need{Shape: small, Plane: "gvisor", Saved: plane.Traits{Runtime: runtime, CPUFeatures: features}}
	}
	for _, c := range []struct {
		need Need
		want string
	}{
		{Need{Shape: small}, "empty warm vm wide newer full silent"},
		{Need{Shape: small, Checkpoint: "snap", Except: "vm"}, "warm empty wide newer full silent"},
		{Need{Shape: small, Holders: []string{"full"}}, "full empty warm vm wide newer silent"},
		{Need{Shape: small, Plane: "microvm"}, "vm"},
		{saved("v1", "sse"), "empty warm vm wide full silent"},
		{saved("v1", "sse avx512"), "wide"},
		{saved("v2", "sse avx"), "newer"},
		{saved("v3", "sse"), refusals[1]},
		{Need{Plane: "other"}, refusals[0]},
		{Need{Plane: "microvm", Shape: plane.Shape{VCPU: 101}}, refusals[2]},
	} {
		found, err := d.Rank(c.need)
		var got []string
		for _, n := range found {
			got = append(got, n.ID)
		}
		if err != nil && !api.AsError(err).Retryable {
			got = []string{api.AsError(err).Message}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("for %+v:\n got %v\nwant %s", c.need, got, c.want)
		}
	}
	if _, err := directoryOf().Rank(Need{}); !api.AsError(err).Retryable {
		t.Errorf("a cluster without nodes refuses for good: %v", err)
	}
}

func TestDeviceMemoryGoesToItsDriver(t *testing.T) {
	on := func(driver string) store.Node {
		return nodeWith(driver, 0, func(n *store.Node) { n.Report.GPUs = []api.GPUCard{{Type: "H100", Driver: driver, Use: api.CardFree}} })
	}
	d, shape := directoryOf(on("580"), on("590"), nodeWith("plain", 0, nil)), small
	shape.GPU = plane.GPUShare{Mode: api.GPUDedicated, Type: "H100", Count: 1}
	for driver, want := range map[string]int{"": 2, "590": 1, "570": 0} {
		found, err := d.Rank(Need{Shape: shape, Plane: "gvisor", Saved: plane.Traits{Runtime: "v1", GPUDriver: driver}})
		if len(found) != want || want == 1 && found[0].ID != driver || want == 0 && api.AsError(err).Message != refusals[4] {
			t.Errorf("for driver %q: %v, %v", driver, found, err)
		}
	}
}

func TestABurstIsNotSentToOneNode(t *testing.T) {
	d, placed := directoryOf(nodeWith("a", 0, nil), nodeWith("b", 0, nil)), map[string]int{}
	for range 100 {
		found, _ := d.Rank(Need{Shape: small})
		d.Placed(found[0].ID, small, 1)
		placed[found[0].ID]++
	}
	if placed["a"] != 50 {
		t.Errorf("two nodes with room for 50 got %v", placed)
	}
}

func TestANodeThatDeclinedIsAskedLaterAndKeepsItsRoom(t *testing.T) {
	d := directoryOf(nodeWith("empty", 0, nil), nodeWith("busy", 90, nil), nodeWith("full", 99, nil))
	d.Nodes()
	d.Placed("empty", small, 50)
	d.Declined("empty", small, 40)
	found, err := d.Rank(Need{Shape: small})
	got := ""
	for _, c := range found {
		got += fmt.Sprint(c.ID, c.Fits, " ")
	}
	if want := "busy5 empty40 full0 "; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestDivide(t *testing.T) {
	candidates := []Candidate{{Node: &store.Node{ID: "a"}, Fits: 20}, {Node: &store.Node{ID: "b"}, Fits: 3}, {Node: &store.Node{ID: "c"}, Fits: 20}}
	for count, want := range map[int]string{8: "a8", 10: "a8b2", 30: "a16b3c11", 50: "a27b3c20"} {
		got := ""
		for _, share := range Divide(candidates, count, 8) {
			got += fmt.Sprint(share.ID, share.Count)
		}
		if got != want {
			t.Errorf("%d are divided as %s, want %s", count, got, want)
		}
	}
}

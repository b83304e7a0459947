package node_test

import (
	"fmt"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
)

// template returns a checkpoint in which /f holds text, and a process is running.
func (h *host) template(text string) *history.Manifest {
	h.t.Helper()
	spec := specOf(h.image)
	spec.Shape.Disk += int64(len(h.ended)+1) << 20 // a shape of its own, so that the image is not in demand
	_, err := h.Start(h.t.Context(), "build", spec)
	h.check(err)
	defer h.destroy("build", false)
	h.sh("build", "echo "+text+" >/f; sleep 1000 & echo $! >/pid", "")
	return h.checkpoint("build")
}

func (h *host) awaitPooled(n int) {
	h.t.Helper()
	h.eventually(fmt.Sprint(n, " machines are pooled"), func() bool { return h.Capacity().Pooled >= n })
}

func TestWarmTemplate(t *testing.T) {
	h := newHost(t, node.Config{})
	template := h.template("packed")
	h.Warm(template, shape)
	for i := range 4 {
		h.awaitPooled(1)
		id := fmt.Sprint("copy", i)
		if origin := h.start(id, template); origin != node.Pooled {
			t.Errorf("%s was %s", id, origin)
		}
		h.sh(id, "kill $(cat /pid) && cat /f; echo changed >/f", "packed")
		h.destroy(id, false)
	}
	h.awaitPooled(4)

	other := specOf(template)
	other.Shape.VCPU++
	if origin, err := h.Start(t.Context(), "other", other); err != nil || origin != node.Restored {
		t.Errorf("another shape: %s, %v", origin, err)
	}
	h.sh("other", "nproc", "2")
	h.destroy("other", false)

	h.Cool(template)
	h.eventually("the copies are gone", func() bool { return h.alive() == 0 })
	own := template.Packs[len(template.Packs)-1].ID
	h.check(h.config.History.Delete(template.ID))
	h.eventually("the template's pack is released", func() bool { return h.config.History.Packs.Holders(own) == 0 })
}

func TestImageInDemandIsPooled(t *testing.T) {
	h := newHost(t, node.Config{})
	h.start("a", h.image)
	h.start("b", h.image)
	h.awaitPooled(1)
	if origin := h.start("c", history.FromDisk(h.image.Org, h.image.Snapshot())); origin != node.Pooled {
		t.Errorf("the third was %s", origin)
	}
}

func TestFullPoolMakesRoom(t *testing.T) {
	h := newHost(t, node.Config{PoolSize: 2})
	older, newer := h.template("older"), h.template("newer")
	h.Warm(older, shape)
	h.awaitPooled(2)
	h.Warm(newer, shape)
	h.eventually("a copy is replaced", func() (started bool) {
		h.locked(func() { started = len(h.machines) == 5 })
		return started && h.Capacity().Pooled == 2
	})
	if n := h.alive(); n != 2 {
		t.Errorf("%d machines in a pool of 2", n)
	}
	for id, from := range map[string]*history.Manifest{"older": older, "newer": newer} {
		if origin := h.start(id, from); origin != node.Pooled {
			t.Errorf("%s was %s", id, origin)
		}
		h.sh(id, "cat /f", id)
	}
}

func TestDeadCopyIsNotHandedOut(t *testing.T) {
	h := newHost(t, node.Config{PoolSize: 1})
	template := h.template("packed")
	h.Warm(template, shape)
	h.awaitPooled(1)
	_, err := h.machines[1].Destroy(t.Context())
	h.check(err)
	h.start("a", template)
	h.sh("a", "cat /f", "packed")
}

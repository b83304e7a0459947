package node_test

import (
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node"
)

func TestFailedClaimIsTriedAgain(t *testing.T) {
	h := newHost(t, noPool)
	h.badClaims.Store(1)
	h.startWith("a", h.image, node.PerExec)
	h.sh("a", ": >/work", "")
	h.eventually("the machine is claimed", func() bool { return h.machines[0].claim.Load() == "a" })
}

func TestWorkWaitsUntilItWouldOutliveACrash(t *testing.T) {
	h := newHost(t, noPool)
	h.slowClaims.Store(true)
	h.startWith("command", h.image, node.Manual)
	h.sh("command", ": >/work", "")
	if h.machines[0].claim.Load() != "command" {
		t.Error("a command ran in a machine that was not claimed")
	}

	h.startWith("upload", h.image, node.Manual)
	files, err := h.Files("upload")
	h.check(err)
	_, err = files.WriteFile(t.Context(), guest.File{Path: "/work"}, guest.WriteOptions{}, strings.NewReader("work"))
	h.check(err)
	if h.machines[1].claim.Load() != "upload" {
		t.Error("a file was written in a machine that was not claimed")
	}

	h.startWith("port", h.image, node.Manual)
	if _, err := h.Connect(t.Context(), "port", 80, nil); err == nil {
		t.Error("a port that nothing listens on took a connection")
	}
	if h.machines[2].claim.Load() != "port" {
		t.Error("a port was tried in a machine that was not claimed")
	}
}

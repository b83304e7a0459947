package node_test

import (
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node"
)

func TestOutputIsCapped(t *testing.T) {
	h := newHost(t, node.Config{PoolSize: -1, MaxOutput: 1 << 20})
	h.start("a", h.image)
	got := h.wait(h.exec("a", guest.Command{Line: "head -c 20M /dev/zero && echo done >&2"}))
	if want := (node.Result{Size: [2]int64{1 << 20, 5}, Cut: [2]bool{true, false}, Usage: got.Usage}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	_, err := h.Output(t.Context(), "a", "../b", guest.Stdout, 0, false)
	h.wantCause(err, api.Validation)
}

func TestCommandsAtOnceAreLimited(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	h.check(h.machines[0].Pause(t.Context())) // so that none ends
	for range 1024 {
		h.exec("a", guest.Command{Line: "true"})
	}
	_, err := h.Exec("a", "another", guest.Command{Line: "true"})
	h.wantCause(err, api.UserProcessLimit)
}

func TestCancel(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	e := h.begin("a", guest.Command{Line: "echo started; sleep 1000"})
	h.suspend("a")
	h.wantCause(h.Cancel(t.Context(), "a", e.ID), api.WrongState)
	h.resume("a")
	for range 2 {
		h.check(h.Cancel(t.Context(), "a", e.ID))
	}
	r := h.wait(e)
	if h.wantCause(r.Err, api.UserCancelled); r.ExitCode != 137 {
		t.Errorf("exit code %d", r.ExitCode)
	}
}

func TestTimeoutDoesNotRelyOnTheGuest(t *testing.T) {
	t.Parallel()
	h := newHost(t, noPool)
	h.start("a", h.image)
	h.check(h.machines[0].Pause(t.Context()))
	h.wantCause(h.wait(h.exec("a", guest.Command{Timeout: time.Millisecond})).Err, api.UserTimeout)
}

func TestMemoryHogDiesAlone(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	r := h.wait(h.exec("a", guest.Command{Argv: []string{"python3", "-c", "a = []\nwhile True: a.append(b'x' * (1 << 20))"}}))
	if h.wantCause(r.Err, api.UserOOM); r.ExitCode != 137 {
		t.Errorf("exit code %d", r.ExitCode)
	}
	h.eventually("the kill is reported", func() (reported bool) {
		h.locked(func() { reported = len(h.ooms) > 0 })
		return reported
	})
	if r := h.wait(h.exec("a", guest.Command{Line: "kill -9 $$"})); r.ExitCode != 137 || r.Err != nil {
		t.Errorf("a plain kill: %+v", r)
	}
}

func TestForkBomb(t *testing.T) {
	h := newHost(t, noPool)
	h.start("a", h.image)
	r := h.wait(h.exec("a", guest.Command{Shell: "bash", Line: "f() { f | f & }; f; while :; do :; done", Timeout: 2 * time.Second}))
	h.wantCause(r.Err, api.UserTimeout)
	h.eventually("commands run again", func() bool {
		return h.wait(h.exec("a", guest.Command{Line: "sleep 0 | sleep 0"})).ExitCode == 0
	})
}

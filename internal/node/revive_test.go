package node_test

import (
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/node"
)

func TestRevive(t *testing.T) {
	for name, crash := range map[string]func(h *host, at *history.Manifest, running []node.RunningExec){
		"the machine dies": func(h *host, _ *history.Manifest, _ []node.RunningExec) {
			_, err := h.machines[0].Destroy(h.t.Context())
			h.check(err)
			h.eventually("the death is reported", func() (died bool) {
				h.locked(func() { died = h.died["a"] != nil })
				return died
			})
		},
		"the host reboots": func(h *host, at *history.Manifest, running []node.RunningExec) {
			h.suspend("a")
			h.check(h.Close())
			h.open()
			h.check(h.Adopt("a", specOf(at), running))
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, noPool)
			h.start("a", h.image)
			// It writes more than the agent keeps both before and after the checkpoint.
			const size = 1 << 20
			inFlight := h.exec("a", guest.Command{Line: "head -c 1M /dev/zero; " + until("/go") + "cat /out; cat /err >&2; " + until("/end") + "exit 7"})
			printed := func(n int64) {
				h.eventually("the command prints", func() bool { return h.OutputSize("a", inFlight.ID)[guest.Stdout] == n })
			}
			printed(size)
			at := h.checkpoint("a")
			h.sh("a", "yes lost | head -c 2M >/out; echo lost >/err; touch /go", "")
			printed(3 * size)
			later := h.begin("a", guest.Command{Line: "echo later; sleep 1000"})

			crash(h, at, []node.RunningExec{inFlight.RunningExec, later.RunningExec})
			_, err := h.Revive(t.Context(), "a", at)
			h.check(err)
			printed(size)
			h.sh("a", "printf 'lost\\nfound' >/out; touch /err /go /end", "")

			out := h.output("a", inFlight.ID, guest.Stdout)
			if rest := strings.TrimLeft(out, "\x00"); rest != "lost\nfound" || len(out)-len(rest) != size {
				t.Errorf("%d bytes, ending in %.40q", len(out), rest)
			}
			if got := h.output("a", inFlight.ID, guest.Stderr) + h.output("a", later.ID, guest.Stdout); got != "later\n" {
				t.Errorf("got %q", got)
			}
			h.locked(func() {
				if r := h.ended[inFlight.ID][0]; r.ExitCode != 7 || r.Size != [2]int64{int64(len(out)), 0} {
					t.Errorf("got %+v", r)
				}
				h.wantCause(h.ended[later.ID][0].Err, api.ProviderInfra)
			})
			codes := map[string]int{}
			for _, s := range h.flushed("a").steps {
				codes[s.Exec] = s.ExitCode
			}
			if codes[inFlight.ID] != 7 || codes[later.ID] != -1 {
				t.Errorf("the steps ended with %v", codes)
			}
		})
	}
}

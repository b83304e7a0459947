package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func TestASpinningSandboxLosesWeightUntilItStops(t *testing.T) {
	s := ownServer(t, "--pool-size", "0", "--parked", "0")
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyOff})
	cgroups, _ := inCgroups(t, s, "*")
	weighsLess := func() bool {
		return slices.ContainsFunc(cgroups, func(dir string) bool {
			for file, usual := range map[string]string{"cpu.shares": "1024\n", "cpu.weight": "100\n"} {
				if weight, err := os.ReadFile(filepath.Join(dir, file)); err == nil && string(weight) != usual {
					return true
				}
			}
			return false
		})
	}
	eventually(t, "it has the usual weight", func() bool { return !weighsLess() })
	spinner := b.start("while :; do :; done")
	eventually(t, "it gives way", weighsLess)
	must(b.c.Cancel(t.Context(), spinner.ID))(t)
	eventually(t, "it has the usual weight again", func() bool { return !weighsLess() })
}

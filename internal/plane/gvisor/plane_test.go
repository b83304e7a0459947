package gvisor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/gvisortest"
	"github.com/numinous-sandbox/numinous/internal/plane/planetest"
)

func TestMain(m *testing.M) { planetest.Main(m) }

// With Audit, every checkpoint of the suite is held to a full compare.
func TestContract(t *testing.T) {
	planetest.Run(t, gvisortest.Open(t, gvisor.Config{Parked: 1, Audit: true}))
}

func TestHostThatCannotTrackWrites(t *testing.T) {
	planetest.RandomPrograms(t, gvisortest.Open(t, gvisor.Config{FullCompare: true}))
}

func TestForksShareMemory(t *testing.T) {
	for name, config := range map[string]gvisor.Config{"tracked": {Audit: true}, "compared": {FullCompare: true}} {
		t.Run(name, func(t *testing.T) {
			planetest.SharedMemory(t, gvisortest.Open(t, config), func() int64 { return memoryFiles(t) })
		})
	}
}

func TestFreedPagesAreZero(t *testing.T) {
	planetest.FreedPagesAreZero(t, gvisortest.Open(t, gvisor.Config{Audit: true}))
}

// memoryFiles sums the memory files of this process's machines.
func memoryFiles(t *testing.T) (held int64) {
	links, err := filepath.Glob("/proc/self/fd/*")
	planetest.Check(t, err)
	for _, link := range links {
		var file unix.Stat_t
		if target, _ := os.Readlink(link); strings.Contains(target, "numinous-memory") && unix.Stat(link, &file) == nil {
			held += file.Blocks * 512
		}
	}
	return held
}

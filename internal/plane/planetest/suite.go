package planetest

import (
	"slices"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// Run holds p, which keeps its checkpoints in the store of Image, to the contract,
// or only to the cases that are named.
func Run(t *testing.T, p plane.Plane, only ...string) {
	for _, c := range []struct {
		name string
		test func(*testing.T, plane.Plane)
	}{
		{"Pause", testPause},
		{"Destroy", testDestroy},
		{"DestroyDuringCheckpoint", testDestroyDuringCheckpoint},
		{"Link", testLink},
		{"Streams", testStreams},
		{"ProcessEvents", testProcessEvents},
		{"HeldStart", testHeldStart},
		{"Usage", testUsage},
		{"CapturesOverlap", testCapturesOverlap},

		{"ForksDiverge", testForksDiverge},
		{"OnlyChangesAreStored", testOnlyChangesAreStored},
		{"CheckpointWhileLoading", testCheckpointWhileLoading},
		{"WaitsAreNotInterrupted", testWaitsAreNotInterrupted},
		{"TransfersAreNotCutShort", testTransfersAreNotCutShort},
		{"DiskOnly", testDiskOnly},
		{"MachineOutlivesItsCheckpoint", testMachineOutlivesItsCheckpoint},
		{"RefusedCheckpoints", testRefusedCheckpoints},
		{"DeletedButOpen", testDeletedButOpen},
		{"Connections", testConnections},
		{"NestedNetwork", testNestedNetwork},
		{"TimeAndEntropy", testTimeAndEntropy},
		{"RandomPrograms", RandomPrograms},
		{"EverydayTools", testEverydayTools},
		{"FilesMatchLinux", testFilesMatchLinux},

		{"Shape", testShape},
		{"MemoryLimit", testMemoryLimit},
		{"ProcessLimit", testProcessLimit},
		{"DiskLimit", testDiskLimit},

		{"MountsAreCheckpointed", testMountsAreCheckpointed},
		{"MountsAreCollected", testMountsAreCollected},
		{"MountLimits", testMountLimits},
	} {
		if len(only) == 0 || slices.Contains(only, c.name) {
			t.Run(c.name, func(t *testing.T) { c.test(t, p) })
		}
	}
}

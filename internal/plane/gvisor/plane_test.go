package gvisor_test

import (
	"testing"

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

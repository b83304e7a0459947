package guest_test

import (
	"testing"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/gvisortest"
	"github.com/numinous-sandbox/numinous/internal/plane/planetest"
)

// diskSize is small, so that a test can fill it.
const diskSize = 64 << 20

func TestMain(m *testing.M) { planetest.Main(m) }

// boot starts a real machine on the test image.
func boot(tb testing.TB) (*guest.Client, *planetest.Guest) {
	tb.Helper()
	_, image := planetest.Image(tb)
	shape := planetest.Shape
	shape.Disk = diskSize
	g := planetest.Start(tb, gvisortest.Open(tb, gvisor.Config{}), plane.Spec{Shape: shape, From: image})
	return g.Client, g
}

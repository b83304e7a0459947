// Package gvisortest opens a real gVisor plane for tests.
package gvisortest

import (
	"crypto/rand"
	"testing"

	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor"
	"github.com/numinous-sandbox/numinous/internal/plane/planetest"
)

// Open completes c with the binaries in bin/ and the store of planetest.Image.
// The plane is closed when the test ends.
func Open(tb testing.TB, c gvisor.Config) *gvisor.Plane {
	tb.Helper()
	var err error
	c.Runtime, err = harness.Path("bin/numinous-runtime")
	planetest.Check(tb, err)
	c.Guest, err = harness.Path("bin/numinous-guest")
	planetest.Check(tb, err)
	c.History, _ = planetest.Image(tb)
	c.Name = "test-" + rand.Text()
	p, err := gvisor.Open(c)
	planetest.Check(tb, err)
	tb.Cleanup(func() { planetest.Check(tb, p.Close()) })
	return p
}

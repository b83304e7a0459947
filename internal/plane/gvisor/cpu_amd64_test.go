package gvisor_test

import (
	_ "embed"
	"strconv"
	"testing"

	"gvisor.dev/gvisor/pkg/cpuid"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/gvisortest"
	"github.com/numinous-sandbox/numinous/internal/plane/planetest"
)

//go:embed testdata/processor.py
var processor string

// A trapped CPUID would lack FSGSBASE.
func TestGuestAsksTheProcessorItself(t *testing.T) {
	g := planetest.Boot(t, gvisortest.Open(t, gvisor.Config{}))
	g.Serve(processor)
	if new(cpuid.Native).Query(cpuid.In{Eax: 0xd}).Eax>>10 != 0 { // a host with AMX or APX
		g.WantAnswer("features() >> 32+24 & 1", "0")
		return
	}
	host := new(cpuid.Native).Query(cpuid.In{Eax: 7})
	g.WantAnswer("features()", strconv.FormatUint(uint64(host.Edx)<<32|uint64(host.Ebx), 10))

	// Systrap has its own use for GS, which a program that sees FSGSBASE may set.
	g.Ask("write_gs(0x1234000)")
	g.WantAnswer("hex(read_gs())", "0x1234000")
	g.Restore(g.Save()).WantAnswer("hex(read_gs())", "0x1234000")
}

package gvisor

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
)

func TestCheckpointsNeedInstructionsThatGVisorLeavesOut(t *testing.T) {
	var processor cpuid.CPUInfo
	processor.Enable(cpuid.AVXIFMA, cpuid.FRED) // no program can use the second
	if got, want := allFeatures("fpu avx2", &processor), "fpu avx2 avxifma"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

package gvisor

import (
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// unlisted are instructions that a guest can find with CPUID, and that gVisor's flags leave out.
var unlisted = []cpuid.FeatureID{
	cpuid.AVX10, cpuid.AVX512IFMA, cpuid.AVXIFMA, cpuid.AVXNECONVERT, cpuid.AVXVNNIINT8, cpuid.AVXVNNIINT16,
	cpuid.CMPCCXADD, cpuid.SM3_X86, cpuid.SM4_X86,
}

// allFeatures returns gVisor's flags, and those of the rest that the processor has.
func allFeatures(flags string, processor *cpuid.CPUInfo) string {
	for _, feature := range unlisted {
		if processor.Has(feature) {
			flags += " " + strings.ToLower(feature.String())
		}
	}
	return flags
}

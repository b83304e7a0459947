package sentry

import (
	"fmt"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/seccomp"
)

// exposeCPU lets the processor answer the guest's CPUID, as it does on hosts that cannot
// trap that. Glibc asks dozens at every start. Worse, the host turns the trap on and off
// at each switch between guest and kernel, which in a virtual machine triples its cost.
//
// It returns the features that a guest can then see, and gVisor has no name for.
func exposeCPU() (unnamed []string, err error) {
	if cpu.X86.HasAMXTile { // which gVisor cannot run, and hides
		return nil, nil
	}
	if native := new(cpuid.Native); native.Query(cpuid.In{}).Eax >= 7 {
		newest := native.Query(cpuid.In{Eax: 7, Ecx: 1})
		for word, bits := range []uint32{newest.Eax, newest.Ebx, newest.Ecx, newest.Edx} {
			for bit := range 32 {
				if bits>>bit&1 == 1 {
					unnamed = append(unnamed, fmt.Sprintf("7.1.%d", 32*word+bit))
				}
			}
		}
	}
	trapping := seccomp.MakeSyscallRules(map[uintptr]seccomp.SyscallRule{
		unix.SYS_ARCH_PRCTL: seccomp.PerArg{seccomp.EqualTo(linux.ARCH_SET_CPUID)},
	})
	program := seccomp.Program{
		RuleSets: []seccomp.RuleSet{{Rules: trapping, Action: seccomp.ReturnError.Code(uint16(unix.ENODEV))}},
		Options:  seccomp.ProgramOptions{DefaultAction: seccomp.Allow, BadArchAction: seccomp.Allow},
	}
	filter, _, err := program.Build()
	if err != nil {
		return nil, err
	}
	return unnamed, seccomp.SetFilter(filter)
}

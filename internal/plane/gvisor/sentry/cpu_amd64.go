package sentry

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/seccomp"
)

// exposeCPU lets the processor answer the guest's CPUID, as it does on hosts that cannot
// trap that. Glibc asks dozens at every start. Worse, the host turns the trap on and off
// at each switch between guest and kernel, which in a virtual machine triples its cost.
func exposeCPU() error {
	const saveArea, firstUnknown = 0xd, 10
	if new(cpuid.Native).Query(cpuid.In{Eax: saveArea}).Eax>>firstUnknown != 0 {
		return nil // the trap hides registers that gVisor cannot save, such as those of AMX and APX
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
		return err
	}
	return seccomp.SetFilter(filter)
}

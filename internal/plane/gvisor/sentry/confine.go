package sentry

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
	"gvisor.dev/gvisor/pkg/seccomp"
	"gvisor.dev/gvisor/pkg/sentry/platform"
	"gvisor.dev/gvisor/runsc/boot/filter/config"

	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
	"github.com/numinous-sandbox/numinous/internal/plane/pagetable"
)

const nobody = 65534

// confine leaves the process no privilege, and no file but a /proc of its own
// processes, and the devices of its cards. The server started it in namespaces of its own.
func confine(g *gpu) error {
	const (
		root  = "/proc" // any directory that every host has
		inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	)
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"detach mounts", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") }},
		{"mount root", func() error { return unix.Mount("none", root, "tmpfs", inert, "mode=0755,size=4k") }},
		{"make /proc", func() error { return os.Mkdir(root+"/proc", 0o555) }},
		{"mount /proc", func() error { return unix.Mount("none", root+"/proc", "proc", inert|unix.MS_RDONLY, "subset=pid") }},
		{"expose the cards", func() error { return g.expose(root) }},
		{"chroot", func() error { return unix.Chroot(root) }},
		{"chdir", func() error { return unix.Chdir("/") }},
		{"setgroups", func() error { return syscall.Setgroups(nil) }},
		{"setgid", func() error { return syscall.Setgid(nobody) }},
		{"setuid", func() error { return syscall.Setuid(nobody) }},
		// The platform traces its own children, which a change of user forbids.
		{"allow tracing", func() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) }},
	} {
		if err := step.do(); err != nil {
			return os.NewSyscallError(step.name, err)
		}
	}
	return nil
}

// filterSyscalls installs the seccomp filter, and returns it if it had to be compiled.
func filterSyscalls(p platform.Platform, g *gpu, compiled []byte) ([]byte, error) {
	if compiled != nil {
		filter, err := bpf.ParseBytecode(compiled)
		if err != nil {
			return nil, err
		}
		return nil, seccomp.SetFilter(filter)
	}
	// These are runsc's rules at their strictest, which let it open no file and no socket.
	options := config.Options{Platform: p.SeccompInfo(), ControllerFD: ipc.RejoinFD, VendorSyscalls: config.HostVendorSyscalls()}
	allowed, denied := config.Rules(options)
	allowed.Add(unix.SYS_PWRITEV, seccomp.MatchAll{})
	allowed.Add(unix.SYS_RECVMSG, seccomp.PerArg{seccomp.AnyValue{}, seccomp.AnyValue{}, seccomp.EqualTo(ipc.ReadFlags)})
	allowed.Add(unix.SYS_GETRUSAGE, seccomp.PerArg{seccomp.EqualTo(unix.RUSAGE_SELF)})
	for _, request := range pagetable.Ioctls {
		allowed.Add(unix.SYS_IOCTL, seccomp.PerArg{seccomp.NonNegativeFD{}, seccomp.EqualTo(request)})
	}
	g.allow(allowed)
	program := seccomp.Program{
		RuleSets: []seccomp.RuleSet{{Rules: denied}, {Rules: allowed, Action: seccomp.Allow}},
		Options:  config.SeccompOptions(options),
	}
	filter, _, err := program.Build()
	if err != nil {
		return nil, err
	}
	return bpf.ToBytecode(filter), seccomp.SetFilter(filter)
}

package sentry

import (
	"fmt"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/cgroup2fs"
	"gvisor.dev/gvisor/pkg/sentry/inet"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/limits"
	"gvisor.dev/gvisor/pkg/sentry/loader"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/diskfs"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

const (
	hostname  = "sandbox"
	agentName = "numinous-guest"
)

// capabilities are root's in the guest: those that Docker gives by default,
// which is what images are built for.
var capabilities = auth.CapabilitySetOfMany([]linux.Capability{
	linux.CAP_AUDIT_WRITE, linux.CAP_CHOWN, linux.CAP_DAC_OVERRIDE, linux.CAP_FOWNER, linux.CAP_FSETID,
	linux.CAP_KILL, linux.CAP_MKNOD, linux.CAP_NET_BIND_SERVICE, linux.CAP_NET_RAW, linux.CAP_SETFCAP,
	linux.CAP_SETGID, linux.CAP_SETPCAP, linux.CAP_SETUID, linux.CAP_SYS_CHROOT,
})

// boot makes a new kernel on the disk, with the agent as its one process.
func (s *sentry) boot(m *ipc.Machine, backing diskfs.Backing) error {
	k := s.kernel
	if err := s.initKernel(m.Shape); err != nil {
		return fmt.Errorf("start the kernel: %w", err)
	}
	if err := backing.Disk.ForgetAll(); err != nil { // files that were deleted but open
		return err
	}
	users := k.RootUserNamespace()
	files, err := limits.NewLinuxLimitSet()
	if err != nil {
		return err
	}
	files.SetUnchecked(limits.NumberOfFiles, limits.Limit{Cur: 1 << 20, Max: 1 << 20})
	args := kernel.CreateProcessArgs{
		Argv: []string{agentName, plane.GatewayAddr.String(), hostname},
		Envv: []string{"GOMAXPROCS=1"},
		Credentials: auth.NewUserCredentials(auth.RootKUID, auth.RootKGID, nil, &auth.TaskCapabilities{
			PermittedCaps: capabilities, EffectiveCaps: capabilities, BoundingCaps: capabilities,
		}, users),
		FDTable: k.NewFDTable(), Umask: 0o022, Limits: files, MaxSymlinkTraversals: linux.MaxSymlinkTraversals,
		UTSNamespace: k.RootUTSNamespace(), IPCNamespace: k.RootIPCNamespace(), PIDNamespace: k.RootPIDNamespace(),
	}
	ctx := args.NewContext(k)
	defer args.FDTable.DecRef(ctx)

	top, err := s.mountRoot(ctx, backing, &args)
	if err != nil {
		return err
	}
	defer top.DecRef(ctx)
	if args.File, err = s.openAgent(ctx, top.Mount(), m.Agent); err != nil {
		return fmt.Errorf("open the agent: %w", err)
	}
	defer args.File.DecRef(ctx)
	if err := s.giveDescriptors(ctx, top, args.FDTable); err != nil {
		return err
	}
	_, _, err = k.CreateProcess(args)
	return err
}

func (s *sentry) initKernel(shape plane.Shape) error {
	vdso, err := loader.PrepareVDSO(s.memory.MemoryFile)
	if err != nil {
		return err
	}
	clock, clockPage := kernel.NewTimekeeper(), kernel.NewVDSOParamPage(s.memory.MemoryFile, vdso.ParamsFileRange())
	clock.SetClocks(s.clocks, clockPage)
	s.network.kernel, s.network.clock = s.kernel, clock
	stack, err := s.network.newStack()
	if err != nil {
		return err
	}
	if err := s.network.ConfigureNetwork(stack); err != nil {
		return err
	}
	users := auth.NewRootUserNamespace()
	return s.kernel.Init(kernel.InitKernelArgs{
		FeatureSet: cpuFeatures(), ApplicationCores: uint(shape.VCPU),
		Timekeeper: clock, Vdso: vdso, VdsoParams: clockPage,
		RootUserNamespace:    users,
		RootNetworkNamespace: inet.NewRootNamespace(stack, s.network, users),
		RootUTSNamespace:     kernel.NewUTSNamespace(hostname, "", users),
		RootIPCNamespace:     kernel.NewIPCNamespace(users),
		RootPIDNamespace:     kernel.NewRootPIDNamespace(users),
		Cgroup2FSInit:        cgroup2fs.NewFilesystem,
		SignalUnkillable:     kernel.SignalUnkillableLinux,
	})
}

// openAgent puts the agent on the disk without a name, so that the guest cannot
// remove it and a checkpoint keeps the one that it was booted with.
func (s *sentry) openAgent(ctx context.Context, mount *vfs.Mount, program pack.Span) (*vfs.FileDescription, error) {
	file, err := s.root.Disk.Create(0, "", disk.Attr{Mode: linux.S_IFREG | 0o555}, "")
	if err != nil {
		return nil, err
	}
	if err := s.root.Disk.SetContents(file.Ino, program.Size, disk.Extent{Len: program.Size, Pack: program.ID}); err != nil {
		return nil, err
	}
	return s.root.OpenUnnamed(ctx, mount, agentName, file.Ino)
}

// giveDescriptors opens /dev/null as 0, 1 and 2, and the listener as 3.
func (s *sentry) giveDescriptors(ctx context.Context, top vfs.VirtualDentry, table *kernel.FDTable) error {
	null, err := s.kernel.VFS().OpenAt(ctx, auth.CredentialsFromContext(ctx), pathIn(top, "/dev/null"), &vfs.OpenOptions{Flags: linux.O_RDWR})
	if err != nil {
		return err
	}
	defer null.DecRef(ctx)
	listener, err := newChannel(ctx, s.kernel.VFS(), ipc.StreamsFD)
	if err != nil {
		return err
	}
	defer listener.DecRef(ctx)
	_, err = table.NewFDs(ctx, 0, []*vfs.FileDescription{null, null, null, listener}, kernel.FDFlags{})
	return err
}

package sentry

import (
	"runtime"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/abi"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/gomaxprocs"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/sched"
	_ "gvisor.dev/gvisor/pkg/sentry/syscalls/linux" // the system call table
	"gvisor.dev/gvisor/pkg/sentry/usage"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/savable"
)

// limitProcess applies the parts of a shape that are not in a saved kernel.
func limitProcess(shape plane.Shape) {
	gomaxprocs.SetBase(min(max(shape.VCPU, 2), runtime.NumCPU()))
	usage.MinimumTotalMemoryBytes, usage.MaximumTotalMemoryBytes = uint64(shape.Memory), uint64(shape.Memory)
	tmpfs.SetTotalHostMem(uint64(shape.Memory))

	table, _ := kernel.LookupSyscallTable(abi.Linux, arch.Host)
	var forking atomic.Int64
	for number, call := range table.Table {
		switch fork := call.Fn; call.Name {
		case "clone", "clone3", "fork", "vfork":
			call.Fn = func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
				defer forking.Add(-1)
				// The agent is exempt, so that a full sandbox can still be looked into.
				k := t.Kernel()
				if forking.Add(1)+int64(k.RootPIDNamespace().NumTasks()) > int64(shape.Processes) && t.ThreadGroup() != k.GlobalInit() {
					return 0, nil, linuxerr.EAGAIN
				}
				return fork(t, number, args)
			}
			table.Table[number] = call
		}
	}
	table.Init()
}

// reshape shows a restored guest its new shape. gVisor has no call for this.
func (s *sentry) reshape(shape plane.Shape) error {
	k := s.kernel
	mounts := k.GlobalInit().Leader().MountNamespace()
	ctx := vfs.WithMountNamespace(k.SupervisorContext(), mounts)
	top := mounts.Root(ctx)
	defer top.DecRef(ctx)
	if err := s.resizeShm(ctx, top, shape.Memory/2); err != nil {
		return err
	}

	cores := uint(shape.VCPU)
	if k.ApplicationCores() == cores {
		return nil
	}
	savable.Set(k, "applicationCores", cores)
	for _, t := range k.RootPIDNamespace().Tasks() {
		if err := t.SetCPUMask(sched.NewFullCPUSet(cores)); err != nil {
			return err
		}
	}
	return s.remountSys(ctx, top)
}

func (s *sentry) resizeShm(ctx context.Context, top vfs.VirtualDentry, size int64) error {
	shm, err := s.kernel.VFS().GetDentryAt(ctx, s.superuser(), pathIn(top, shmPath), &vfs.GetDentryOptions{})
	if err != nil {
		return err
	}
	defer shm.DecRef(ctx)
	savable.Set(shm.Mount().Filesystem().Impl(), "maxSizeInPages", uint64(size)>>hostarch.PageShift)
	return nil
}

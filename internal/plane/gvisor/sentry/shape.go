package sentry

import (
	"runtime"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/gomaxprocs"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel/sched"
	"gvisor.dev/gvisor/pkg/sentry/usage"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
)

// limitProcess applies the parts of a shape that are not in a saved kernel.
func (s *sentry) limitProcess(shape plane.Shape) {
	gomaxprocs.SetBase(min(max(shape.VCPU, 2), runtime.NumCPU()))
	usage.MinimumTotalMemoryBytes, usage.MaximumTotalMemoryBytes = uint64(shape.Memory), uint64(shape.Memory)
	tmpfs.SetTotalHostMem(uint64(shape.Memory))
	s.wrapSyscalls(shape.Processes)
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
	*reach.Field[*uint](k, "applicationCores") = cores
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
		return nil //nolint:nilerr // a guest with Docker may unmount it
	}
	defer shm.DecRef(ctx)
	if shm.Mount().Filesystem().FilesystemType().Name() != tmpfs.Name {
		return nil
	}
	*reach.Field[*uint64](shm.Mount().Filesystem().Impl(), "maxSizeInPages") = uint64(size) >> hostarch.PageShift
	return nil
}

package sentry

import (
	gocontext "context"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/overlay"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/state"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/diskfs"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
)

// grantAll gives the agent every capability, and so each command that root runs from
// now on. Containers need them. They reach no further than this kernel.
func (s *sentry) grantAll() {
	s.pause() // or a new thread could copy the old ones
	defer s.unpause()
	for _, t := range s.kernel.RootPIDNamespace().Tasks() {
		if t.ThreadGroup() == s.kernel.GlobalInit() {
			creds := t.Credentials().Fork()
			creds.PermittedCaps, creds.EffectiveCaps, creds.BoundingCaps = auth.AllCapabilities, auth.AllCapabilities, auth.AllCapabilities
			reach.Field[*auth.AtomicPtrCredentials](t, "creds").Store(creds)
		}
	}
}

// namespaceOf returns a new namespace whose root lies on an empty file system, as
// on Linux. pivot_root refuses a root that has no parent.
func (s *sentry) namespaceOf(ctx context.Context, root *vfs.Mount) (*vfs.MountNamespace, error) {
	v, creds := s.kernel.VFS(), s.superuser()
	namespace, err := v.NewMountNamespace(ctx, creds, "rootfs", tmpfs.Name, &vfs.MountOptions{ReadOnly: true, Locked: true}, s.kernel)
	if err != nil {
		return nil, err
	}
	bottom := namespace.Root(ctx)
	defer bottom.DecRef(ctx)
	return namespace, v.ConnectMountAt(vfs.WithMountNamespace(ctx, namespace), creds, root, pathIn(bottom, "/"))
}

// diskOverlay is gVisor's overlay, with our disks among its upper layers. gVisor lists
// the file systems that have whiteouts and trusted attributes by name, and trusts the
// choice of an internal mount.
type diskOverlay struct{ overlay.FilesystemType }

// GetFilesystem implements vfs.FilesystemType.
func (o *diskOverlay) GetFilesystem(ctx context.Context, v *vfs.VirtualFilesystem, creds *auth.Credentials, source string, opts vfs.GetFilesystemOptions) (*vfs.Filesystem, *vfs.Dentry, error) {
	opts.InternalMount = onDisk(ctx, v, creds, vfs.GenericParseMountOptions(opts.Data)["upperdir"])
	return o.FilesystemType.GetFilesystem(ctx, v, creds, source, opts)
}

func onDisk(ctx context.Context, v *vfs.VirtualFilesystem, creds *auth.Credentials, dir string) bool {
	root := vfs.RootFromContext(ctx)
	defer root.DecRef(ctx)
	op := following(root, dir)
	if t := kernel.TaskFromContext(ctx); t != nil && !op.Path.Absolute {
		op.Start = t.FSContext().WorkingDirectory()
		defer op.Start.DecRef(ctx)
	}
	found, err := v.GetDentryAt(ctx, creds, op, &vfs.GetDentryOptions{})
	if err != nil {
		return false
	}
	defer found.DecRef(ctx)
	_, ours := found.Mount().Filesystem().Impl().(*diskfs.Filesystem)
	return ours
}

func (*diskOverlay) StateTypeName() string                     { return "sentry.diskOverlay" }
func (*diskOverlay) StateFields() []string                     { return nil }
func (*diskOverlay) StateSave(state.Sink)                      {}
func (*diskOverlay) StateLoad(gocontext.Context, state.Source) {}

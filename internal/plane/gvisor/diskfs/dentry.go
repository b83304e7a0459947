package diskfs

import (
	"strings"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/fspath"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/disk"
)

// cachedDentries is how many names are looked up between trims of the cache.
const cachedDentries = 16 << 10

// dentry is one name of an inode. It implements vfs.DentryImpl.
type dentry struct {
	vfsd  vfs.Dentry
	inode *inode
	// refs counts children too. At zero the dentry is merely cached, and may be
	// used only under Filesystem.mu. It is -1 once destroyed.
	refs atomicbitops.Int64

	parent   *dentry
	name     string
	children map[string]*dentry // guarded by Filesystem.mu
}

func asDentry(d *vfs.Dentry) *dentry { return d.Impl().(*dentry) }

// newDentry returns an unreferenced dentry, not yet among parent's children.
func (fs *Filesystem) newDentry(parent *dentry, name string, a disk.Attr) *dentry {
	i := fs.inodes[uint64(a.Ino)]
	if i == nil {
		i = &inode{fs: fs, ino: uint64(a.Ino), kind: a.Type(), size: a.Size}
		fs.inodes[i.ino] = i
	}
	i.dentries++
	d := &dentry{inode: i, parent: parent, name: name}
	d.vfsd.Init(d)
	if parent != nil {
		parent.IncRef()
	}
	return d
}

// child returns the dentry for a name in d.
func (d *dentry) child(name string) (*dentry, error) {
	if c, ok := d.children[name]; ok {
		return c, nil
	}
	a, err := d.inode.fs.Disk.Lookup(d.inode.id(), name)
	if err != nil {
		return nil, errno(err)
	}
	return d.cache(name, a), nil
}

func (d *dentry) cache(name string, a disk.Attr) *dentry {
	fs := d.inode.fs
	fs.lookedUp++
	// The name may be a slice of a much longer path.
	c := fs.newDentry(d, strings.Clone(name), a)
	d.adopt(c)
	return c
}

func (d *dentry) adopt(c *dentry) {
	if d.children == nil {
		d.children = map[string]*dentry{}
	}
	d.children[c.name] = c
}

// move gives d a new place, once it has been taken out of its old one.
func (d *dentry) move(parent *dentry, name string) {
	fs := d.inode.fs
	parent.IncRef()
	d.parent.refs.Add(-1) // it had a child, so it is not deleted
	fs.ancestryMu.Lock()
	d.parent, d.name = parent, name
	fs.ancestryMu.Unlock()
	parent.adopt(d)
}

func (fs *Filesystem) trim(ctx context.Context) {
	fs.root.trim(ctx)
	for _, i := range fs.inodes {
		if i.dentries == 0 && !i.pinned() {
			delete(fs.inodes, i.ino)
		}
	}
	fs.lookedUp = 0
}

func (d *dentry) trim(ctx context.Context) {
	for name, c := range d.children {
		if c.trim(ctx); c.destroy(ctx) {
			delete(d.children, name)
		}
	}
	if len(d.children) == 0 {
		d.children = nil
	}
}

// destroy ends d if nothing refers to it. The caller holds Filesystem.mu.
func (d *dentry) destroy(ctx context.Context) bool {
	if !d.refs.CompareAndSwap(0, -1) {
		return false
	}
	i := d.inode
	if i.dentries--; i.dentries == 0 && d.vfsd.IsDead() {
		if a, err := i.attr(); err == nil && a.Nlink == 0 {
			i.watches.HandleDeletion(ctx)
			delete(i.fs.inodes, i.ino)
			if err := i.fs.Disk.Forget(i.id()); err != nil {
				log.Warningf("free inode %d: %v", i.ino, err)
			}
		}
	}
	if p := d.parent; p != nil && p.refs.Add(-1) == 0 && p.vfsd.IsDead() {
		p.destroy(ctx)
	}
	return true
}

// IncRef implements vfs.DentryImpl.
func (d *dentry) IncRef() { d.refs.Add(1) }

// TryIncRef implements vfs.DentryImpl.
func (d *dentry) TryIncRef() bool {
	for {
		refs := d.refs.Load()
		if refs <= 0 || d.refs.CompareAndSwap(refs, refs+1) {
			return refs > 0
		}
	}
}

// DecRef implements vfs.DentryImpl.
func (d *dentry) DecRef(ctx context.Context) {
	if d.refs.Add(-1) == 0 && d.vfsd.IsDead() {
		d.inode.fs.mu.Lock()
		defer d.inode.fs.mu.Unlock()
		d.destroy(ctx)
	}
}

// InotifyWithParent implements vfs.DentryImpl.
func (d *dentry) InotifyWithParent(ctx context.Context, events, cookie uint32, et vfs.EventType) {
	if d.inode.isDir() {
		events |= linux.IN_ISDIR
	}
	deleted := d.vfsd.IsDead()
	if parent, name := d.place(); parent != nil {
		parent.inode.watches.Notify(ctx, name, events, cookie, et, deleted)
	}
	d.inode.watches.Notify(ctx, "", events, cookie, et, deleted)
}

// Watches implements vfs.DentryImpl.
func (d *dentry) Watches() *vfs.Watches { return &d.inode.watches }

// OnZeroWatches implements vfs.DentryImpl. The next trim notices.
func (*dentry) OnZeroWatches(context.Context) {}

// LandlockSlot implements vfs.DentryImpl.
func (d *dentry) LandlockSlot() vfs.LandlockSlot { return &d.inode.landlock }

// WriteCount implements vfs.WriteCounter.
func (d *dentry) WriteCount() *vfs.WriteCount { return &d.inode.executing }

func (d *dentry) place() (parent *dentry, name string) {
	d.inode.fs.ancestryMu.RLock()
	defer d.inode.fs.ancestryMu.RUnlock()
	return d.parent, d.name
}

// within reports whether d is top or lies beneath it.
func (d *dentry) within(top *vfs.Dentry) (found bool) {
	d.inode.fs.WalkAncestors(&d.vfsd, func(a *vfs.Dentry) bool {
		found = a == top
		return !found
	})
	return found
}

// WalkAncestors implements vfs.FilesystemImpl.
func (fs *Filesystem) WalkAncestors(from *vfs.Dentry, visit func(*vfs.Dentry) bool) {
	fs.ancestryMu.RLock()
	defer fs.ancestryMu.RUnlock()
	for d := asDentry(from); d != nil && visit(&d.vfsd); {
		d = d.parent
	}
}

// IsDescendant implements vfs.FilesystemImpl.
func (*Filesystem) IsDescendant(root, vd vfs.VirtualDentry) bool {
	return asDentry(vd.Dentry()).within(root.Dentry())
}

// PrependPath implements vfs.FilesystemImpl.
func (fs *Filesystem) PrependPath(_ context.Context, root, vd vfs.VirtualDentry, b *fspath.Builder) error {
	var err error = vfs.PrependPathAtNonMountRootError{}
	mount := vd.Mount()
	fs.WalkAncestors(vd.Dentry(), func(d *vfs.Dentry) bool {
		switch {
		case mount == root.Mount() && d == root.Dentry():
			err = vfs.PrependPathAtVFSRootError{}
		case mount != nil && d == mount.Root():
			err = nil
		case asDentry(d).parent != nil:
			b.PrependComponent(asDentry(d).name)
			return true
		}
		return false
	})
	return err
}

package builder

import (
	"context"
	"fmt"
	"path"
	"strings"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image/dockerfile"
	"github.com/numinous-sandbox/numinous/internal/image/fileop"
	"github.com/numinous-sandbox/numinous/internal/image/layer"
)

// mkdir has no recipe for a directory that is there.
func (b *build) mkdir(ctx context.Context, at state, op *dockerfile.Mkdir) (*recipe, error) {
	var there disk.Attr
	err := b.read(ctx, at.Snapshot, func(r *fileop.Reader) (err error) {
		if there, err = r.FS.Resolve(op.Path, true); fileop.Absent(err) {
			return nil
		}
		return err
	})
	if err != nil || there.IsDir() {
		return nil, err
	}
	return &recipe{produce: func() (*history.Manifest, error) {
		return b.edit(ctx, at.Snapshot, func(e *fileop.Editor) error {
			owner, err := e.Owner(op.Owner)
			if err == nil {
				_, _, err = e.MkdirAll(op.Path, owner)
			}
			return err
		})
	}}, nil
}

// copying is a COPY or an ADD in progress.
type copying struct {
	*build
	op      *dockerfile.Copy
	from    state
	options fileop.CopyOptions
	fetched map[dockerfile.Source]state
}

func (b *build) copy(ctx context.Context, at state, op *dockerfile.Copy) (_ *recipe, err error) {
	c := &copying{build: b, op: op, fetched: map[dockerfile.Source]state{}}
	if c.from, err = b.source(ctx, op.From); err != nil {
		return nil, err
	}
	if c.options.Chmod, err = fileop.ParseChmod(op.Chmod); err != nil {
		return nil, err
	}
	if c.options.Excluded, err = matcher(op.Excludes); err != nil {
		return nil, err
	}
	r := &recipe{produce: func() (*history.Manifest, error) {
		return b.edit(ctx, at.Snapshot, func(e *fileop.Editor) error { return c.into(ctx, e) })
	}}
	for _, src := range op.Sources {
		var input state
		switch {
		case src.Path != "":
			input.id, err = b.digest(ctx, c.from, src.Path, op.Excludes)
		case src.URL != "" && src.Checksum == "": // only its contents tell whether it has changed
			input, err = c.fetch(ctx, src)
		}
		if err != nil {
			return nil, err
		}
		r.inputs = append(r.inputs, input.id)
	}
	return r, nil
}

// digest hashes the files that a pattern matches. A plain path must match one.
func (b *build) digest(ctx context.Context, in state, pattern string, excludes []string) (string, error) {
	return b.digests.get(keyOf(b.Org, in.id, pattern, excludes), func() (string, error) {
		excluded, err := matcher(excludes)
		if err != nil {
			return "", err
		}
		var parts []string
		err = b.read(ctx, in.Snapshot, func(r *fileop.Reader) error {
			found, err := r.Find(pattern)
			if err == nil && len(found) == 0 && !fileop.HasWildcards(pattern) {
				return failed("there is no %.256q to copy; check the path, and that .dockerignore does not leave it out", pattern)
			}
			for _, f := range found {
				digest, err := r.Digest(f.Attr, excluded)
				if err != nil {
					return err
				}
				parts = append(parts, f.Path, digest)
			}
			return err
		})
		return keyOf(fmt.Sprintf("%q", parts)), err // JSON would lose the bytes of a name that is not UTF-8
	})
}

func (c *copying) into(ctx context.Context, e *fileop.Editor) error {
	owner, err := e.Owner(c.op.Chown)
	if err != nil {
		return err
	}
	// Only the files of a stage, or in an archive, have owners worth keeping.
	if c.op.Chown != "" || c.op.From == nil {
		c.options.Owner = &owner
	}
	for _, src := range c.op.Sources {
		from, pattern := c.from, src.Path
		if src.Path == "" {
			if from, err = c.fetch(ctx, src); err != nil {
				return err
			}
			pattern = "*"
		}
		if err := c.read(ctx, from.Snapshot, func(r *fileop.Reader) error { return c.matches(ctx, e, r, pattern, src.Unpack) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *copying) matches(ctx context.Context, e *fileop.Editor, r *fileop.Reader, pattern string, unpack bool) error {
	found, err := r.Find(pattern)
	if err != nil {
		return err
	}
	for _, f := range found {
		dest := c.op.Dest
		if c.op.Parents {
			dest = path.Join(dest, belowPivot(pattern, f.Path))
		} else if len(found) > 1 || len(c.op.Sources) > 1 {
			dest += "/"
		}
		if unpack && f.Type() == syscall.S_IFREG && layer.IsArchive(r.Open(f.Attr)) {
			err = c.unpack(ctx, e, r, f)
		} else {
			err = e.Copy(r, f, dest, c.options)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// belowPivot leaves out of a path as many directories as its pattern has before a "/./".
func belowPivot(pattern, name string) string {
	before, _, ok := strings.Cut(pattern, "/./")
	if before = path.Join("/", before); !ok || before == "/" {
		return name
	}
	parts := strings.Split(name, "/")
	return path.Join(parts[min(strings.Count(before, "/")+1, len(parts)):]...)
}

func (c *copying) unpack(ctx context.Context, e *fileop.Editor, r *fileop.Reader, archive fileop.File) error {
	members, err := c.extract(ctx, r.Open(archive.Attr))
	if err != nil {
		return err
	}
	defer members.Release()
	options := c.options
	// An archive need not list its directories, and then says nothing of them.
	if options.KeepDirs = true; c.op.Chown == "" {
		options.Owner = nil
	}
	return c.copyDisk(ctx, e, members.Snapshot, c.op.Dest, options)
}

// copyDisk copies all that a disk holds into a directory.
func (b *build) copyDisk(ctx context.Context, e *fileop.Editor, from disk.Snapshot, dest string, options fileop.CopyOptions) error {
	return b.read(ctx, from, func(r *fileop.Reader) error {
		top, err := r.FS.Stat(disk.RootIno)
		if err != nil {
			return err
		}
		return e.Copy(r, fileop.File{Attr: top}, dest, options)
	})
}

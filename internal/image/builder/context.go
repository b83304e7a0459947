package builder

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/image/dockerfile"
	"github.com/numinous-sandbox/numinous/internal/image/fileop"
	"github.com/numinous-sandbox/numinous/internal/image/layer"
)

const (
	maxIgnoreFile   = 1 << 20
	maxContextPacks = 32
)

// Context is the files that a build may copy. It lasts until Release, or a restart.
type Context struct {
	state
	Release func()

	kept *api.KeptContext // its name in the cache, if it has one
	sent bool             // or else it came from there
	base *Context         // if what was sent is only changes to this
}

// Receive stores a context: a tar, plain or compressed. No bytes stand for the one
// that is kept, if that is given, or for an empty one.
func (b *Builder) Receive(ctx context.Context, org string, archive io.Reader, kept *api.KeptContext) (*Context, error) {
	if kept != nil && kept.Base != "" {
		return b.receiveChanges(ctx, org, archive, kept)
	} else if kept != nil && len(kept.Removed) > 0 {
		return nil, api.Errorf(api.Validation, "kept_context.removed needs a base to remove from; give that too")
	}
	r := bufio.NewReader(archive)
	switch _, err := r.Peek(1); {
	case errors.Is(err, io.EOF) && kept != nil:
		return b.recall(org, kept)
	case errors.Is(err, io.EOF):
		return &Context{Release: func() {}}, nil
	case err != nil:
		return nil, err
	}
	c, err := b.extract(ctx, r)
	if e, ok := errors.AsType[*api.Error](err); ok && e.Cause == api.UserImageInvalid {
		return nil, failed("the build's context cannot be read: %s", e.Message)
	} else if err != nil {
		return nil, err
	}
	c.kept, c.sent = kept, true
	return c, nil
}

func (b *Builder) receiveChanges(ctx context.Context, org string, archive io.Reader, kept *api.KeptContext) (*Context, error) {
	base, err := b.recall(org, &api.KeptContext{Name: kept.Name, Version: kept.Base})
	if err != nil {
		return nil, err
	}
	changes, err := b.Receive(ctx, org, archive, nil)
	if err != nil {
		base.Release()
		return nil, err
	}
	release := func() {
		changes.Release()
		base.Release()
	}
	return &Context{state: changes.state, Release: release, kept: kept, sent: true, base: base}, nil
}

func contextKey(kept *api.KeptContext) string {
	return keyOf(&api.KeptContext{Name: kept.Name, Version: kept.Version})
}

func (b *Builder) recall(org string, kept *api.KeptContext) (*Context, error) {
	m, release, err := b.acquire(org, contextKey(kept))
	if m == nil {
		return nil, cmp.Or(err, error(api.Errorf(api.WrongState, "the build cache does not have that version of the context; send all of it with the request")))
	}
	return &Context{state: stateOf(m), Release: release, kept: kept}, nil
}

// keepContext puts the context in the cache if it has a name, or notes its use.
func (b *build) keepContext(ctx context.Context) error {
	c := b.Context
	if c.kept == nil {
		return nil
	} else if !c.sent {
		b.used = append(b.used, contextKey(c.kept))
		return nil
	}
	m, err := b.wholeContext(ctx)
	if err != nil {
		return err
	}
	c.state = stateOf(m) // as later builds will know it, so that they find its digests
	return b.record(contextKey(c.kept), m, api.BuildCacheEntry{Kind: api.CachedContext, Description: c.kept.Name, SizeBytes: m.Disk.Used})
}

// wholeContext makes a checkpoint of what was sent, on top of its base if it has one.
func (b *build) wholeContext(ctx context.Context) (*history.Manifest, error) {
	c := b.Context
	if c.base == nil {
		return b.store(c.Snapshot, c.Root.Used)
	}
	m, err := b.edit(ctx, c.base.Snapshot, func(e *fileop.Editor) error {
		if err := removeAll(e, slices.Sorted(slices.Values(c.kept.Removed))); err != nil {
			return err
		}
		return b.copyDisk(ctx, e, c.Snapshot, "/", fileop.CopyOptions{})
	})
	if err != nil || !scattered(m) {
		return m, err
	}
	return b.edit(ctx, disk.Snapshot{}, func(e *fileop.Editor) error {
		return b.copyDisk(ctx, e, m.Snapshot(), "/", fileop.CopyOptions{})
	})
}

// scattered reports whether changes have left a context in too many packs, or in
// packs that mostly hold what it has lost.
func scattered(m *history.Manifest) bool {
	var held int64
	for _, sp := range m.Packs {
		held += sp.Size
	}
	return len(m.Packs) > maxContextPacks || held > 2*m.Disk.Used
}

// removeAll takes names that come before those under them.
func removeAll(e *fileop.Editor, names []string) error {
	for _, name := range slices.Backward(names) {
		if err := e.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) extract(ctx context.Context, archive io.Reader) (*Context, error) {
	snap, digest, err := layer.Extract(ctx, b.history.Packs, archive, layer.Limits{Size: image.MaxSize, Entries: image.MaxEntries})
	if err != nil {
		return nil, typed(ctx, err)
	}
	return &Context{state: state{snap, "archive " + digest}, Release: func() { b.history.Packs.Release(snap.Packs...) }}, nil
}

// source returns the disk of a stage that has been built or, for nil, the context.
func (b *build) source(ctx context.Context, from *dockerfile.Stage) (state, error) {
	if from != nil {
		return b.stages[from], nil
	}
	if b.files == nil {
		files, err := b.withoutIgnored(ctx, b.Context.state)
		if err != nil {
			return state{}, err
		}
		b.files = &files
	}
	return *b.files, nil
}

// withoutIgnored applies .dockerignore, for a sender that has not.
func (b *build) withoutIgnored(ctx context.Context, files state) (state, error) {
	var ignored []string
	err := b.read(ctx, files.Snapshot, func(r *fileop.Reader) error {
		text, err := r.Text("/.dockerignore", maxIgnoreFile)
		if text == "" {
			return err
		}
		lines, err := ignorefile.ReadAll(strings.NewReader(strings.ReplaceAll(text, "\r", "\n")))
		if err != nil {
			return failed(".dockerignore cannot be read: %v", err)
		}
		patterns, err := matcher(lines)
		if err == nil {
			ignored, err = r.Matching(patterns)
		}
		return err
	})
	if err != nil || len(ignored) == 0 {
		return files, err
	}
	m, err := b.edit(ctx, files.Snapshot, func(e *fileop.Editor) error { return removeAll(e, ignored) })
	if err != nil {
		return files, err
	}
	return state{m.Snapshot(), files.id}, nil
}

func matcher(patterns []string) (*patternmatcher.PatternMatcher, error) {
	m, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, failed("a pattern of files to leave out is malformed: %v", err)
	}
	return m, nil
}

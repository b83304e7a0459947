// Package builder carries out a Dockerfile's plan. Files are copied on the host,
// commands run in machines, and the result of each step is a disk-only checkpoint.
//
// Invariants: a step's key covers its operation, the very disk that it started
// from and the contents of the files that it read, and is looked up in one org.
// A secret is only ever in a machine's memory, which no checkpoint of a build holds.
package builder

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/image/dockerfile"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Builder runs builds. It is safe for concurrent use.
type Builder struct {
	history *history.Store
	images  *image.Store
	cache   Cache

	making  turns
	digests memo
}

// New returns a Builder.
func New(h *history.Store, images *image.Store, cache Cache) *Builder {
	return &Builder{history: h, images: images, cache: cache}
}

// Request is one build.
type Request struct {
	Org     string
	File    *dockerfile.File
	Context *Context
	Target  string
	Args    map[string]string
	Secrets map[string][]byte
	NoCache bool

	Machines Machines
	Web      http.RoundTripper // for ADD
	Log      io.Writer
}

// Result is what a build has made.
type Result struct {
	Disk   *history.Manifest
	Config image.Config
	Base   string // the image that it starts from, if any
	Added  int64  // bytes, beyond those of that image
}

// build is a Request in progress. It holds every disk that it meets until its end.
type build struct {
	*Builder
	Request
	bases  map[string]*image.Image
	stages map[*dockerfile.Stage]state
	files  *state // the context, once it has been needed

	releases []func()
	used     []string // keys
	made     []string // checkpoints
}

// Build makes the target's disk, and passes it to use, which must not keep it.
func (b *Builder) Build(ctx context.Context, req Request, use func(Result) error) error {
	bd := &build{Builder: b, Request: req, bases: map[string]*image.Image{}, stages: map[*dockerfile.Stage]state{}}
	defer func() {
		for _, release := range bd.releases {
			release()
		}
		b.cache.Settle(req.Org, bd.used, bd.made)
	}()
	if err := bd.keepContext(ctx); err != nil {
		return typed(ctx, err)
	}
	target, err := req.File.Plan(dockerfile.Options{Target: req.Target, Args: req.Args, Image: func(name string) (image.Config, error) {
		return bd.pull(ctx, name)
	}})
	if err != nil {
		return err
	}
	last, err := bd.stage(ctx, target)
	if err != nil {
		return err
	}
	result := Result{Disk: history.FromDisk(req.Org, last.Snapshot), Config: target.Config}
	result.Disk.Disk.Image = 0 // what was built does not count against a sandbox's disk
	for s := target; s != nil; s = s.Parent {
		result.Base = s.Image
	}
	if result.Added = last.Root.Used; result.Base != "" {
		result.Added = max(result.Added-bd.bases[result.Base].Disk.Root.Used, 0)
	}
	return use(result)
}

func (b *build) pull(ctx context.Context, name string) (_ image.Config, err error) {
	img, ok := b.bases[name]
	if !ok {
		if img, ok = b.images.Cached(b.Org, name); !ok {
			fmt.Fprintln(b.Log, "pulling", name)
			if img, err = b.images.Resolve(ctx, b.Org, name); err != nil {
				return image.Config{}, err
			}
		}
		b.bases[name], b.releases = img, append(b.releases, img.Release)
	}
	return img.Config, nil
}

// stage returns a stage's disk, which it makes at first need.
func (b *build) stage(ctx context.Context, s *dockerfile.Stage) (at state, err error) {
	if done, ok := b.stages[s]; ok {
		return done, nil
	}
	for _, needed := range s.Needs() {
		if _, err := b.stage(ctx, needed); err != nil {
			return at, err
		}
	}
	if s.Parent != nil {
		at = b.stages[s.Parent]
	} else if img := b.bases[s.Image]; img != nil {
		at = state{img.Disk, img.Digest}
	}
	announce := func(n int, in dockerfile.Instruction) {
		fmt.Fprintf(b.Log, "[%s %d/%d] %s\n", s.Name, n, len(s.Steps)+1, in.Brief())
	}
	if s.Text != "" {
		announce(1, s.Instruction)
	}
	for i, step := range s.Steps {
		announce(i+2, step.Instruction)
		if at, err = b.step(ctx, at, step); err != nil {
			return at, step.Failed(typed(ctx, err))
		}
	}
	b.stages[s] = at
	return at, nil
}

// recipe is how to make a step's result, and what that depends on beside its
// operation and the disk before it.
type recipe struct {
	inputs  []string
	produce func() (*history.Manifest, error)
}

func (b *build) step(ctx context.Context, at state, step dockerfile.Step) (_ state, err error) {
	var r *recipe
	began := time.Now()
	switch op := step.Op.(type) {
	case *dockerfile.Mkdir:
		r, err = b.mkdir(ctx, at, op)
	case *dockerfile.Copy:
		r, err = b.copy(ctx, at, op)
	case *dockerfile.Run:
		r, err = b.run(ctx, at, op)
	}
	if step.Note != "" {
		fmt.Fprintln(b.Log, "-->", step.Note)
	}
	if r == nil || err != nil {
		return at, err
	}
	next, hit, err := b.cached(ctx, keyOf(at.id, step.Op, r.inputs), step.Brief(), r.produce)
	if hit {
		fmt.Fprintln(b.Log, "--> cached")
	} else if err == nil {
		fmt.Fprintf(b.Log, "--> done in %.1fs\n", time.Since(began).Seconds())
	}
	return next, err
}

func typed(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case pack.NoSpace(err):
		return api.Errorf(api.ProviderCapacity, "the server has no disk space left for the build; prune the build cache, or remove images or snapshots").Wrap(err)
	}
	return err
}

func failed(format string, args ...any) error {
	return api.Errorf(api.UserImageBuildFailed, format, args...)
}

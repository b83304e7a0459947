package client

import (
	"cmp"
	"context"
	"io"

	"github.com/numinous-sandbox/numinous/api"
)

// BuildOptions changes how a directory is built.
type BuildOptions struct {
	// Dockerfile is the path that the request's text came from, as in [PackContext].
	Dockerfile string
	// Log, if set, gets the build's log as it is written.
	Log io.Writer
	// Sending, if set, must call send, which copies what it sends to its writer too.
	// It is not called if the server has the context, and twice if the server has lost it.
	Sending func(send func(io.Writer) error) error
	// CacheDir takes the place of [os.UserCacheDir], which holds lists of the files that were sent.
	CacheDir string
}

// BuildDir makes a template with a local directory as its context. The server keeps
// a large one, of which a later build reads and sends only the files that have been touched.
func (c *Client) BuildDir(ctx context.Context, req api.PackTemplate, dir string, opts BuildOptions) (*api.Template, error) {
	opts.Log = cmp.Or(opts.Log, io.Discard)
	files, err := listContext(dir, opts.Dockerfile)
	if err != nil {
		return nil, err
	}
	kept, listed, err := nameContext(dir, files)
	if err != nil {
		return nil, err
	}
	if req.Source.KeptContext = kept; kept == nil {
		return c.buildFiles(ctx, req, files, opts)
	}
	last := listed.remember(opts.CacheDir, kept.Name)
	if req.Source.NoCache {
		return c.buildFiles(ctx, req, files, opts)
	}
	if t, err := c.BuildTemplate(ctx, req, nil, opts.Log); CauseOf(err) != api.WrongState {
		return t, err
	}
	if changed, removed, ok := listed.since(last, files); ok {
		req := req
		req.Source.KeptContext = &api.KeptContext{Name: kept.Name, Version: kept.Version, Base: last.version(), Removed: removed}
		if t, err := c.buildFiles(ctx, req, changed, opts); CauseOf(err) != api.WrongState {
			return t, err
		}
	}
	return c.buildFiles(ctx, req, files, opts)
}

func (c *Client) buildFiles(ctx context.Context, req api.PackTemplate, files []contextFile, opts BuildOptions) (*api.Template, error) {
	r, w := io.Pipe()
	send := func(also io.Writer) error { return packFiles(io.MultiWriter(w, also), files) }
	packed := make(chan struct{})
	go func() {
		defer close(packed)
		if opts.Sending == nil {
			w.CloseWithError(send(io.Discard))
		} else {
			w.CloseWithError(opts.Sending(send)) // only now, so that the log follows what that shows
		}
	}()
	defer func() {
		r.Close()
		<-packed
	}()
	return c.BuildTemplate(ctx, req, r, opts.Log)
}

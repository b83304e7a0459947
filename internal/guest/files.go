package guest

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

type (
	// File names a path, and the user who acts on it.
	File = wire.File
	// WriteOptions qualifies the upload of a file.
	WriteOptions = wire.WriteOptions
)

func checkFile(f File) error {
	if !path.IsAbs(f.Path) || strings.Contains(f.Path, "\x00") {
		return api.Errorf(api.Validation, "%q is not a usable path: make it absolute, without NUL bytes", f.Path)
	}
	return nil
}

// WriteFile writes r to a file, makes its parents, and returns the bytes sent.
// It follows a symlink, keeps the owner, and changes nothing if r fails.
func (c *Client) WriteFile(ctx context.Context, f File, opts WriteOptions, r io.Reader) (int64, error) {
	return c.upload(ctx, &wire.Upload{File: f, WriteOptions: opts}, r)
}

// WriteTar unpacks the archive r into a directory, which it makes if need be.
// If it fails, the entries that arrived whole remain.
func (c *Client) WriteTar(ctx context.Context, f File, r io.Reader) error {
	_, err := c.upload(ctx, &wire.Upload{File: f, Tar: true}, r)
	return err
}

func (c *Client) transfer(ctx context.Context, upload bool) (done func()) {
	if c.OnTransfer == nil {
		return func() {}
	}
	return sync.OnceFunc(c.OnTransfer(ctx, upload))
}

var chunks = sync.Pool{New: func() any { return new([wire.MaxChunk]byte) }}

func (c *Client) upload(ctx context.Context, request *wire.Upload, r io.Reader) (int64, error) {
	if err := checkFile(request.File); err != nil {
		return 0, err
	}
	defer c.transfer(ctx, true)()
	s, err := c.open(ctx, request)
	if err != nil {
		return 0, err
	}
	defer s.Close()

	// The agent may refuse at any point. Closing the stream then stops the sender.
	answer := make(chan error, 1)
	go func() {
		_, err := wire.Expect[*wire.End](s.Conn)
		s.Close()
		answer <- explain(ctx, err)
	}()

	chunk := chunks.Get().(*[wire.MaxChunk]byte)
	defer chunks.Put(chunk)
	var size int64
	for {
		n, readErr := r.Read(chunk[:])
		size += int64(n)
		_, err := s.Write(chunk[:n])
		switch {
		case err != nil:
			return size, <-answer
		case errors.Is(readErr, io.EOF):
			_ = s.Send(&wire.End{}) // the answer says whether it arrived
			return size, <-answer
		case readErr != nil:
			// The agent answers a Fault once it has cleaned up.
			_ = s.Send(&wire.Fault{Message: "the upload was abandoned"})
			_ = <-answer //nolint:staticcheck // readErr says more
			return size, readErr
		}
	}
}

// Download is a file or an archive on its way out of a guest. If that breaks
// off, Read fails: it never ends early with io.EOF.
type Download struct {
	wire.Opened
	ctx    context.Context
	stream *stream
	body   io.Reader
	done   func()
}

// ReadFile opens a regular file. The context bounds the whole download.
func (c *Client) ReadFile(ctx context.Context, f File) (*Download, error) {
	return c.download(ctx, &wire.Download{File: f})
}

// ReadTar archives the contents of a directory, named relative to it, or any
// other one entry under its base name. The context bounds the whole download.
func (c *Client) ReadTar(ctx context.Context, f File) (*Download, error) {
	return c.download(ctx, &wire.Download{File: f, Tar: true})
}

func (c *Client) download(ctx context.Context, request *wire.Download) (_ *Download, err error) {
	if err := checkFile(request.File); err != nil {
		return nil, err
	}
	done := c.transfer(ctx, false)
	defer func() {
		if err != nil {
			done()
		}
	}()
	s, err := c.open(ctx, request)
	if err != nil {
		return nil, err
	}
	opened, err := wire.Expect[*wire.Opened](s.Conn)
	if err != nil {
		s.Close()
		return nil, explain(ctx, err)
	}
	opened.Size, opened.Mode = max(opened.Size, 0), opened.Mode&0o7777
	return &Download{Opened: *opened, ctx: ctx, stream: s, body: s.Body(), done: done}, nil
}

func (d *Download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, explain(d.ctx, err)
}

// Close abandons whatever has not been read.
func (d *Download) Close() error {
	d.done()
	return d.stream.Close()
}

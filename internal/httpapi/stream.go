package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/numinous-sandbox/numinous/api"
)

const (
	typeBytes = "application/octet-stream"
	typeTar   = "application/x-tar"
)

func binary(contentType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: &huma.Schema{Type: "string", Format: "binary"}}}
}

// Upload is the part of an input that reads the request's body as a stream. It
// is exported because huma sees no other embedded fields.
type Upload struct{ body io.Reader }

// Resolve implements huma.Resolver.
func (u *Upload) Resolve(ctx huma.Context) []error {
	u.body = ctx.BodyReader()
	return nil
}

func (u *Upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = api.Errorf(api.Validation, "the request body broke off; send it again").Wrap(err)
	}
	return n, err
}

// withUpload documents the body of an operation whose input embeds Upload.
func withUpload(o huma.Operation, contentType string) huma.Operation {
	o.RequestBody = &huma.RequestBody{Content: binary(contentType)}
	return o
}

// download is an answer that is streamed.
type download struct {
	io.ReadCloser
	size int64 // if it is known in advance
	live bool  // send each piece as it comes
}

// stream registers an operation that answers with a download.
func stream[I any](r routes, o huma.Operation, contentType string, open func(context.Context, *I) (download, error)) {
	if o.Responses == nil {
		o.Responses = map[string]*huma.Response{"200": {Description: "The bytes.", Content: binary(contentType)}}
	}
	register(r, o, func(ctx context.Context, in *I) (*huma.StreamResponse, error) {
		d, err := open(ctx, in)
		return &huma.StreamResponse{Body: func(ctx huma.Context) { d.send(ctx, contentType) }}, err
	})
}

func (d download) send(ctx huma.Context, contentType string) {
	defer d.Close()
	_, w := humago.Unwrap(ctx)
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if d.size > 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(d.size, 10))
	}
	var dst io.Writer = w
	if d.live {
		control := http.NewResponseController(w)
		dst = flusher{w, control}
		_ = control.Flush() // the headers; a failure shows at the next write
	}
	if _, err := io.Copy(dst, d.ReadCloser); err != nil {
		panic(http.ErrAbortHandler)
	}
}

type flusher struct {
	w       io.Writer
	control *http.ResponseController
}

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, f.control.Flush()
}

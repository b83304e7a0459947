package client

import (
	"context"
	"io"
	"net/http"

	"github.com/numinous-sandbox/numinous/api"
)

// Upload streams r into a file in a sandbox, creating its parents.
func (c *Client) Upload(ctx context.Context, sandboxID string, to api.UploadQuery, r io.Reader) (*api.FileWritten, error) {
	return call[api.FileWritten](ctx, c, request{method: http.MethodPut, path: route("/sandboxes/%s/files/raw", sandboxID), query: to, stream: r})
}

// Download opens a file in a sandbox. The caller closes it.
func (c *Client) Download(ctx context.Context, sandboxID string, from api.FileQuery) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: route("/sandboxes/%s/files/raw", sandboxID), query: from})
}

// UploadArchive unpacks the tar in r into a directory in a sandbox, creating it
// if need be.
func (c *Client) UploadArchive(ctx context.Context, sandboxID string, to api.FileQuery, r io.Reader) (*api.FileWritten, error) {
	return call[api.FileWritten](ctx, c, request{method: http.MethodPut, path: route("/sandboxes/%s/files/archive", sandboxID), query: to, stream: r})
}

// DownloadArchive opens a tar of the contents of a directory in a sandbox. The
// caller closes it. The sandbox chooses what is in it: unpack it with [Unpack].
func (c *Client) DownloadArchive(ctx context.Context, sandboxID string, from api.FileQuery) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: route("/sandboxes/%s/files/archive", sandboxID), query: from})
}

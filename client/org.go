package client

import (
	"context"
	"net/http"

	"github.com/numinous-sandbox/numinous/api"
)

// Whoami returns the org that the client's key belongs to.
func (c *Client) Whoami(ctx context.Context) (*api.Identity, error) {
	return call[api.Identity](ctx, c, request{method: http.MethodGet, path: "/whoami"})
}

// Health asks whether the server is up, and for its version.
func (c *Client) Health(ctx context.Context) (*api.Health, error) {
	return call[api.Health](ctx, c, request{method: http.MethodGet, path: "/healthz"})
}

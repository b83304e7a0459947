package client

import (
	"context"
	"io"
	"net/http"

	"github.com/numinous-sandbox/numinous/api"
)

// ImportImage streams a docker save, OCI or root filesystem tarball to the
// server. The name then works wherever an image is named.
func (c *Client) ImportImage(ctx context.Context, name string, tarball io.Reader) (*api.Image, error) {
	return call[api.Image](ctx, c, request{method: http.MethodPut, path: "/images", query: api.ImageQuery{Name: name}, stream: tarball})
}

// Images lists the org's images.
func (c *Client) Images(ctx context.Context) ([]api.Image, error) {
	return list[api.Image](ctx, c, request{method: http.MethodGet, path: "/images"})
}

// RemoveImage forgets an image. What was made of it is unaffected.
func (c *Client) RemoveImage(ctx context.Context, name string) (*api.Image, error) {
	return call[api.Image](ctx, c, request{method: http.MethodDelete, path: "/images", query: api.ImageQuery{Name: name}})
}

// LoginRegistry stores the org's login for a registry's host.
func (c *Client) LoginRegistry(ctx context.Context, host string, login api.RegistryLogin) (*api.Registry, error) {
	return call[api.Registry](ctx, c, request{method: http.MethodPut, path: route("/registries/%s", host), json: login})
}

// LogoutRegistry forgets the org's login for a registry's host.
func (c *Client) LogoutRegistry(ctx context.Context, host string) (*api.Registry, error) {
	return call[api.Registry](ctx, c, request{method: http.MethodDelete, path: route("/registries/%s", host)})
}

// Registries lists the registries that the org has a login for.
func (c *Client) Registries(ctx context.Context) ([]api.Registry, error) {
	return list[api.Registry](ctx, c, request{method: http.MethodGet, path: "/registries"})
}

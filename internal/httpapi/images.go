package httpapi

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
)

func (r routes) images() {
	type importInput struct {
		api.ImageQuery
		Upload
	}
	answer(r, withUpload(op("PUT /images", "import-image", "Import a docker save, OCI or root filesystem tarball"), typeTar),
		func(ctx context.Context, in *importInput) (*api.Image, error) {
			return r.Images.Import(ctx, org(ctx), in.Name, in)
		})
	answer(r, op("GET /images", "list-images", "List images"),
		func(ctx context.Context, _ *none) (api.List[api.Image], error) {
			return list(r.Images.List(org(ctx)), nil)
		})
	answer(r, op("DELETE /images", "remove-image", "Remove an image"),
		func(ctx context.Context, in *api.ImageQuery) (*api.Image, error) {
			return r.Images.Remove(org(ctx), in.Name)
		})

	type loginInput struct {
		Host string `path:"host"`
		Body api.RegistryLogin
	}
	answer(r, op("PUT /registries/{host}", "login-registry", "Store a login for a registry"),
		func(ctx context.Context, in *loginInput) (*api.Registry, error) {
			return r.Images.Login(org(ctx), in.Host, in.Body)
		})
	type logoutInput struct {
		Host string `path:"host"`
	}
	answer(r, op("DELETE /registries/{host}", "logout-registry", "Forget a login"),
		func(ctx context.Context, in *logoutInput) (*api.Registry, error) {
			return r.Images.Logout(org(ctx), in.Host)
		})
	answer(r, op("GET /registries", "list-registries", "List the registries that have a login"),
		func(ctx context.Context, _ *none) (api.List[api.Registry], error) {
			return list(r.Images.Registries(org(ctx)))
		})
}

package httpapi

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
)

func (r routes) templates() {
	answer(r, op("POST /templates", "pack-template", "Make a template of an image"),
		func(ctx context.Context, in *body[api.PackTemplate]) (*api.Template, error) {
			return r.Templates.Pack(ctx, org(ctx), in.Body)
		})
	answer(r, op("POST /sandboxes/{id}/checkpoint", "checkpoint-sandbox", "Make a template of a sandbox"),
		func(ctx context.Context, in *idAndMaybe[api.Checkpoint]) (*api.Template, error) {
			return r.Templates.Checkpoint(org(ctx), in.ID, in.body().Name)
		})
	answer(r, op("GET /templates", "list-templates", "List templates, newest first"),
		func(ctx context.Context, in *api.TemplateQuery) ([]api.Template, error) {
			return r.Templates.List(org(ctx), in.IncludeRetired)
		})
	answer(r, op("GET /templates/{id}", "get-template", "Get a template by id or name"),
		func(ctx context.Context, in *byID) (*api.Template, error) { return r.Templates.Get(org(ctx), in.ID) })
	answer(r, op("DELETE /templates/{id}", "retire-template", "Retire a template that has no live sandboxes"),
		func(ctx context.Context, in *byID) (*api.Template, error) { return r.Templates.Retire(org(ctx), in.ID) })
}

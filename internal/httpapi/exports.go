package httpapi

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
)

func (r routes) exports() {
	answer(r, op("POST /sandboxes/{id}/export", "create-export", "Store a tar of a path, also after the sandbox has ended"),
		func(ctx context.Context, in *idAnd[api.CreateExport]) (*api.Export, error) {
			return r.Exports.Create(ctx, org(ctx), in.ID, in.Body)
		})
	answer(r, op("GET /exports/{id}", "get-export", "Get an export's size and digest"),
		func(ctx context.Context, in *byID) (*api.Export, error) { return r.Exports.Get(org(ctx), in.ID) })
	stream(r, op("GET /exports/{id}/download", "download-export", "Download an export"), typeTar,
		func(ctx context.Context, in *byID) (download, error) {
			export, tar, err := r.Exports.Download(org(ctx), in.ID)
			if err != nil {
				return download{}, err
			}
			return download{ReadCloser: tar, size: export.SizeBytes}, nil
		})
}

package httpapi

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
)

func (r routes) org(version string) {
	health := op("GET "+healthPath, "health", "Check that the server is up")
	health.Security = []map[string][]string{{}}
	answer(r, health, func(context.Context, *none) (api.Health, error) {
		return api.Health{OK: true, Version: version}, nil
	})
	answer(r, op("GET /whoami", "whoami", "Identify the caller's key"),
		func(ctx context.Context, _ *none) (*api.Identity, error) { return caller(ctx), nil })
}

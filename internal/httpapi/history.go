package httpapi

import (
	"context"

	"github.com/numinous-sandbox/numinous/api"
)

func (r routes) history() {
	answer(r, op("POST /sandboxes/{id}/snapshot", "create-snapshot", "Store a sandbox's memory and disk"),
		func(ctx context.Context, in *idAndMaybe[api.CreateSnapshot]) (*api.Snapshot, error) {
			return r.Sandboxes.Snapshot(org(ctx), in.ID, in.body().Label)
		})
	answer(r, op("GET /sandboxes/{id}/snapshots", "list-snapshots", "List a sandbox's snapshots, oldest first"),
		func(ctx context.Context, in *idAndLimit) (api.List[api.Snapshot], error) {
			return list(r.Sandboxes.Snapshots(org(ctx), in.ID, in.Limit))
		})
	answer(r, op("POST /sandboxes/{id}/rewind", "rewind-sandbox", "Put a sandbox back as it was at a snapshot"),
		func(ctx context.Context, in *idAnd[api.Rewind]) (*api.Sandbox, error) {
			return r.Sandboxes.Rewind(org(ctx), in.ID, in.Body.SnapshotID)
		})
	answer(r, op("POST /sandboxes/{id}/fork", "fork-sandbox", "Start copies of a sandbox as it is now"),
		func(ctx context.Context, in *idAndMaybe[api.Fork]) (*api.Forked, error) {
			return r.Sandboxes.Fork(org(ctx), in.ID, in.body())
		})
	answer(r, op("POST /snapshots/{id}/fork", "fork-snapshot", "Start copies of a snapshot"),
		func(ctx context.Context, in *idAndMaybe[api.Fork]) (*api.Forked, error) {
			return r.Sandboxes.ForkSnapshot(org(ctx), in.ID, in.body())
		})
	answer(r, op("POST /sandboxes/{id}/suspend", "suspend-sandbox", "Store a sandbox and free its machine"),
		func(ctx context.Context, in *idAndMaybe[none]) (*api.Sandbox, error) {
			return r.Sandboxes.Suspend(org(ctx), in.ID)
		})
	answer(r, op("POST /sandboxes/{id}/resume", "resume-sandbox", "Continue a suspended sandbox"),
		func(ctx context.Context, in *idAndMaybe[none]) (*api.Sandbox, error) {
			return r.Sandboxes.Resume(org(ctx), in.ID)
		})
}

package client

import (
	"context"
	"net/http"

	"github.com/numinous-sandbox/numinous/api"
)

// Snapshot stores a sandbox's memory and disk, and returns once that is durable.
// The label may be empty.
func (c *Client) Snapshot(ctx context.Context, sandboxID, label string) (*api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, request{method: http.MethodPost, path: route("/sandboxes/%s/snapshot", sandboxID), json: api.CreateSnapshot{Label: label}})
}

// Snapshots lists a sandbox's snapshots, oldest first.
func (c *Client) Snapshots(ctx context.Context, sandboxID string, q api.LimitQuery) ([]api.Snapshot, error) {
	return list[api.Snapshot](ctx, c, request{method: http.MethodGet, path: route("/sandboxes/%s/snapshots", sandboxID), query: q})
}

// VerifySnapshots is Snapshots, but checks the data of each and fills in DurableVerified.
func (c *Client) VerifySnapshots(ctx context.Context, sandboxID string, q api.LimitQuery) ([]api.Snapshot, error) {
	query := api.SnapshotQuery{Limit: q.Limit, Verify: true}
	return list[api.Snapshot](ctx, c, request{method: http.MethodGet, path: route("/sandboxes/%s/snapshots", sandboxID), query: query})
}

// SnapshotStats sums up the snapshots that are kept of a sandbox.
func (c *Client) SnapshotStats(ctx context.Context, sandboxID string) (*api.SnapshotStats, error) {
	return call[api.SnapshotStats](ctx, c, request{method: http.MethodGet, path: route("/sandboxes/%s/snapshots/stats", sandboxID)})
}

// SnapshotPolicy returns the limits in force on a sandbox's history.
func (c *Client) SnapshotPolicy(ctx context.Context, sandboxID string) (*api.SnapshotPolicy, error) {
	return call[api.SnapshotPolicy](ctx, c, request{method: http.MethodGet, path: route("/sandboxes/%s/snapshot-policy", sandboxID)})
}

// PatchSnapshotPolicy changes those limits, in any state, and returns them.
func (c *Client) PatchSnapshotPolicy(ctx context.Context, sandboxID string, patch api.PatchSnapshotPolicy) (*api.SnapshotPolicy, error) {
	return call[api.SnapshotPolicy](ctx, c, request{method: http.MethodPatch, path: route("/sandboxes/%s/snapshot-policy", sandboxID), json: patch})
}

// Pin exempts a snapshot from retention.
func (c *Client) Pin(ctx context.Context, snapshotID string) (*api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, request{method: http.MethodPost, path: route("/snapshots/%s/pin", snapshotID), json: struct{}{}})
}

// Unpin undoes Pin.
func (c *Client) Unpin(ctx context.Context, snapshotID string) (*api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, request{method: http.MethodDelete, path: route("/snapshots/%s/pin", snapshotID)})
}

// Rewind puts a sandbox back as it was at a snapshot, under the same id.
func (c *Client) Rewind(ctx context.Context, sandboxID, snapshotID string) (*api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: route("/sandboxes/%s/rewind", sandboxID), json: api.Rewind{SnapshotID: snapshotID}})
}

// Fork starts copies of a sandbox as it is now.
func (c *Client) Fork(ctx context.Context, sandboxID string, req api.Fork) (*api.Forked, error) {
	return call[api.Forked](ctx, c, request{method: http.MethodPost, path: route("/sandboxes/%s/fork", sandboxID), json: req})
}

// ForkSnapshot starts copies of a snapshot, whose sandbox may have ended.
func (c *Client) ForkSnapshot(ctx context.Context, snapshotID string, req api.Fork) (*api.Forked, error) {
	return call[api.Forked](ctx, c, request{method: http.MethodPost, path: route("/snapshots/%s/fork", snapshotID), json: req})
}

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

package api

import "time"

// CreateSnapshot is the body of POST S/snapshot, which answers the [Snapshot]
// once it is durable.
type CreateSnapshot struct {
	Label string `json:"label,omitempty" maxLength:"256"`
}

// Snapshot is a sandbox's memory and disk at one instant. GET S/snapshots
// answers a [List] of them, oldest first.
type Snapshot struct {
	ID        string `json:"id"`
	SandboxID string `json:"sandbox_id"`
	ParentID  string `json:"parent_id,omitempty" doc:"The snapshot that the machine last took, or was restored from."`
	Kind      string `json:"kind" doc:"What it was taken for."`
	Label     string `json:"label,omitempty"`

	Memory         bool   `json:"memory" doc:"If false it holds the disk alone, and a fork or rewind boots afresh."`
	NoMemoryReason string `json:"no_memory_reason,omitempty"`

	SizeBytes int64     `json:"size_bytes" doc:"What it added to the store."`
	SHA256    string    `json:"sha256" doc:"Of its manifest, in lowercase hex."`
	PauseMS   float64   `json:"pause_ms" doc:"How long the sandbox stood still."`
	CreatedAt time.Time `json:"created_at"`
}

// Rewind is the body of POST S/rewind, which answers the [Sandbox], running
// again under the same id. Later snapshots stay, as a branch.
type Rewind struct {
	SnapshotID string `json:"snapshot_id" minLength:"1" maxLength:"128"`
}

// Fork is the body of POST S/fork, which takes a snapshot first, and of POST
// /snapshots/{id}/fork, which also works after the sandbox has ended. Both
// answer [Forked] once no child is still creating.
type Fork struct {
	Count      int               `json:"count,omitempty" minimum:"1" maximum:"500" doc:"Default 1."`
	Labels     map[string]string `json:"labels,omitempty" maxProperties:"128" doc:"Merged into the parent's."`
	TTLSeconds int               `json:"ttl_seconds,omitempty" minimum:"0" maximum:"31536000"`
}

// Forked lists the children of a fork.
type Forked struct {
	Parent string `json:"parent" doc:"The id of the sandbox that the snapshot was taken of."`
	// Published clients read a different name on each of the two routes.
	Snapshot    string `json:"snapshot" doc:"The id of the snapshot."`
	SnapshotRef string `json:"snapshot_ref" doc:"The same as snapshot."`

	Requested int       `json:"requested"`
	Created   int       `json:"created"`
	Children  []Sandbox `json:"children"`
}

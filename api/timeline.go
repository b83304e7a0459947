package api

import "time"

// Tree answers GET S/tree: the sandbox's oldest ancestor and all that was forked from it.
type Tree struct {
	SandboxID string     `json:"sandbox_id"`
	RootID    string     `json:"root_id"`
	Nodes     []TreeNode `json:"nodes" doc:"Each follows its parent."`
	Truncated bool       `json:"truncated"`
}

// TreeNode is a sandbox in a [Tree].
type TreeNode struct {
	ID         string    `json:"id"`
	ParentID   string    `json:"parent_id,omitempty"`
	SnapshotID string    `json:"snapshot_id,omitempty" doc:"The snapshot that it was forked from."`
	ParentSeq  *int64    `json:"parent_seq" doc:"The parent's last step that it inherits: 0 if none, and null if that is no longer known."`
	Depth      int       `json:"depth"`
	State      State     `json:"state"`
	Steps      int64     `json:"steps"`
	CreatedAt  time.Time `json:"created_at"`
}

// TimelineQuery is the query of GET S/timeline, which answers a [Timeline].
type TimelineQuery struct {
	Limit int       `query:"limit" default:"2000" minimum:"1" maximum:"10000" doc:"Return only the newest this many, still oldest first."`
	Until time.Time `query:"until" doc:"Only entries before this time."`
}

// Timeline is a sandbox's events, steps and snapshots in one list, oldest first.
type Timeline struct {
	SandboxID string          `json:"sandbox_id"`
	Items     []TimelineEntry `json:"items"`
	Truncated bool            `json:"truncated" doc:"There are older entries. Pass the first one's time as until."`
}

// TimelineEntry holds the one field that its type names.
type TimelineEntry struct {
	At       time.Time `json:"at"`
	Type     string    `json:"type" enum:"event,step,snapshot"`
	Event    *Event    `json:"event,omitempty"`
	Step     *Step     `json:"step,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

// LogsQuery is the query of GET S/logs, which answers [Logs].
type LogsQuery struct {
	Tail int `query:"tail" default:"500" minimum:"1" maximum:"100000" doc:"How many lines."`
}

// Logs is the end of a transcript of a sandbox's commands.
type Logs struct {
	SandboxID string `json:"sandbox_id"`
	Logs      string `json:"logs" doc:"For each command: \"$ COMMAND\", its stdout, then its stderr."`
	Truncated bool   `json:"truncated" doc:"Earlier lines are left out."`
}

// MetricsQuery is the query of GET S/metrics, which answers [Metrics].
type MetricsQuery struct {
	Limit  int       `query:"limit" default:"2000" minimum:"1" maximum:"10000" doc:"Return only the newest this many, still oldest first."`
	Before int64     `query:"before" minimum:"0" doc:"Only samples with a lower seq."`
	Until  time.Time `query:"until" doc:"Only samples up to this time."`
}

// Metrics is a run of a sandbox's samples, oldest first.
type Metrics struct {
	SandboxID string          `json:"sandbox_id"`
	Samples   []Sample        `json:"samples"`
	Window    MetricWindow    `json:"window"`
	Recording MetricRecording `json:"recording"`
}

// Sample is what a sandbox was using at one time.
type Sample struct {
	Seq         int64     `json:"seq"`
	At          time.Time `json:"at"`
	CPUCores    float64   `json:"cpu_cores" doc:"The average since the sample before."`
	MemoryBytes int64     `json:"memory_bytes"`
	DiskBytes   int64     `json:"disk_bytes" doc:"Beyond its image."`
	Processes   int       `json:"processes"`

	SentBytes     int64 `json:"sent_bytes" doc:"To the network, since the sample before."`
	ReceivedBytes int64 `json:"received_bytes"`
}

// MetricWindow leads to older samples.
type MetricWindow struct {
	NextBefore *int64 `json:"next_before" doc:"The value of before that returns older samples, or null if there are none."`
}

// MetricRecording says how much is kept.
type MetricRecording struct {
	RetainedSamples int64 `json:"retained_samples"`
	MaxSamples      int64 `json:"max_samples" doc:"Beyond this many, the oldest are dropped."`
}

package api

import "time"

// ActivityQuery is the body of POST /sandboxes/activity, which answers a [List]
// of [Activity] in the same order. It leaves out unknown ids, and wakes nothing.
type ActivityQuery struct {
	IDs []string `json:"ids" maxItems:"1000"`
}

// Activity says when a sandbox last did something.
type Activity struct {
	ID             string    `json:"id"`
	State          State     `json:"state" enum:"creating,running,suspended,failed,terminated"`
	LastActivityAt time.Time `json:"last_activity_at"`
	IdleSeconds    float64   `json:"idle_seconds" doc:"How long it has had nothing to do. 0 unless it is running."`
	Stalled        *Stall    `json:"stalled,omitempty"`
}

// Stall marks a sandbox in which a command runs and nothing happens.
type Stall struct {
	Since    time.Time `json:"since" doc:"When something last happened."`
	Evidence []string  `json:"evidence" doc:"What was observed, a sentence each."`
}

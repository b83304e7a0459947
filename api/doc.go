// Package api holds the types that cross the wire, for the server and its
// clients alike. Each request type names its route. Routes follow /v1, and S
// stands for /sandboxes/{id}.
//
// Invariant: fields are added, never renamed. In a request, null means absent
// (except in a label patch) and a zero value asks for the default. Published
// clients send every default, so the fields of features that this server lacks
// exist too: their neutral values are accepted, and others get [Unsupported].
//
// The struct tags are the source of both validation and the OpenAPI document.
package api

// DefaultURL is where a server listens unless told otherwise.
const DefaultURL = "http://127.0.0.1:8400"

// List is the answer of the routes that return all of something.
type List[T any] struct {
	Items []T `json:"items"`
}

// Page is one part of a long list.
type Page[T any] struct {
	Items  []T `json:"items"`
	Total  int `json:"total" doc:"How many items match, on all pages."`
	Limit  int `json:"limit"`
	Offset int `json:"offset"`
}

// LimitQuery bounds a list, such as that of GET S/execs.
type LimitQuery struct {
	Limit int `query:"limit" default:"500" minimum:"1" maximum:"10000" doc:"Return only the newest this many, still oldest first."`
}

// Health answers GET /healthz, which needs no key.
type Health struct {
	OK      bool   `json:"ok"`
	Version string `json:"version"`
}

// Identity answers GET /whoami.
type Identity struct {
	OrgID   string `json:"org_id"`
	OrgName string `json:"org_name"`
	KeyID   string `json:"key_id"`
}

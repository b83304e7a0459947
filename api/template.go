package api

import "time"

// The types of a template's source.
const (
	SourceImage      = "image"
	SourceDockerfile = "dockerfile"
)

// PackTemplate is the body of POST /templates, which answers the [Template] once
// it is ready. POST /templates/build takes it followed by the context, and answers
// with a stream of [BuildEvent].
type PackTemplate struct {
	Name   string         `json:"name" minLength:"1" maxLength:"128"`
	Source TemplateSource `json:"source"`

	VCPU    int     `json:"vcpu,omitempty" minimum:"1" maximum:"64" doc:"Of the build, and by default of the template's sandboxes. Default 2."`
	MemGiB  float64 `json:"mem_gib,omitempty" minimum:"0.0625" maximum:"1024" doc:"Likewise. Default 4."`
	Network Network `json:"network,omitzero" required:"false" doc:"What the build may reach. The template's sandboxes do not inherit it."`
	Runtime
}

// TemplateSource says what a template is made of.
type TemplateSource struct {
	Type    string `json:"type" enum:"image,dockerfile"`
	Image   string `json:"image,omitempty" maxLength:"512"`
	WarmCmd string `json:"warm_cmd,omitempty" maxLength:"1048576" doc:"A shell script that must exit with 0. What it leaves running is running in every copy."`

	Dockerfile    string            `json:"dockerfile,omitempty" maxLength:"1048576" doc:"The file's text."`
	ContextTarB64 []byte            `json:"context_tar_b64,omitempty" doc:"A tar, plain or compressed, of up to 32 MiB."`
	Target        string            `json:"target,omitempty" maxLength:"256" doc:"The stage to build. Default: the last."`
	BuildArgs     map[string]string `json:"build_args,omitempty" maxProperties:"1024"`
	Secrets       map[string][]byte `json:"secrets_b64,omitempty" maxProperties:"64" doc:"By id, for RUN --mount=type=secret. They are never stored."`
	NoCache       bool              `json:"no_cache,omitempty" doc:"Run every step again."`

	KeptContext *KeptContext `json:"kept_context,omitempty" doc:"With a context, keeps that in the build cache. Without one, uses what was kept, or fails with the cause state."`
}

// KeptContext names a context in the build cache, so that a rebuild need not send it.
type KeptContext struct {
	Name    string `json:"name" minLength:"1" maxLength:"4096" doc:"Such as its directory. One version is kept for each name."`
	Version string `json:"version" minLength:"1" maxLength:"128" doc:"Any text that changes when its files do."`

	Base    string   `json:"base,omitempty" maxLength:"128" doc:"The version that is kept now. The tar then has only what to add or replace. If that version is gone, the request fails with the cause state."`
	Removed []string `json:"removed,omitempty" doc:"The paths to take out of the base first. A directory stays unless all that it holds is named too."`
}

// Checkpoint is the body of POST S/checkpoint, which makes a [Template] of the
// sandbox as it is.
type Checkpoint struct {
	Name string `json:"name,omitempty" maxLength:"128" doc:"Default: the sandbox's id."`
}

// TemplateState says whether a template can be booted.
type TemplateState string

// The states of a template.
const (
	TemplateBuilding TemplateState = "building"
	TemplateReady    TemplateState = "ready"
	TemplateRetired  TemplateState = "retired"
)

// Template is a machine that sandboxes start as copies of. It answers GET
// /templates/{id}, and DELETE /templates/{id}, which retires it unless it has
// live sandboxes. Both take a name in place of the id, as a create does.
type Template struct {
	ID    string        `json:"id"`
	Name  string        `json:"name"`
	State TemplateState `json:"state" enum:"building,ready,retired"`

	Image     string `json:"image,omitempty" doc:"The image that it starts from."`
	WarmCmd   string `json:"warm_cmd,omitempty"`
	SandboxID string `json:"sandbox_id,omitempty" doc:"The sandbox that it is a checkpoint of."`
	BuildLog  string `json:"build_log" doc:"Its last 32 KiB."`

	CreatedAt time.Time `json:"created_at"`
}

// TemplateQuery is the query of GET /templates, which answers a bare array.
type TemplateQuery struct {
	IncludeRetired bool `query:"include_retired"`
}

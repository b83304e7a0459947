package api

import "time"

// The types of a template's source.
const (
	SourceImage      = "image"
	SourceDockerfile = "dockerfile"
)

// PackTemplate is the body of POST /templates, which answers the [Template] once
// it is ready.
type PackTemplate struct {
	Name   string         `json:"name" minLength:"1" maxLength:"128"`
	Source TemplateSource `json:"source"`
}

// TemplateSource says what a template is made of.
type TemplateSource struct {
	Type    string `json:"type" enum:"image,dockerfile" doc:"dockerfile is not supported."`
	Image   string `json:"image,omitempty" maxLength:"512"`
	WarmCmd string `json:"warm_cmd,omitempty" maxLength:"1048576" doc:"A shell script that must exit with 0. What it leaves running is running in every copy."`

	Dockerfile    string `json:"dockerfile,omitempty" doc:"Not supported."`
	ContextTarB64 string `json:"context_tar_b64,omitempty" doc:"Not supported."`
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

	Image     string `json:"image,omitempty"`
	WarmCmd   string `json:"warm_cmd,omitempty"`
	SandboxID string `json:"sandbox_id,omitempty" doc:"The sandbox that it is a checkpoint of."`
	BuildLog  string `json:"build_log"`

	CreatedAt time.Time `json:"created_at"`
}

// TemplateQuery is the query of GET /templates, which answers a bare array.
type TemplateQuery struct {
	IncludeRetired bool `query:"include_retired"`
}

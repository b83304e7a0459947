package api

import "time"

// ImageQuery is the query of PUT /images, whose body is a docker save, OCI or
// root filesystem tarball, and of DELETE /images. Both answer the [Image].
type ImageQuery struct {
	Name string `query:"name" required:"true" minLength:"1" maxLength:"512"`
}

// Image is an image that an org has stored. GET /images answers a [List] of them.
type Image struct {
	Name      string    `json:"name"`
	Digest    string    `json:"digest"`
	Imported  bool      `json:"imported" doc:"If false it was pulled, and may be evicted."`
	SizeBytes int64     `json:"size_bytes"`
	CreatedAt time.Time `json:"created_at"`
}

// RegistryLogin is the body of PUT /registries/{host}, which answers the [Registry].
type RegistryLogin struct {
	Username string `json:"username" minLength:"1" maxLength:"1024"`
	Password string `json:"password" minLength:"1" maxLength:"16384" doc:"Never sent back."`
}

// Registry is a registry that an org has a login for. It answers DELETE
// /registries/{host}, and GET /registries answers a [List] of them.
type Registry struct {
	Host      string    `json:"host"`
	Username  string    `json:"username"`
	UpdatedAt time.Time `json:"updated_at"`
}

package source

import (
	"io/fs"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/numinous-sandbox/numinous/api"
)

const maxName = 512

// Name is a parsed image name.
type Name = name.Reference

// Pinned reports whether n names a digest, and so can never move.
func Pinned(n Name) bool {
	_, ok := n.(name.Digest)
	return ok
}

// ParseName reads an image's name as Docker does. The Name of the result is
// the same for every spelling.
func ParseName(s string) (Name, error) {
	if len(s) <= maxName && !strings.HasSuffix(s, ":") {
		// Insecure only lets plain HTTP be tried; the transport decides.
		ref, err := name.ParseReference(s, name.Insecure)
		if err == nil && fs.ValidPath(ref.Context().RepositoryStr()) && strings.Trim(ref.Identifier(), ".") != "" {
			return ref, nil
		}
	}
	return nil, api.Errorf(api.Validation,
		"%.100q is not an image name; write it as for docker pull, such as python:3.13 or ghcr.io/org/app:v1, with the repository in lower case", s)
}

// ParseRegistry returns the one spelling of a registry's host.
func ParseRegistry(host string) (string, error) {
	registry, err := name.NewRegistry(strings.ToLower(host), name.StrictValidation)
	if err != nil || len(host) > maxName {
		return "", api.Errorf(api.Validation, "%.100q is not a registry; give its host and any port, such as ghcr.io, without https://", host)
	}
	return registry.RegistryStr(), nil
}

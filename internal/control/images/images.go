// Package images manages an org's images and its logins for registries.
//
// Invariant: a stored password goes to its registry and is never sent back.
package images

import (
	"context"
	"io"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Service manages images and logins.
type Service struct {
	store  *store.Store
	images *image.Store
	room   func() error
}

// New returns a Service, which imports nothing while room fails.
func New(st *store.Store, images *image.Store, room func() error) *Service {
	return &Service{store: st, images: images, room: room}
}

// Import stores the image in a tarball under a name.
func (s *Service) Import(ctx context.Context, org, name string, tarball io.Reader) (*api.Image, error) {
	if err := s.room(); err != nil {
		return nil, err
	}
	info, err := s.images.Import(ctx, org, name, tarball)
	return view(info), err
}

// List returns an org's images.
func (s *Service) List(org string) []api.Image {
	list := []api.Image{}
	for _, info := range s.images.List(org) {
		list = append(list, *view(info))
	}
	return list
}

// Remove forgets an image. Sandboxes and templates made from it are unaffected.
func (s *Service) Remove(org, name string) (*api.Image, error) {
	info := image.Info{Name: name}
	if img, ok := s.images.Cached(org, name); ok {
		info = img.Info
		img.Release()
	}
	return view(info), s.images.Remove(org, name)
}

func view(info image.Info) *api.Image {
	return &api.Image{Name: info.Name, Digest: info.Digest, Imported: info.Imported, SizeBytes: info.Size, CreatedAt: info.Created}
}

// Login stores the login that an org's pulls from a registry use.
func (s *Service) Login(org, host string, login api.RegistryLogin) (*api.Registry, error) {
	host, err := image.Registry(host)
	if err != nil {
		return nil, err
	}
	r := api.Registry{Host: host, Username: login.Username, UpdatedAt: time.Now().UTC()}
	return &r, s.store.SetLogin(org, r, login.Password)
}

// Logout forgets an org's login for a registry.
func (s *Service) Logout(org, host string) (*api.Registry, error) {
	host, err := image.Registry(host)
	if err != nil {
		return nil, err
	}
	return s.store.DeleteLogin(org, host)
}

// Registries lists the registries that an org has logins for.
func (s *Service) Registries(org string) ([]api.Registry, error) { return s.store.Registries(org) }

// Credentials gives the image store the orgs' logins.
type Credentials struct{ Store *store.Store }

// RegistryLogin implements image.Credentials.
func (c Credentials) RegistryLogin(_ context.Context, org, registry string) (user, password string, err error) {
	login, err := c.Store.Login(org, registry)
	if login == nil {
		return "", "", err
	}
	return login.Username, login.Password, nil
}

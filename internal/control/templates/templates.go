// Package templates makes and retires the machines that sandboxes start as copies of.
//
// Invariant: a template is recorded only once its checkpoint is durable, so a
// build that fails or is cut short leaves no template.
package templates

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/control/sandboxes"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/store"
)

const idPrefix = "tpl"

// A name stands in for an id in a URL's path, so it is one plain segment.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:@+=-]*$`)

// Service manages templates.
type Service struct {
	store     *store.Store
	node      *node.Node
	images    *image.Store
	sandboxes *sandboxes.Service
}

// New returns a Service.
func New(st *store.Store, n *node.Node, images *image.Store, sbs *sandboxes.Service) *Service {
	return &Service{store: st, node: n, images: images, sandboxes: sbs}
}

// Pack makes a template of an image, after running the warm command in it.
func (s *Service) Pack(ctx context.Context, org string, req api.PackTemplate) (*api.Template, error) {
	src := req.Source
	if src.Type != api.SourceImage || src.Dockerfile != "" || src.ContextTarB64 != "" {
		return nil, api.Errorf(api.Unsupported, "this server does not build Dockerfiles; build the image elsewhere, and import or pull it")
	}
	t, err := newTemplate(org, req.Name)
	if err != nil {
		return nil, err
	}
	if err := s.sandboxes.Room(); err != nil {
		return nil, err
	}
	img, err := s.images.Resolve(ctx, org, src.Image)
	if err != nil {
		return nil, err
	}
	defer img.Release()
	t.Image, t.WarmCmd, t.Spec = src.Image, src.WarmCmd, sandboxes.ImageSpec(img.Config)
	if err := s.build(ctx, t, img); err != nil {
		return nil, err
	}
	return s.add(t)
}

// Checkpoint makes a template of a running or suspended sandbox. The sandbox's
// shape, egress and environment become the defaults of its copies.
func (s *Service) Checkpoint(org, sandbox, name string) (*api.Template, error) {
	if _, err := s.store.Sandbox(org, sandbox); err != nil {
		return nil, err
	}
	t, err := newTemplate(org, cmp.Or(name, sandbox))
	if err != nil {
		return nil, err
	}
	snap, sb, release, err := s.sandboxes.SnapshotForTemplate(org, sandbox, t.Name)
	if err != nil {
		return nil, err
	}
	defer release()
	t.Checkpoint, t.Spec, t.Image, t.SandboxID = snap.ID, sb.Spec, sb.Image, sb.ID
	return s.add(t)
}

func newTemplate(org, name string) (*store.Template, error) {
	if !validName.MatchString(name) || strings.HasPrefix(name, idPrefix+"_") {
		return nil, api.Errorf(api.Validation,
			"a template's name has letters, digits and ._:@+=- only, and starts with a letter or digit but not with %s_", idPrefix)
	}
	return &store.Template{Org: org, Template: api.Template{ID: store.NewID(idPrefix), Name: name, State: api.TemplateReady}}, nil
}

func (s *Service) add(t *store.Template) (*api.Template, error) {
	t.CreatedAt = time.Now().UTC()
	if err := s.store.AddTemplate(t); err != nil {
		s.sandboxes.Drop(t.Checkpoint)
		return nil, err
	}
	return &t.Template, s.sandboxes.Warm(t)
}

// Get returns the template with that id, or the newest ready one with that name.
func (s *Service) Get(org, ref string) (*api.Template, error) {
	t, err := s.store.Template(org, ref)
	if err != nil {
		return nil, err
	}
	return &t.Template, nil
}

// List returns an org's templates, newest first.
func (s *Service) List(org string, retiredToo bool) ([]api.Template, error) {
	rows, err := s.store.Templates(org, retiredToo)
	list := make([]api.Template, len(rows))
	for i := range rows {
		list[i] = rows[i].Template
	}
	return list, err
}

// Retire frees a template that has no live sandboxes. It may be repeated.
func (s *Service) Retire(org, ref string) (*api.Template, error) {
	t, err := s.store.RetireTemplate(org, ref)
	if err != nil {
		return nil, err
	}
	s.sandboxes.Unwarm(t)
	return &t.Template, nil
}

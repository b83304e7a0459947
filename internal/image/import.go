package image

import (
	"context"
	"errors"
	"io"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/image/layer"
	"github.com/numinous-sandbox/numinous/internal/image/source"
)

// Import stores a tarball, plain or compressed, of docker save, an OCI layout or
// a root file system. For org, name then means that image until it is removed.
func (s *Store) Import(ctx context.Context, org, name string, r io.Reader) (Info, error) {
	ref, err := source.ParseName(name)
	if err != nil {
		return Info{}, err
	}
	if source.Pinned(ref) {
		return Info{}, api.Errorf(api.Validation, "an image cannot be imported under a digest; give it a name and a tag")
	}
	img, err := s.importArchive(ctx, org, ref, r)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return Info{}, api.Errorf(api.UserImageInvalid, "the upload was cut short; send it again").Wrap(err)
	} else if err != nil {
		return Info{}, typed(err)
	}
	defer img.Release()
	return img.Info, nil
}

// importArchive first unpacks the tarball as if it were a layer, for what it is
// may be told only by its last member. A root file system is then done. For the
// other formats that layer is the spool, which a crash leaves to the next sweep.
func (s *Store) importArchive(ctx context.Context, org string, ref source.Name, r io.Reader) (*Image, error) {
	packs := s.opts.Packs
	var (
		outer layer.Layer
		spool disk.Snapshot
	)
	if err := s.work(ctx, org, func() (err error) {
		if outer, err = layer.Unpack(ctx, packs, r, s.limits.Budget()); err != nil {
			return err
		}
		defer packs.Release(outer.Pack)
		spool, err = layer.Compose(ctx, packs, []layer.Layer{outer}, s.limits)
		return err
	}); err != nil {
		return nil, err
	}
	defer packs.Release(spool.Packs...)
	reader := packs.Reader(spool.Packs)
	defer reader.Close()

	src, err := source.FromArchive(ctx, disk.Open(disk.Options{Root: spool.Root, Packs: reader}), ref)
	if err != nil {
		return nil, err
	}
	if src == nil && outer.Unterminated {
		return nil, api.Errorf(api.UserImageInvalid, "the archive is truncated, for it has no end mark; make or copy it again")
	}
	if src == nil {
		return s.build(ctx, org, ref, &source.Image{Digest: outer.DiffID}, []*shared[layer.Layer]{s.adopt(org, outer)}, true)
	}
	held, err := s.gather(ctx, org, src.Layers)
	if err != nil {
		releaseAll(held)
		return nil, err
	}
	return s.build(ctx, org, ref, src, held, true)
}

// adopt holds org's copy of a layer that the caller has just unpacked. That
// becomes the copy, unless there is a sound one already.
func (s *Store) adopt(org string, l layer.Layer) *shared[layer.Layer] {
	for {
		held := s.offer(org, l)
		if held.ready() && (held.value == l || s.opts.Packs.Verify(held.value.Pack) == nil) {
			return held
		}
		held.forget()
		held.release()
	}
}

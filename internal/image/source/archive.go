package source

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/numinous-sandbox/numinous/internal/disk"
)

// archive is an unpacked tarball, or the directory in it that holds everything.
type archive struct {
	fs  *disk.FS
	dir string
}

// saved is an item of docker save's manifest.json.
type saved struct {
	Config           string
	RepoTags, Layers []string
}

// FromArchive finds the image in an unpacked docker save or OCI layout, and
// among several, the one named ref. It returns nil for a root file system.
func FromArchive(ctx context.Context, fs *disk.FS, ref Name) (*Image, error) {
	top, err := fs.ReadDir(disk.RootIno, "", 8)
	if err != nil {
		return nil, err
	}
	// macOS adds these beside whatever it archives.
	top = slices.DeleteFunc(top, func(e disk.Entry) bool { return strings.HasPrefix(e.Name, "._") || e.Name == ".DS_Store" })
	if len(top) == 0 {
		return nil, invalid("the file is empty, or an archive of nothing")
	}
	a := archive{fs: fs}
	if len(top) == 1 && top[0].Type == syscall.S_IFDIR && top[0].Name != "usr" {
		a.dir = top[0].Name
	}

	// A root file system may have a manifest.json of some other kind.
	var images []saved
	if _, err := readJSON(ctx, a.file("manifest.json"), &images); err == nil && len(images) > 0 && images[0].Config != "" {
		return a.dockerSave(ctx, images, ref)
	}
	switch {
	case a.has("oci-layout"):
		return a.layout(ctx, ref)
	case a.has("etc"):
		if a.dir != "" && (a.has("bin") || a.has("usr")) {
			return nil, invalid("the root file system is inside the directory %q; archive its contents, with tar -C %[1]q -c .", a.dir)
		}
	case a.has("blobs/sha256"):
		return nil, invalid("the archive has an image's layers but no usable manifest.json or oci-layout; it may be truncated, so save it again")
	}
	return nil, nil
}

func (a archive) dockerSave(ctx context.Context, images []saved, ref Name) (*Image, error) {
	images, err := chooseNamed(images, ref, func(s saved) []string { return s.RepoTags })
	if err != nil {
		return nil, err
	}
	// One tag may have been saved for several platforms.
	var img *Image
	for _, s := range images {
		layers := make([]Layer, len(s.Layers))
		for i, file := range s.Layers {
			layers[i].Copies = []Opener{a.file(file)}
		}
		if img, err = configure(ctx, a.file(s.Config), layers); err == nil {
			break
		}
	}
	return img, err
}

func (a archive) layout(ctx context.Context, ref Name) (*Image, error) {
	var index document
	if _, err := readJSON(ctx, a.file("index.json"), &index); err != nil {
		return nil, err
	}
	if len(index.Manifests) == 0 {
		return nil, invalid("the OCI layout holds no image")
	}
	var err error
	index.Manifests, err = chooseNamed(index.Manifests, ref, func(d v1.Descriptor) []string {
		for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
			if tag := d.Annotations[key]; tag != "" {
				return []string{tag}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return describe(ctx, a, "", index)
}

// chooseNamed returns the images tagged ref, or all if their tags do not differ.
func chooseNamed[T any](images []T, ref Name, tags func(T) []string) ([]T, error) {
	var (
		named   []T
		all     []string
		several bool
	)
	for _, img := range images {
		if slices.ContainsFunc(tags(img), func(tag string) bool {
			other, err := ParseName(tag)
			return tag == ref.Identifier() || err == nil && other.Name() == ref.Name()
		}) {
			named = append(named, img)
		}
		all, several = append(all, tags(img)...), several || !slices.Equal(tags(img), tags(images[0]))
	}
	switch {
	case len(named) > 0:
		return named, nil
	case several:
		return nil, invalid("the archive holds several images, %.100q; import it under one of those names, or save just one", all[:min(len(all), 8)])
	}
	return images, nil
}

func (a archive) has(file string) bool {
	_, err := a.fs.Resolve(path.Join(a.dir, file), false)
	return err == nil
}

func (a archive) file(file string) Opener {
	return func(context.Context) (io.ReadCloser, error) {
		attr, err := a.fs.Resolve(path.Join(a.dir, file), true)
		if err != nil || attr.Type() != syscall.S_IFREG {
			return nil, invalid("the archive lacks %.200q, which is part of its image; save it again", file)
		}
		return io.NopCloser(io.NewSectionReader(inode{a.fs, attr.Ino}, 0, attr.Size)), nil
	}
}

func (a archive) manifest(d v1.Descriptor) Opener {
	return verified(d, a.file(path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex)))
}

func (a archive) blob(d v1.Descriptor) []Opener { return []Opener{a.manifest(d)} }

// inode is a file as an io.ReaderAt.
type inode struct {
	fs  *disk.FS
	ino disk.Ino
}

func (f inode) ReadAt(p []byte, off int64) (int, error) {
	if err := f.fs.ReadAt(f.ino, p, off); err != nil {
		return 0, err
	}
	return len(p), nil
}

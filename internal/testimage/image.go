// Package testimage builds small images for tests, and serves them from a
// registry on loopback.
package testimage

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// File is a member of a tar archive.
type File struct {
	tar.Header
	Body string
}

// Text is a regular file that anyone may read.
func Text(name, body string) File {
	return File{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644}, body}
}

// Dir is a directory that anyone may read.
func Dir(name string) File {
	return File{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
}

// Symlink is a symbolic link.
func Symlink(name, target string) File {
	return File{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// Link is a hard link.
func Link(name, target string) File {
	return File{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target, Mode: 0o644}}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Tar archives the files, in order.
func Tar(tb testing.TB, files ...File) []byte {
	tb.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		f.Size = int64(len(f.Body))
		check(tb, w.WriteHeader(&f.Header))
		_, err := io.WriteString(w, f.Body)
		check(tb, err)
	}
	check(tb, w.Close())
	return out.Bytes()
}

// Build makes an image for this host from tar archives, lowest first. The first
// may be a whole root file system.
func Build(tb testing.TB, cfg v1.Config, layers ...[]byte) v1.Image {
	tb.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: cfg, RootFS: v1.RootFS{Type: "layers"},
	})
	check(tb, err)
	for _, b := range layers {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(b)), nil }
		layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
		check(tb, err)
		img, err = mutate.AppendLayers(img, layer)
		check(tb, err)
	}
	return img
}

// Save archives img as docker save does.
func Save(tb testing.TB, img v1.Image) []byte {
	tb.Helper()
	var out bytes.Buffer
	check(tb, tarball.Write(name.MustParseReference("saved:latest"), img, &out))
	return out.Bytes()
}

// Layout archives img as an OCI layout.
func Layout(tb testing.TB, img v1.Image) []byte {
	tb.Helper()
	dir := tb.TempDir()
	_, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: img}))
	check(tb, err)
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	check(tb, w.AddFS(os.DirFS(dir)))
	check(tb, w.Close())
	return out.Bytes()
}

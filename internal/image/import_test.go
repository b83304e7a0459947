package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

var text = testimage.Text

// rearchive replaces each member of an archive with those that edit returns.
func rearchive(t *testing.T, archive []byte, edit func(testimage.File) []testimage.File) []byte {
	var files []testimage.File
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return testimage.Tar(t, files...)
		}
		check(t, err)
		body, err := io.ReadAll(r)
		check(t, err)
		h.Format = tar.FormatPAX
		files = append(files, edit(testimage.File{Header: *h, Body: string(body)})...)
	}
}

func under(t *testing.T, prefix string, archive []byte) []byte {
	return rearchive(t, archive, func(f testimage.File) []testimage.File {
		f.Name = prefix + f.Name
		return []testimage.File{f}
	})
}

func without(t *testing.T, part string, archive []byte) []byte {
	return rearchive(t, archive, func(f testimage.File) []testimage.File {
		return slices.DeleteFunc([]testimage.File{f}, func(f testimage.File) bool { return strings.Contains(f.Name, part) })
	})
}

// fromMac adds the companion that macOS's tar gives each top-level name.
func fromMac(t *testing.T, archive []byte) []byte {
	return rearchive(t, archive, func(f testimage.File) []testimage.File {
		top, _, _ := strings.Cut(f.Name, "/")
		return []testimage.File{text("._"+top, "\x00\x05\x16\x07"), f}
	})
}

// oldSave is docker save's format before version 25, with images a:1 and b:1. A
// layer that recurs is a symbolic link.
func oldSave(t *testing.T) []byte {
	a, b := testimage.Tar(t, text("top", "a")), testimage.Tar(t, text("top", "b"))
	return testimage.Tar(t,
		text("1/layer.tar", string(a)), text("2/layer.tar", string(b)), testimage.Symlink("3/layer.tar", "../1/layer.tar"),
		text("a.json", fmt.Sprintf(`{"rootfs":{"diff_ids":["sha256:%x"]}}`, sha256.Sum256(a))),
		text("b.json", fmt.Sprintf(`{"rootfs":{"diff_ids":["sha256:%x"]}}`, sha256.Sum256(b))),
		text("manifest.json", `[
			{"Config":"a.json","RepoTags":["a:1"],"Layers":["3/layer.tar"]},
			{"Config":"b.json","RepoTags":["b:1"],"Layers":["2/layer.tar"]},
			{"Config":"a.json","RepoTags":["lying:1"],"Layers":["2/layer.tar"]}]`))
}

func TestImportFormats(t *testing.T) {
	f := newFixture(t, Options{})
	root := testimage.Tar(t, text("top", "here"), text("manifest.json", `{"name":"a web app"}`))
	img := testimage.Build(t, v1.Config{User: "web"}, testimage.Tar(t, text("top", "hidden")), root)
	save, layout := testimage.Save(t, img), testimage.Layout(t, img)
	for format, c := range map[string]struct {
		archive []byte
		user    string
	}{
		"root file system": {root, ""}, "docker save": {save, "web"}, "OCI layout": {layout, "web"},
		"docker save in a directory": {under(t, "app/", save), "web"}, "OCI layout in a directory": {under(t, "app/", layout), "web"},
	} {
		for variant, archive := range map[string][]byte{
			"plain": c.archive, "zstd": zstd.EncodeTo(nil, c.archive), "./": under(t, "./", c.archive), "macOS": fromMac(t, c.archive),
		} {
			info, err := f.load("app", archive)
			got, ok := f.Cached(org, "docker.io/library/app:latest")
			if err != nil || !ok {
				t.Fatalf("%s, %s: %v", format, variant, err)
			}
			if got.Info != info || !info.Imported || got.Config.User != c.user || f.read(got, "top") != "here" {
				t.Errorf("%s, %s: got %+v", format, variant, got)
			}
			got.Release()
			check(t, f.Remove(org, "app"))
			f.wantPacks(0)
		}
	}
}

func TestImportPicksTheNamedImage(t *testing.T) {
	f := newFixture(t, Options{})
	for _, name := range []string{"a", "b"} {
		_, err := f.load(name+":1", oldSave(t))
		check(t, err)
		img, _ := f.Cached(org, name+":1")
		if got := f.read(img, "top"); got != name {
			t.Errorf("%s:1 holds %q", name, got)
		}
	}
}

func TestBadImportsLeaveNothing(t *testing.T) {
	f := newFixture(t, Options{})
	img := f.build("one", "two")
	save, layout := testimage.Save(t, img), testimage.Layout(t, img)
	root := testimage.Tar(t, text("a", "1"), text("b", "2"))
	layer := strings.TrimPrefix(blob(t, img, 1), "sha256:")
	for message, archives := range map[string][][]byte{
		"is empty":          {nil, testimage.Tar(t, testimage.Dir("./"))},
		"not a tar archive": {[]byte("<html>Sign in</html>")},
		"truncated":         {save[:700], without(t, "oci-layout", layout), save[:bytes.Index(save, []byte("manifest.json"))], root[:1024], root[:600]},
		"lacks":             {without(t, layer, save), without(t, layer, layout), without(t, "index.json", layout)},
		"several images":    {oldSave(t)},
		`tar -C "rootfs"`:   {testimage.Tar(t, text("rootfs/etc/passwd", ""), text("rootfs/bin/sh", ""))},
	} {
		for _, archive := range archives {
			_, err := f.load("app", archive)
			wantError(t, err, api.UserImageInvalid, message)
		}
	}
	_, err := f.load("lying:1", oldSave(t))
	wantError(t, err, api.UserImageInvalid, "config says")
	_, err = f.load("app@sha256:"+layer, save)
	wantError(t, err, api.Validation, "digest")
	_, err = f.Import(t.Context(), org, "app", io.MultiReader(bytes.NewReader(save[:1024]), iotest.ErrReader(io.ErrUnexpectedEOF)))
	wantError(t, err, api.UserImageInvalid, "cut short")
	f.limits.Entries = 1
	_, err = f.load("app", save)
	wantError(t, err, api.TooLarge, "files")

	f.wantPacks(0)
	if got := f.List(org); len(got) != 0 {
		t.Errorf("listed %v", got)
	}
}

func TestAnImportWinsOverTheRegistry(t *testing.T) {
	f := newFixture(t, Options{})
	name, mine := f.push("app:1", "theirs"), testimage.Tar(t, text("top", "mine"))
	f.wantTop(name, "theirs")
	_, err := f.load(name, mine)
	check(t, err)
	f.restart()
	img := f.resolve(name)
	if got := f.read(img, "top"); got != "mine" {
		t.Errorf("read %q", got)
	}
	img.Release()

	f.damage(img.Disk.Packs[1])
	f.wantFailure(name, api.UserImageInvalid, "import it again")
	_, err = f.load(name, mine)
	check(t, err)
	f.wantTop(name, "mine")
	f.wantPacks(2)

	check(t, f.Remove(org, name))
	f.wantTop(name, "theirs")
}

func TestImportsAndPullsShareLayers(t *testing.T) {
	f := newFixture(t, Options{})
	_, err := f.load("base", testimage.Tar(t, text("top", "base")))
	check(t, err)
	img := f.build("base", "one")
	f.wantTop(f.registry.Push(t, "app:1", img), "one")
	if n := f.registry.Requests(blob(t, img, 0)); n != 0 {
		t.Errorf("the imported layer was fetched %d times", n)
	}
}

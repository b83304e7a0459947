package image

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

const org = "org_a"

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// fixture is a Store and a registry. Every name that a test resolves is on a
// loopback registry, so nothing leaves the host.
type fixture struct {
	*Store
	tb       testing.TB
	home     string
	registry *testimage.Registry
}

func newFixture(tb testing.TB, o Options) *fixture {
	f := &fixture{tb: tb, home: tb.TempDir(), registry: testimage.NewRegistry(tb)}
	tb.Setenv("DOCKER_CONFIG", f.home)
	f.dockerConfig("{}")
	if o.Guard == nil {
		var err error
		o.Guard, err = guard.New([]string{f.registry.Host})
		check(tb, err)
	}
	f.open(o)
	tb.Cleanup(func() { check(tb, f.Close()) })
	return f
}

func (f *fixture) dockerConfig(text string) {
	check(f.tb, os.WriteFile(filepath.Join(f.home, "config.json"), []byte(text), 0o600))
}

// open starts as a server does.
func (f *fixture) open(o Options) {
	var err error
	o.Dir = filepath.Join(f.home, "images")
	o.Packs, err = pack.Open(filepath.Join(f.home, "packs"))
	check(f.tb, err)
	f.Store, err = Open(o)
	check(f.tb, err)
	check(f.tb, o.Packs.Sweep())
}

func (f *fixture) restart() {
	check(f.tb, f.Close())
	f.open(f.opts)
}

// build makes an image with a layer for each text. The file "top" holds the last.
func (f *fixture) build(texts ...string) v1.Image {
	var layers [][]byte
	for _, text := range texts {
		layers = append(layers, testimage.Tar(f.tb, testimage.Text("top", text)))
	}
	return testimage.Build(f.tb, v1.Config{}, layers...)
}

func (f *fixture) push(tag string, texts ...string) string {
	return f.registry.Push(f.tb, tag, f.build(texts...))
}

func (f *fixture) load(name string, archive []byte) (Info, error) {
	return f.Import(f.tb.Context(), org, name, bytes.NewReader(archive))
}

func (f *fixture) read(img *Image, name string) string {
	f.tb.Helper()
	reader := f.opts.Packs.Reader(img.Disk.Packs)
	defer reader.Close()
	fs := disk.Open(disk.Options{Root: img.Disk.Root, Packs: reader})
	a, err := fs.Resolve(name, true)
	check(f.tb, err)
	b := make([]byte, a.Size)
	check(f.tb, fs.ReadAt(a.Ino, b, 0))
	return string(b)
}

func (f *fixture) resolve(name string) *Image {
	f.tb.Helper()
	img, err := f.Resolve(f.tb.Context(), org, name)
	check(f.tb, err)
	return img
}

func (f *fixture) top(name string) string {
	f.tb.Helper()
	img := f.resolve(name)
	defer img.Release()
	return f.read(img, "top")
}

func (f *fixture) wantTop(name, want string) {
	f.tb.Helper()
	if got := f.top(name); got != want {
		f.tb.Errorf("%s holds %.20q, want %.20q", name, got, want)
	}
}

func (f *fixture) wantFailure(name string, cause api.Cause, message string) {
	f.tb.Helper()
	_, err := f.Resolve(f.tb.Context(), org, name)
	wantError(f.tb, err, cause, message)
}

func wantError(tb testing.TB, err error, cause api.Cause, message string) {
	tb.Helper()
	if e := api.AsError(err); e.Cause != cause || !strings.Contains(e.Message, message) {
		tb.Errorf("got %v, want %s with %q", err, cause, message)
	}
}

// eventually waits for work in the background.
func (f *fixture) eventually(what string, done func() bool) {
	f.tb.Helper()
	ctx, cancel := context.WithTimeout(f.tb.Context(), 30*time.Second)
	defer cancel()
	for ; !done(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			f.tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (f *fixture) wantPacks(n int) {
	f.tb.Helper()
	f.eventually("the right number of packs", func() bool {
		files, err := filepath.Glob(filepath.Join(f.home, "packs", "????????????????")) // not their maps
		return err == nil && len(files) == n
	})
}

func (f *fixture) damage(span pack.Span) {
	path := filepath.Join(f.home, "packs", span.ID.String())
	check(f.tb, os.WriteFile(path, make([]byte, span.Size), 0o600))
	check(f.tb, os.Chtimes(path, time.Time{}, time.Unix(1, 0))) // whatever the clock's grain
}

func TestRestartKeepsImagesAndTheirSharing(t *testing.T) {
	f := newFixture(t, Options{})
	one, two := f.push("app:1", "base", "one"), f.push("app:2", "base", "two")
	f.wantTop(one, "one")
	before := f.List(org)
	// What a crash leaves: a record that was never renamed, and a pack that none names.
	check(t, os.WriteFile(filepath.Join(f.opts.Dir, "new-1"), []byte(`{"format":1,"org":`), 0o600))
	check(t, os.WriteFile(filepath.Join(f.home, "packs", pack.ID(1).String()), nil, 0o600))
	f.restart()

	if after := f.List(org); len(after) != 1 || after[0] != before[0] {
		t.Errorf("listed %v, then %v", before, after)
	}
	f.wantTop(one, "one")
	f.wantTop(two, "two")
	if n := f.registry.Requests("/blobs/"); n != 5 {
		t.Errorf("%d blobs fetched, want two configs and three layers", n)
	}
	check(t, f.Remove(org, one))
	check(t, f.Remove(org, two))
	f.wantPacks(0)
	if left, _ := os.ReadDir(f.opts.Dir); len(left) != 0 {
		t.Errorf("records left: %v", left)
	}
}

func TestARemovedImageLastsUntilReleased(t *testing.T) {
	f := newFixture(t, Options{})
	name := f.push("app:1", "one")
	img := f.resolve(name)
	wantError(t, f.Remove("org_b", name), api.NotFound, name)
	check(t, f.Remove(org, name))
	wantError(t, f.Remove(org, name), api.NotFound, name)
	if got := f.read(img, "top"); got != "one" {
		t.Errorf("read %q", got)
	}
	img.Release()
	img.Release()
	f.wantPacks(0)
}

func TestADamagedImageIsPulledAgain(t *testing.T) {
	f := newFixture(t, Options{})
	one, two := f.push("app:1", "one", "shared"), f.push("app:2", "two", "shared")
	f.wantTop(two, "shared")
	img := f.resolve(one)
	img.Release()
	f.damage(img.Disk.Packs[2])

	f.wantTop(one, "shared")
	f.wantTop(two, "shared")
	f.wantPacks(5)
}

func TestEviction(t *testing.T) {
	f := newFixture(t, Options{CacheSize: 3<<20 + 512<<10})
	big := func(c string) string { return strings.Repeat(c, 1<<20) }
	_, err := f.load("mine", testimage.Tar(t, testimage.Text("top", big("m"))))
	check(t, err)
	names := map[string]string{}
	for _, c := range []string{"a", "b", "c", "d"} {
		names[c] = f.push("app:"+c, "base", big(c))
	}
	defer f.resolve(names["a"]).Release() // the oldest, but in use
	for _, c := range []string{"b", "c", "b", "d"} {
		f.wantTop(names[c], big(c))
	}

	var got []string
	for _, info := range f.List(org) {
		got = append(got, strings.TrimPrefix(info.Name, f.registry.Host+"/"))
	}
	if want := "app:a app:b app:d mine"; strings.Join(got, " ") != want {
		t.Errorf("kept %v, want %s", got, want)
	}
	f.wantPacks(4*2 + 1)
}

func TestAnImageLargerThanTheCacheStillBoots(t *testing.T) {
	f := newFixture(t, Options{CacheSize: 1})
	f.wantTop(f.push("app:1", "one"), "one")
	f.wantTop(f.push("app:2", "two"), "two")
	f.wantPacks(2)
}

func TestNames(t *testing.T) {
	for _, name := range []string{"", "Python", "a b", "python:", "python:..", "https://ghcr.io/a/b", "ghcr.io/a/../b", "app@sha256:12", strings.Repeat("a", 600)} {
		wantError(t, CheckName(name), api.Validation, "not an image name")
	}
	for _, name := range []string{"python:3.13", "ghcr.io/org/app", "localhost:5000/app:V1", "app:1@sha256:" + strings.Repeat("a", 64)} {
		check(t, CheckName(name))
	}
	for host, want := range map[string]string{"docker.io": "index.docker.io", "GHCR.io": "ghcr.io", "a.b:5000": "a.b:5000", "": "", "https://ghcr.io": "", "ghcr.io/org": ""} {
		if got, err := Registry(host); got != want || (err == nil) != (want != "") {
			t.Errorf("Registry(%q) = %q, %v", host, got, err)
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	f := newFixture(b, Options{})
	name := f.push("app:1", "1", "2", "3", "4", "5")
	f.wantTop(name, "5")
	for b.Loop() {
		f.resolve(name).Release()
	}
}

package image

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

// blob returns the digest by which img's layer i is fetched.
func blob(t *testing.T, img v1.Image, i int) string {
	m, err := img.Manifest()
	check(t, err)
	return m.Layers[i].Digest.String()
}

func reconfigure(t *testing.T, img v1.Image, change func(*v1.ConfigFile)) v1.Image {
	cfg, err := img.ConfigFile()
	check(t, err)
	cfg = cfg.DeepCopy()
	change(cfg)
	img, err = mutate.ConfigFile(img, cfg)
	check(t, err)
	return img
}

// onBlob lets handle answer, or only delay, the requests for one blob.
func onBlob(r *testimage.Registry, digest string, handle func(http.ResponseWriter, *http.Request) bool) {
	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		return strings.HasSuffix(req.URL.Path, digest) && handle(w, req)
	})
}

func TestPull(t *testing.T) {
	f := newFixture(t, Options{})
	want := Config{Env: []string{"A=1"}, WorkingDir: "/app", User: "web", Entrypoint: []string{"tini"}, Cmd: []string{"serve"}}
	pushed, err := mutate.Config(f.build("one", "two"), v1.Config{Env: want.Env, WorkingDir: want.WorkingDir, User: want.User, Entrypoint: want.Entrypoint, Cmd: want.Cmd})
	check(t, err)
	digest, err := pushed.Digest()
	check(t, err)
	tag := f.registry.Push(t, "app:latest", pushed)
	if _, ok := f.Cached(org, tag); ok {
		t.Error("cached before it was pulled")
	}
	for _, name := range []string{tag, f.registry.Host + "/app", f.registry.Host + "/app@" + digest.String()} {
		img := f.resolve(name)
		if !reflect.DeepEqual(img.Config, want) || img.Digest != digest.String() || f.read(img, "top") != "two" {
			t.Errorf("%s is %+v", name, img)
		}
		img.Release()
	}
	if n := len(f.List(org)); n != 2 {
		t.Errorf("%d images, want the tag and the digest", n)
	}
}

func TestPlatforms(t *testing.T) {
	f := newFixture(t, Options{})
	entry := func(text, arch, variant string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: f.build(text), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch, Variant: variant}}}
	}
	foreign := mutate.AppendManifests(empty.Index, entry("foreign", "s390x", ""))
	several := mutate.AppendManifests(foreign, entry("demanding", runtime.GOARCH, "v9"), entry("ours", runtime.GOARCH, ""))
	f.wantTop(f.registry.Push(t, "app:several", several), "ours")
	f.wantFailure(f.registry.Push(t, "app:foreign", foreign), api.UserImageInvalid, "linux/s390x")
	windows := reconfigure(t, f.build("x"), func(c *v1.ConfigFile) { c.OS = "windows" })
	f.wantFailure(f.registry.Push(t, "app:windows", windows), api.UserImageInvalid, "--platform linux/")
	f.wantFailure(f.registry.Push(t, "app:chart", mutate.ConfigMediaType(f.build("x"), "application/vnd.cncf.helm.config.v1+json")), api.UserImageInvalid, "helm")
}

func TestConcurrentPullsFetchEachLayerOnce(t *testing.T) {
	f := newFixture(t, Options{})
	var names []string
	for i := range 8 {
		names = append(names, f.push(fmt.Sprint("app:", i), "base", fmt.Sprint(i)))
	}
	var wg sync.WaitGroup
	for i := range 4 * len(names) {
		wg.Go(func() { f.wantTop(names[i%8], fmt.Sprint(i%8)) })
	}
	wg.Wait()
	if manifests, blobs := f.registry.Requests("/manifests/"), f.registry.Requests("/blobs/"); manifests != 8 || blobs != 2*8+1 {
		t.Errorf("fetched %d manifests and %d blobs", manifests, blobs)
	}
}

func TestLayersDownloadInParallel(t *testing.T) {
	f := newFixture(t, Options{})
	img := f.build("one", "two")
	first, second := blob(t, img, 0), blob(t, img, 1)
	onBlob(f.registry, first, func(http.ResponseWriter, *http.Request) bool {
		f.eventually("the second layer's request", func() bool { return f.registry.Requests(second) > 0 })
		return false
	})
	f.wantTop(f.registry.Push(t, "app:1", img), "two")
}

func (f *fixture) waiting(name string) int {
	f.pulls.mu.Lock()
	defer f.pulls.mu.Unlock()
	if e := f.pulls.entries[key{org, name}]; e != nil {
		return e.holders
	}
	return 0
}

func TestOneCancellationDoesNotFailTheOthers(t *testing.T) {
	f := newFixture(t, Options{})
	img, gate := f.build("one"), make(chan struct{})
	name := f.registry.Push(t, "app:1", img)
	onBlob(f.registry, blob(t, img, 0), func(http.ResponseWriter, *http.Request) bool {
		<-gate
		return false
	})
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(gate)
		if _, err := f.Resolve(ctx, org, name); !errors.Is(err, context.Canceled) {
			t.Errorf("the first caller got %v", err)
		}
	})
	f.eventually("the download", func() bool { return f.registry.Requests(blob(t, img, 0)) == 1 })
	wg.Go(func() { f.wantTop(name, "one") })
	f.eventually("the second caller", func() bool { return f.waiting(name) == 2 })
	cancel()
	wg.Wait()
	if n := f.registry.Requests(blob(t, img, 0)); n != 1 {
		t.Errorf("the layer was fetched %d times", n)
	}
}

func TestTheLastCancellationEndsTheDownload(t *testing.T) {
	f := newFixture(t, Options{})
	img, ended := f.build("one"), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	onBlob(f.registry, blob(t, img, 0), func(_ http.ResponseWriter, req *http.Request) bool {
		cancel()
		<-req.Context().Done()
		close(ended)
		return true
	})
	if _, err := f.Resolve(ctx, org, f.registry.Push(t, "app:1", img)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-ended
	f.wantPacks(0)
}

func TestOrgsShareNothing(t *testing.T) {
	f := newFixture(t, Options{})
	img := f.build("secret")
	name := f.registry.Push(t, "app:1", img)
	f.wantTop(name, "secret")

	// The other org can name the layer, but the registry no longer serves it.
	onBlob(f.registry, blob(t, img, 0), func(w http.ResponseWriter, req *http.Request) bool {
		http.NotFound(w, req)
		return true
	})
	_, err := f.Resolve(t.Context(), "org_b", name)
	wantError(t, err, api.UserImageNotFound, name)
	if got := f.List("org_b"); len(got) != 0 {
		t.Errorf("the other org lists %v", got)
	}
}

func TestOutages(t *testing.T) {
	f := newFixture(t, Options{TagAge: time.Nanosecond})
	cached, other := f.push("app:1", "one"), f.push("app:2", "two")
	f.wantTop(cached, "one")
	f.wantFailure(f.registry.Host+"/app:3", api.UserImageNotFound, "check the name")
	for message, outage := range map[string]func(){
		"limiting pulls": func() { f.registry.Fail(http.StatusTooManyRequests) },
		"answered 503":   func() { f.registry.Fail(http.StatusServiceUnavailable) },
	} {
		outage()
		f.wantTop(cached, "one")
		f.wantFailure(other, api.ProviderRegistry, message)
	}
	f.registry.Close()
	f.restart()
	f.wantFailure(other, api.ProviderRegistry, "cannot reach")
	f.wantTop(cached, "one")
}

func TestARetryKeepsFinishedLayers(t *testing.T) {
	f := newFixture(t, Options{})
	img := f.build("one", "two")
	name := f.registry.Push(t, "app:1", img)
	cfg, err := img.ConfigFile()
	check(t, err)
	onBlob(f.registry, blob(t, img, 1), func(w http.ResponseWriter, _ *http.Request) bool {
		f.eventually("the first layer", func() bool {
			f.layers.mu.Lock()
			defer f.layers.mu.Unlock()
			first := f.layers.entries[key{org, cfg.RootFS.DiffIDs[0].String()}]
			return first != nil && first.ready()
		})
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte("\x1f\x8b\x08"))
		return true
	})
	f.wantFailure(name, api.ProviderRegistry, "broke off")
	f.registry.Fail(0)
	f.wantTop(name, "two")
	if n := f.registry.Requests(blob(t, img, 0)); n != 1 {
		t.Errorf("the finished layer was fetched %d times", n)
	}
}

func TestDigestsAreChecked(t *testing.T) {
	f := newFixture(t, Options{})
	img := f.build("one", "two")
	onBlob(f.registry, blob(t, img, 1), func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = w.Write(testimage.Tar(t, testimage.Text("top", "forged")))
		return true
	})
	f.wantFailure(f.registry.Push(t, "app:1", img), api.UserImageInvalid, "do not match")
	f.wantPacks(0)

	f.registry.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		req.URL.Path = strings.Replace(req.URL.Path, blob(t, img, 0), "1", 1)
		return false
	})
	f.wantFailure(f.registry.Host+"/app@"+blob(t, img, 0), api.UserImageInvalid, "do not match")
}

func TestTagsAreRefreshedInTheBackground(t *testing.T) {
	f := newFixture(t, Options{})
	name := f.push("app:latest", "old")
	f.wantTop(name, "old")
	before := f.registry.Requests("")
	f.wantTop(name, "old")
	f.restart() // waits for any refresh
	if n := f.registry.Requests(""); n != before {
		t.Errorf("a fresh tag cost %d requests", n-before)
	}

	f.opts.TagAge = time.Nanosecond
	f.eventually("two lookups", func() bool { return f.top(name) == "old" && f.registry.Requests("HEAD ") >= 2 })
	if n := f.registry.Requests("GET /v2/app/manifests/"); n != 1 {
		t.Errorf("an unchanged tag cost %d pulls", n)
	}
	f.push("app:latest", "new")
	f.eventually("the new image", func() bool { return f.top(name) == "new" })
	f.wantPacks(2)
}

// logins maps "org registry" to a password of the user "me".
type logins map[string]string

func (l logins) RegistryLogin(_ context.Context, org, registry string) (user, password string, _ error) {
	if password, ok := l[org+" "+registry]; ok {
		return "me", password, nil
	}
	return "", "", nil
}

func TestLogins(t *testing.T) {
	stored := logins{}
	f := newFixture(t, Options{Credentials: stored})
	f.registry.RequireLogin("me", "right")
	name := f.push("app:1", "one")
	f.wantFailure(name, api.UserImageAuth, "login")

	f.dockerConfig(fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, f.registry.Host, base64.StdEncoding.EncodeToString([]byte("me:right"))))
	stored[org+" "+f.registry.Host] = "wrong"
	f.wantFailure(name, api.UserImageAuth, "login")
	clear(stored)
	f.wantTop(name, "one")

	f.dockerConfig("{}")
	stored[org+" "+f.registry.Host] = "right"
	f.wantTop(f.push("app:2", "two"), "two")
	_, err := f.Resolve(t.Context(), "org_b", name)
	wantError(t, err, api.UserImageAuth, "login")
}

func TestMirrors(t *testing.T) {
	stored, mirror := logins{}, testimage.NewRegistry(t) // which the guard does not list
	f := newFixture(t, Options{Credentials: stored})
	stored[org+" "+f.registry.Host] = "right"
	f.opts.Mirrors = []string{f.registry.Host + "=http://" + mirror.Host + "/cache"}
	f.restart()

	mirror.Push(t, "cache/app:1", f.build("mirrored"))
	f.wantTop(f.registry.Host+"/app:1", "mirrored")
	if n := f.registry.Requests(""); n != 0 {
		t.Errorf("the origin got %d requests", n)
	}
	f.wantTop(f.push("app:2", "only at the origin"), "only at the origin")

	img := f.build("lost by the mirror")
	mirror.Push(t, "cache/app:3", img)
	onBlob(mirror, blob(t, img, 0), func(w http.ResponseWriter, req *http.Request) bool {
		if req.Header.Get("Authorization") != "" {
			t.Error("the mirror was shown the org's login")
		}
		http.NotFound(w, req)
		return true
	})
	f.wantTop(f.registry.Push(t, "app:3", img), "lost by the mirror")

	f.wantFailure(mirror.Host+"/cache/app:1", api.UserImageInvalid, "private address")
	for _, bad := range []string{"mirror.example", "=https://m.example", "ftp://m.example", "https://me:pw@m.example"} {
		if _, err := Open(Options{Mirrors: []string{bad}}); err == nil {
			t.Errorf("the mirror %q was accepted", bad)
		}
	}
}

func TestPullsAreGuarded(t *testing.T) {
	strict, err := guard.New(nil)
	check(t, err)
	f := newFixture(t, Options{Guard: strict})
	f.wantFailure(f.push("app:1", "one"), api.UserImageInvalid, "private address")
	if n := f.registry.Requests(""); n != 0 {
		t.Errorf("an unlisted registry got %d requests", n)
	}
}

func TestRedirectsAreGuarded(t *testing.T) {
	f, unlisted := newFixture(t, Options{}), testimage.NewRegistry(t)
	img := f.build("one")
	name := f.registry.Push(t, "app:1", img)
	for scheme, message := range map[string]string{"http://": "plain HTTP", "https://": "private address"} {
		onBlob(f.registry, blob(t, img, 0), func(w http.ResponseWriter, req *http.Request) bool {
			http.Redirect(w, req, scheme+unlisted.Host+"/", http.StatusTemporaryRedirect)
			return true
		})
		f.wantFailure(name, api.UserImageInvalid, message)
	}
	if n := unlisted.Requests(""); n != 0 {
		t.Errorf("the redirect was followed %d times", n)
	}
}

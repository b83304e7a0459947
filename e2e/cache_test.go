package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

// namedImage is the small root, and one layer that holds the name in /name.
func namedImage(t *testing.T, name string) v1.Image {
	t.Helper()
	return testimage.Build(t, v1.Config{}, must(smallRoot())(t), testimage.Tar(t, testimage.Text("name", name)))
}

func imageNames(t *testing.T, s *harness.Server) (names []string) {
	t.Helper()
	for _, img := range must(s.Client.Images(t.Context()))(t) {
		names = append(names, img.Name)
	}
	slices.Sort(names)
	return names
}

func TestImportFormats(t *testing.T) {
	t.Parallel()
	s := ownServer(t)
	for format, archive := range map[string]func(testing.TB, v1.Image) []byte{"saved": testimage.Save, "oci": testimage.Layout} {
		// The second import takes the name over from the first.
		must(s.Client.ImportImage(t.Context(), "imported", bytes.NewReader(archive(t, namedImage(t, format)))))(t)
		create(t, s, api.CreateSandbox{Image: "imported"}).expect("cat /name", format)
	}
}

func TestEachLayerIsPulledAndStoredOnce(t *testing.T) {
	t.Parallel()
	registry := testimage.NewRegistry(t)
	s := startServer(t, harness.Options{NoImage: true, Flags: []string{"--allow-private", registry.Host, "--pool-size", "0"}})
	const images, racersEach = 4, 3
	var names []string
	var layers []v1.Layer
	for i := range images {
		img := namedImage(t, fmt.Sprint(i))
		names = append(names, registry.Push(t, fmt.Sprintf("task%d:v1", i), img))
		layers = append(layers, must(img.Layers())(t)...)
	}
	before := storedBytes(t, s, "packs")

	got, errs := make([]*api.Sandbox, images*racersEach), make([]error, images*racersEach)
	var racers sync.WaitGroup
	for i := range got {
		racers.Go(func() {
			got[i], errs[i] = s.Client.Create(t.Context(), api.CreateSandbox{
				Image: names[i%images], VCPU: 1, MemGiB: 0.25, SnapshotPolicy: api.PolicyOff, // so that only layers are stored
			})
		})
	}
	racers.Wait()
	for i := range got {
		adopt(t, s.Client, must(got[i], errs[i])(t)).expect("cat /name", fmt.Sprint(i%images))
	}
	for _, layer := range layers {
		digest := must(layer.Digest())(t).String()
		equal(t, "downloads of "+digest, registry.Requests("/blobs/"+digest), 1)
	}
	if added, base := storedBytes(t, s, "packs")-before, int64(len(must(smallRoot())(t))); added >= 2*base {
		t.Errorf("%d images on a base of %d bytes added %d", images, base, added)
	}

	succeed(t, s.Stop())
	registry.Close()
	succeed(t, s.Restart())
	create(t, s, api.CreateSandbox{Image: names[0]}).expect("cat /name", "0")
}

func TestUnusedImagesAreEvicted(t *testing.T) {
	t.Parallel()
	registry := testimage.NewRegistry(t)
	s := ownServer(t, "--allow-private", registry.Host, "--pool-size", "0", "--image-cache-gib", "0.000001")
	pull := func(name string) box {
		return create(t, s, api.CreateSandbox{Image: registry.Push(t, name+":v1", namedImage(t, name)), SnapshotPolicy: "off"})
	}
	used, unused := pull("used"), pull("unused")
	unused.destroy()
	last := pull("last")
	want := []string{last.Image, used.Image, harness.Image}
	eventually(t, "only the unused image is gone", func() bool { return slices.Equal(imageNames(t, s), want) })
	used.expect("cat /name", "used")
	create(t, s, api.CreateSandbox{Image: unused.Image}).expect("cat /name", "unused")
}

func TestMirrorAndDockerLogin(t *testing.T) {
	t.Parallel()
	origin, mirror := testimage.NewRegistry(t), testimage.NewRegistry(t)
	s := ownServer(t, "--allow-private", origin.Host, "--registry-mirror", origin.Host+"=http://"+mirror.Host)
	mirror.Push(t, "mirrored:v1", namedImage(t, "from the mirror"))
	mirrored := origin.Push(t, "mirrored:v1", namedImage(t, "from the origin"))
	private := origin.Push(t, "private:v1", namedImage(t, "private"))
	origin.RequireLogin("user", "right")

	create(t, s, api.CreateSandbox{Image: mirrored}).expect("cat /name", "from the mirror")
	equal(t, "requests to the origin", origin.Requests(""), 0)
	refused(s.Client.Create(t.Context(), api.CreateSandbox{Image: private}))(t, api.UserImageAuth)

	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, origin.Host, base64.StdEncoding.EncodeToString([]byte("user:right")))
	succeed(t, os.MkdirAll(s.DockerDir(), 0o700))
	succeed(t, os.WriteFile(filepath.Join(s.DockerDir(), "config.json"), []byte(config), 0o600))
	mirror.Fail(http.StatusServiceUnavailable)
	create(t, s, api.CreateSandbox{Image: private}).expect("cat /name", "private")
	if strings.Contains(s.Log(), "right") {
		t.Error("the server logged a password")
	}
}

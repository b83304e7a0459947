package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// must(f())(t) is f's value, and ends the test if f failed.
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// refused(f())(t, cause) checks that f failed with the cause.
func refused[T any](_ T, err error) func(*testing.T, api.Cause) {
	return func(t *testing.T, want api.Cause) {
		t.Helper()
		if client.CauseOf(err) != want {
			t.Errorf("got error %v, want cause %s", err, want)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// eventually waits for a condition that no route can wait on.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// box is a sandbox whose methods end the test if a request fails.
type box struct {
	*api.Sandbox
	t *testing.T
	c *client.Client
}

// boot starts a sandbox of the base template on the shared server.
func boot(t *testing.T) box { return create(t, shared, api.CreateSandbox{TemplateID: base}) }

func create(t *testing.T, s *harness.Server, req api.CreateSandbox) box {
	t.Helper()
	return adopt(t, s.Client, must(s.Client.Create(t.Context(), req))(t))
}

// adopt destroys a sandbox at the end of the test, and checks the proof.
func adopt(t *testing.T, c *client.Client, sb *api.Sandbox) box {
	t.Cleanup(func() {
		if ended := must(c.Destroy(context.Background(), sb.ID))(t); !ended.TeardownProof.VerifiedAbsent {
			t.Errorf("%s left something behind: %+v", sb.ID, ended.TeardownProof)
		}
	})
	return box{sb, t, c}
}

func (b box) exec(cmd api.RunCommand) *api.Exec {
	b.t.Helper()
	return must(b.c.Run(b.t.Context(), b.ID, cmd))(b.t)
}

// sh runs a script that must succeed, and returns its trimmed output.
func (b box) sh(script string) string {
	b.t.Helper()
	e := b.exec(api.RunCommand{Command: script, TimeoutSec: 120})
	if e.ExitCode != 0 {
		b.t.Fatalf("%s: exit %d %s\n%s%s", script, e.ExitCode, e.Cause, e.Stdout, e.Stderr)
	}
	return strings.TrimSpace(e.Stdout)
}

func (b box) expect(script, want string) {
	b.t.Helper()
	equal(b.t, script, b.sh(script), want)
}

func (b box) start(script string) *api.Exec {
	b.t.Helper()
	return must(b.c.Start(b.t.Context(), b.ID, api.RunCommand{Command: script}))(b.t)
}

func (b box) finish(e *api.Exec) *api.Exec {
	b.t.Helper()
	return must(b.c.Attach(b.t.Context(), b.ID, e.ID, io.Discard, io.Discard))(b.t)
}

func (b box) await(script string) {
	b.t.Helper()
	eventually(b.t, script, func() bool { return b.exec(api.RunCommand{Command: script}).ExitCode == 0 })
}

func (b box) put(path, content string) {
	b.t.Helper()
	must(b.c.Upload(b.t.Context(), b.ID, api.UploadQuery{FileQuery: api.FileQuery{Path: path}}, strings.NewReader(content)))(b.t)
}

func (b box) get(path string) string {
	b.t.Helper()
	r := must(b.c.Download(b.t.Context(), b.ID, api.FileQuery{Path: path}))(b.t)
	defer r.Close()
	return string(must(io.ReadAll(r))(b.t))
}

func (b box) now() *api.Sandbox {
	b.t.Helper()
	return must(b.c.Sandbox(b.t.Context(), b.ID))(b.t)
}

func (b box) snapshot() string {
	b.t.Helper()
	snap := must(b.c.Snapshot(b.t.Context(), b.ID, ""))(b.t)
	if !snap.Memory {
		b.t.Fatalf("the snapshot has no memory: %s", snap.NoMemoryReason)
	}
	return snap.ID
}

func (b box) rewind(snapshot string) {
	b.t.Helper()
	equal(b.t, "state", must(b.c.Rewind(b.t.Context(), b.ID, snapshot))(b.t).State, api.Running)
}

func (b box) suspend() {
	b.t.Helper()
	equal(b.t, "state", must(b.c.Suspend(b.t.Context(), b.ID))(b.t).State, api.Suspended)
}

func (b box) resume() {
	b.t.Helper()
	equal(b.t, "state", must(b.c.Resume(b.t.Context(), b.ID))(b.t).State, api.Running)
}

func (b box) destroy() *api.Sandbox {
	b.t.Helper()
	return must(b.c.Destroy(b.t.Context(), b.ID))(b.t)
}

func (b box) fork(count int) []box {
	b.t.Helper()
	return b.children(must(b.c.Fork(b.t.Context(), b.ID, api.Fork{Count: count}))(b.t))
}

func (b box) forkSnapshot(id string) box {
	b.t.Helper()
	return b.children(must(b.c.ForkSnapshot(b.t.Context(), id, api.Fork{}))(b.t))[0]
}

func (b box) children(forked *api.Forked) (children []box) {
	b.t.Helper()
	equal(b.t, "children created", forked.Created, forked.Requested)
	for _, child := range forked.Children {
		children = append(children, adopt(b.t, b.c, &child))
	}
	return children
}

func (b box) eventKinds() (kinds []string) {
	b.t.Helper()
	for _, e := range must(b.c.Events(b.t.Context(), b.ID))(b.t) {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

// event returns the details of the newest event of a kind, once there are n.
func (b box) event(kind string, n int) (detail map[string]any) {
	b.t.Helper()
	eventually(b.t, "there is an event "+kind, func() bool {
		found := 0
		for _, e := range must(b.c.Events(b.t.Context(), b.ID))(b.t) {
			switch e.Kind {
			case kind:
				found, detail = found+1, e.Detail
			case "failed":
				b.t.Fatalf("%s failed: %v", b.ID, e.Detail)
			}
		}
		return found >= n
	})
	return detail
}

func (b box) listed() []api.Snapshot {
	b.t.Helper()
	return must(b.c.Snapshots(b.t.Context(), b.ID, api.LimitQuery{Limit: 10000}))(b.t)
}

func (b box) listedIDs() (ids []string) {
	b.t.Helper()
	for _, snap := range b.listed() {
		ids = append(ids, snap.ID)
	}
	return ids
}

// export returns the members of an export of a path.
func (b box) export(path string) map[string]member {
	b.t.Helper()
	export := must(b.c.CreateExport(b.t.Context(), b.ID, api.CreateExport{Path: path}))(b.t)
	var archive bytes.Buffer
	if err := b.c.DownloadExport(b.t.Context(), export, &archive); err != nil {
		b.t.Fatal(err)
	}
	return members(b.t, &archive)
}

// member is what a tar says of one file.
type member struct {
	Type    byte
	Mode    int64
	Content string // or a link's target
}

// members returns all but the directories of a tar, by base name.
func members(t *testing.T, archive io.Reader) map[string]member {
	t.Helper()
	found := map[string]member{}
	for r := tar.NewReader(archive); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		if must(h, err)(t).Typeflag != tar.TypeDir {
			found[path.Base(h.Name)] = member{h.Typeflag, h.Mode & 0o7777, h.Linkname + string(must(io.ReadAll(r))(t))}
		}
	}
}

// answer is a response to a request that was made without the SDK.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// call sends "METHOD /path" with a key and a body, either of which may be empty.
func call(t *testing.T, s *harness.Server, key, route, body string) answer {
	t.Helper()
	res, err := send(t.Context(), s, key, route, body)
	if err != nil {
		t.Fatalf("%s: %v", route, err)
	}
	return res
}

func send(ctx context.Context, s *harness.Server, key, route, body string) (answer, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	got, err := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, got}, err
}

func decode[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%v in %.500s", err, data)
	}
	return v
}

// cause checks that a failure has the contract's shape, and returns its cause.
func (a answer) cause(t *testing.T) api.Cause {
	t.Helper()
	switch {
	case a.status < http.StatusBadRequest:
		return ""
	case a.status == http.StatusUnprocessableEntity:
		detail := decode[api.ValidationBody](t, a.body).Detail
		if len(detail) == 0 || slices.ContainsFunc(detail, func(v api.Violation) bool { return len(v.Loc) == 0 || v.Msg == "" }) {
			t.Errorf("a 422 without locations and messages: %s", a.body)
		}
		return api.Validation
	}
	detail := decode[api.ErrorBody](t, a.body).Detail
	if detail == nil || detail.Message == "" {
		t.Fatalf("a failure without a message: %s", a.body)
	}
	return detail.Cause
}

// newOrg adds an org to a server, and returns its key and a client.
func newOrg(t *testing.T, s *harness.Server) (string, *client.Client) {
	t.Helper()
	name := "org" + strings.ReplaceAll(time.Now().Format("150405.000000000"), ".", "")
	key := decode[struct{ Key string }](t, must(s.Admin("org", "create", name))(t)).Key
	return key, must(client.New(s.URL, key))(t)
}

// stored lists one of the directories of a server's data.
func stored(t *testing.T, s *harness.Server, dir string) (names []string) {
	t.Helper()
	for _, e := range must(os.ReadDir(filepath.Join(s.DataDir, dir)))(t) {
		names = append(names, e.Name())
	}
	return names
}

// storedBytes sums the sizes of the files in one of those directories.
func storedBytes(t *testing.T, s *harness.Server, dir string) (size int64) {
	t.Helper()
	for _, name := range stored(t, s, dir) {
		if info, err := os.Stat(filepath.Join(s.DataDir, dir, name)); err == nil {
			size += info.Size()
		}
	}
	return size
}

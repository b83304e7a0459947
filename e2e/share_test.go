package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
)

func TestAShareReadsItsOwnAndHidesSecrets(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), shared.Client
	const envValue, execValue, allowed = "sandbox-s3cret", "command-s3cret", "allowed.test"
	token := "ghp_" + strings.Repeat("a1", 18)
	trial := func(run, key string) box {
		return create(t, shared, api.CreateSandbox{
			TemplateID: base, Labels: map[string]string{"numinous.run": run, "numinous.trial": key, "note": envValue},
			Env: map[string]string{"ONE": envValue}, Network: api.Network{Allow: []string{allowed}},
		})
	}
	b, sibling, outsider := trial("shown/run", "shown/1"), trial("shown/run", "shown/2"), trial("unshown", "unshown")
	e := b.exec(api.RunCommand{Command: "echo visible $ONE $TWO " + token + " | tee /f; /bin/echo $TWO", Env: map[string]string{"TWO": execValue}})
	must(c.SetNetwork(ctx, b.ID, api.Network{Allow: []string{allowed, "more." + allowed}}))(t)
	step, other := must(c.Steps(ctx, b.ID, api.StepsQuery{}))(t).Items[0], outsider.exec(api.RunCommand{Command: "true"})
	ofTrial := must(c.CreateShare(ctx, api.CreateShare{Kind: api.ShareTrial, Key: "shown/1", Files: true}))(t)
	ofRun := must(c.CreateShare(ctx, api.CreateShare{Kind: api.ShareRun, Key: "shown/run"}))(t)

	// Every route is tried, so one that is added later is refused or is held to the same.
	ids := strings.NewReplacer("sandboxes/{id}", "sandboxes/"+b.ID, "execs/{id}", "execs/"+e.ID, "{exec_id}", e.ID,
		"trials/{key}", "trials/shown%2F1", "runs/{key}", "runs/shown%2Frun", "{token}", ofRun.Token, "{port}", "80", "{seq}", "1")
	var readable []string
	for _, op := range operations(t) {
		route := ids.Replace(op.route)
		if strings.HasSuffix(route, "/steps") {
			route += "?full=1"
		}
		res := call(t, shared, ofRun.Token, route, "")
		if res.status != http.StatusOK {
			equal(t, route, res.cause(t), api.FileDenied)
			continue
		}
		if readable = append(readable, op.OperationID); !strings.HasPrefix(route, "GET ") {
			t.Errorf("a share may %s", route)
		}
		for _, secret := range []string{envValue, execValue, allowed, token} {
			if strings.Contains(string(res.body), secret) {
				t.Errorf("%s shows %s: %s", route, secret, res.body)
			}
		}
	}
	for _, id := range []string{"get-run", "get-trial-detail", "get-sandbox", "list-steps", "get-network", "list-events", "get-exec", "get-share"} {
		equal(t, id+" is readable", slices.Contains(readable, id), true)
	}

	reader := must(client.New(shared.URL, ofTrial.Token))(t)
	equal(t, "output", must(reader.Exec(ctx, e.ID))(t).Stdout, "visible [hidden] [hidden] [hidden]\n[hidden]\n")
	after := must(c.Steps(ctx, b.ID, api.StepsQuery{Limit: 1}))(t).Items[0].SnapshotID
	equal(t, "file", string(must(reader.SnapshotFile(ctx, after, api.SnapshotFileQuery{Path: "/f"}))(t).ContentB64), "visible [hidden] [hidden] [hidden]\n")
	refused(reader.SnapshotFile(ctx, step.BeforeSnapshotID, api.SnapshotFileQuery{Path: "/absent"}))(t, api.FileNotFound)
	refused(reader.SnapshotFile(ctx, after, api.SnapshotFileQuery{Path: "/f", Offset: 10}))(t, api.FileDenied)
	refused(reader.SnapshotFile(ctx, outsider.snapshot(), api.SnapshotFileQuery{Path: "/etc/passwd"}))(t, api.NotFound)
	refused(reader.Sandbox(ctx, sibling.ID))(t, api.NotFound)
	refused(reader.Exec(ctx, other.ID))(t, api.NotFound)
	refused(reader.Trial(ctx, "shown/2"))(t, api.NotFound)
	refused(reader.RunDetail(ctx, "shown/run", api.RunTrialsQuery{}))(t, api.NotFound)
	refused(reader.Share(ctx, ofRun.Token))(t, api.NotFound)
	foreign := api.TrajectoryQuery{SnapshotID: outsider.snapshot()}
	refused(reader.Trajectory(ctx, b.ID, foreign))(t, api.FileDenied)
	refused(reader.SnapshotFile(ctx, after, api.SnapshotFileQuery{Path: "/", List: true, After: "m"}))(t, api.FileDenied)
	_, err := reader.SnapshotFile(ctx, after, api.SnapshotFileQuery{Path: "/" + envValue})
	equal(t, "a failure confirms a guess", strings.Contains(fmt.Sprint(err), "[hidden]"), false)

	// The request is too large to keep, but its environment is still known.
	b.exec(api.RunCommand{Command: "echo $THREE > /g", Stdin: strings.Repeat("x", 100<<10), Env: map[string]string{"THREE": "large-s3cret"}})
	equal(t, "a later command", must(reader.Exec(ctx, b.exec(api.RunCommand{Command: "cat /g"}).ID))(t).Stdout, "[hidden]\n")

	runReader := must(client.New(shared.URL, ofRun.Token))(t)
	must(runReader.Sandbox(ctx, sibling.ID))(t)
	refused(runReader.Sandbox(ctx, outsider.ID))(t, api.NotFound)

	must(c.RevokeShare(ctx, ofTrial.Token))(t)
	refused(reader.Sandbox(ctx, b.ID))(t, api.Auth)
	brief := must(c.CreateShare(ctx, api.CreateShare{Kind: api.ShareRun, Key: "unshown", ExpiresInDays: new(1e-6)}))(t)
	eventually(t, "the share expires", func() bool {
		return call(t, shared, brief.Token, "GET /v1/sandboxes/"+outsider.ID, "").cause(t) == api.Auth
	})
	refused(c.Share(ctx, brief.Token))(t, api.NotFound)
	leaked := must(c.CreateKey(ctx, "leaked"))(t)
	left := must(must(client.New(shared.URL, leaked.Secret))(t).CreateShare(ctx, api.CreateShare{Kind: api.ShareRun, Key: "unshown"}))(t)
	equal(t, "links revoked with their key", must(c.RevokeKey(ctx, leaked.ID, api.RevokeKeyQuery{}))(t).AlsoShares, 1)
	equal(t, "a revoked key's link", call(t, shared, left.Token, "GET /v1/runs/unshown", "").cause(t), api.Auth)
	refused(c.CreateShare(ctx, api.CreateShare{Kind: api.ShareRun, Key: "absent"}))(t, api.NotFound)
	for _, fields := range []string{`"expires_in_days": -1`, `"title": "\u0000"`, `"more": 1`} {
		body := fmt.Sprintf(`{"kind": "run", "key": "unshown", %s}`, fields)
		equal(t, body, call(t, shared, shared.Key, "POST /v1/shares", body).cause(t), api.Validation)
	}
}

func TestRetentionForgetsACommandsEnv(t *testing.T) {
	t.Parallel()
	value := rand.Text()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, SnapshotTTLSeconds: new(1)})
	b.exec(api.RunCommand{Command: "true", Env: map[string]string{"ONE": value}})
	for _, name := range must(filepath.Glob(filepath.Join(shared.DataDir, "numinous.db*")))(t) {
		equal(t, name+" has the value", strings.Contains(string(must(os.ReadFile(name))(t)), value), false)
	}
	e := b.exec(api.RunCommand{Command: "test $ONE = " + value, Env: map[string]string{"ONE": value}})
	b.destroy()
	eventually(t, "the value has gone", func() bool { return must(b.c.Exec(t.Context(), e.ID))(t).Command == "test $ONE = [hidden]" })
}

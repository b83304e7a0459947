package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func TestLifeOfASandbox(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, Wait: new(false)})
	equal(t, "state", b.State, api.Creating)
	equal(t, "state", must(b.c.Wait(t.Context(), b.ID, ""))(t).State, api.Running)
	snap := b.snapshot()
	b.suspend()
	b.resume()
	b.rewind(snap)
	ended := b.destroy()
	equal(t, "the end", []any{ended.State, ended.Cause, ended.TeardownProof.VerifiedAbsent}, []any{api.Terminated, api.Cause(""), true})
	equal(t, "a second destroy", b.destroy(), ended)
	equal(t, "events", b.eventKinds(), []string{"created", "started", "snapshot", "suspended", "resumed", "rewound", "terminated"})

	refused(b.c.Run(t.Context(), b.ID, api.RunCommand{Command: "true"}))(t, api.WrongState)
	refused(b.c.Resume(t.Context(), b.ID))(t, api.WrongState)
	refused(b.c.Suspend(t.Context(), b.ID))(t, api.WrongState)
	refused(b.c.Rewind(t.Context(), b.ID, snap))(t, api.WrongState)
	refused(b.c.Fork(t.Context(), b.ID, api.Fork{}))(t, api.WrongState)
}

func TestTeardownProofAgreesWithTheHost(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-size", "0", "--parked", "0")
	b := create(t, s, api.CreateSandbox{Image: harness.Image})
	b.sh("sleep 1000 &")
	machine := descendants(t, s)
	proof := b.destroy().TeardownProof
	equal(t, "had processes, verified, gone", []bool{len(machine) > 0, proof.VerifiedAbsent, gone(t, machine)}, []bool{true, true, true})
}

func TestTeardownProofCountsWhatTheHostKeeps(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-size", "0", "--parked", "0")
	sb := must(s.Client.Create(t.Context(), api.CreateSandbox{Image: harness.Image}))(t)
	cgroups, _ := inCgroups(t, s, "*")
	obstacle := filepath.Join(cgroups[0], "obstacle") // a cgroup with a child cannot be removed
	succeed(t, os.Mkdir(obstacle, 0o700))
	ended := must(s.Client.Destroy(t.Context(), sb.ID))(t)
	succeed(t, os.Remove(obstacle))
	proof := ended.TeardownProof
	equal(t, "state, verified, processes, cgroups", []any{ended.State, proof.VerifiedAbsent, proof.Processes, proof.Cgroups}, []any{api.Terminated, false, 0, 1})
	eventually(t, "the server finishes the teardown", func() bool { return absent(cgroups[0]) })
}

func TestTTL(t *testing.T) {
	t.Parallel()
	req := api.CreateSandbox{TemplateID: base, TTLSeconds: 10}
	running := create(t, shared, req)
	running.put("/result", "kept")
	suspended := create(t, shared, req)
	suspended.put("/result", "kept")
	suspended.suspend()
	e := running.exec(api.RunCommand{Command: "sleep 1000"})
	equal(t, "a command in flight", []any{e.Status, e.Cause}, []any{api.ExecError, api.PolicyKilledTTL})
	for _, b := range []box{running, suspended} {
		ended := must(b.c.Wait(t.Context(), b.ID, api.Terminated))(t)
		equal(t, "the end", []any{ended.State, ended.Cause}, []any{api.Terminated, api.PolicyKilledTTL})
		if ended.EndedAt.Before(ended.ExpiresAt) {
			t.Errorf("ended at %v, before %v", ended.EndedAt, ended.ExpiresAt)
		}
		equal(t, "export", b.export("/result")["result"].Content, "kept")
	}
}

func TestLaunchTokenRace(t *testing.T) {
	t.Parallel()
	req := api.CreateSandbox{TemplateID: base, LaunchToken: "raced", Labels: map[string]string{"test": "raced"}}
	got, errs := make([]*api.Sandbox, 24), make([]error, 24)
	var racers sync.WaitGroup
	for i := range got {
		racers.Go(func() { got[i], errs[i] = shared.Client.Create(t.Context(), req) })
	}
	racers.Wait()
	b := adopt(t, shared.Client, must(got[0], errs[0])(t))
	for i := range got {
		sb := must(got[i], errs[i])(t)
		equal(t, "sandbox", []any{sb.ID, sb.State}, []any{b.ID, api.Running})
	}
	equal(t, "sandboxes", must(b.c.Sandboxes(t.Context(), api.SandboxQuery{Labels: []string{"test:raced"}}))(t).Total, 1)
}

func TestFullServerRefusesAndKeepsTheToken(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--overcommit-cpu", fmt.Sprint(1.5/float64(runtime.NumCPU())))
	first := create(t, s, api.CreateSandbox{Image: harness.Image, VCPU: 1})
	const second = `{"image": "test", "vcpu": 1, "launch_token": "second"}`
	full := call(t, s, s.Key, "POST /v1/sandboxes", second)
	equal(t, "refusal", []any{full.status, full.cause(t)}, []any{http.StatusServiceUnavailable, api.ProviderCapacity})
	equal(t, "fork", call(t, s, s.Key, "POST /v1/sandboxes/"+first.ID+"/fork", `{"count": 3}`).cause(t), api.ProviderCapacity)
	equal(t, "sandboxes", must(s.Client.Sandboxes(t.Context(), api.SandboxQuery{}))(t).Total, 1)
	first.suspend()
	equal(t, "the retry", decode[api.Sandbox](t, call(t, s, s.Key, "POST /v1/sandboxes", second).body).State, api.Running)
}

func TestBatchAndLabels(t *testing.T) {
	t.Parallel()
	c := shared.Client
	const odd = `' OR 1=1 --%_:,é`
	item := func(n string) api.CreateSandbox {
		return api.CreateSandbox{TemplateID: base, Labels: map[string]string{"batch": odd, "n": n}}
	}
	items := must(c.CreateBatch(t.Context(), []api.CreateSandbox{item("0"), {TemplateID: "missing"}, item("2")}))(t)
	equal(t, "the bad item", []any{items[1].OK, items[1].Status, items[1].Cause}, []any{false, http.StatusNotFound, api.NotFound})
	first, last := adopt(t, c, items[0].Sandbox), adopt(t, c, items[2].Sandbox)
	for _, b := range []box{first, last} {
		equal(t, "state", must(c.Wait(t.Context(), b.ID, ""))(t).State, api.Running)
	}

	find := func(q api.SandboxQuery) (ids []string) {
		q.Labels = append(q.Labels, "batch:"+odd)
		for _, sb := range must(c.Sandboxes(t.Context(), q))(t).Items {
			ids = append(ids, sb.ID)
		}
		return ids
	}
	first.destroy()
	equal(t, "all", find(api.SandboxQuery{}), []string{last.ID, first.ID})
	equal(t, "second page", find(api.SandboxQuery{Limit: 1, Offset: 1}), []string{first.ID})
	equal(t, "by state", find(api.SandboxQuery{State: api.Running}), []string{last.ID})
	equal(t, "by two labels", find(api.SandboxQuery{Labels: []string{"n:0"}}), []string{first.ID})

	patched := must(c.PatchLabels(t.Context(), first.ID, map[string]*string{"n": nil, "reward": new("1")}))(t)
	equal(t, "labels", patched.Labels, map[string]string{"batch": odd, "reward": "1"})
	equal(t, "by a deleted label", find(api.SandboxQuery{Labels: []string{"n:0"}}), nil)
	equal(t, "by a new label", find(api.SandboxQuery{Labels: []string{"reward:1"}}), []string{first.ID})
}

func TestRacingOperationsFailOnlyOnState(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.put("/mark", "kept")
	at, snap := "/v1/sandboxes/"+b.ID, b.snapshot()
	var answered atomic.Int32
	var destroyed atomic.Bool
	var racers sync.WaitGroup
	for route, body := range map[string]string{
		"POST " + at + "/exec":            `{"command": "cat /mark"}`,
		"PUT " + at + "/files":            `{"path": "/other", "content_b64": "eA=="}`,
		"GET " + at + "/files?path=/mark": ``,
		"POST " + at + "/snapshot":        ``,
		"POST " + at + "/suspend":         ``,
		"POST " + at + "/resume":          ``,
		"POST " + at + "/rewind":          fmt.Sprintf(`{"snapshot_id": %q}`, snap),
		"POST " + at + "/export":          `{"path": "/mark"}`,
	} {
		racers.Go(func() {
			for ; !destroyed.Load(); time.Sleep(rand.N(40 * time.Millisecond)) {
				res, err := send(t.Context(), shared, shared.Key, route, body)
				if err != nil {
					continue // a download that is cut short is aborted
				}
				if res.status != http.StatusOK && res.status != http.StatusConflict || bytes.Contains(res.body, []byte("provider_")) {
					t.Errorf("%s: %d %s", route, res.status, res.body)
					return
				}
				if strings.HasSuffix(route, "/rewind") {
					answered.Add(1)
				}
			}
		})
	}
	defer racers.Wait()
	defer destroyed.Store(true)
	for target := range int32(25) {
		eventually(t, "the next rewind has answered", func() bool { return answered.Load() > target })
	}
	equal(t, "state", b.destroy().State, api.Terminated)
	equal(t, "the last disk", b.export("/mark")["mark"].Content, "kept")
}

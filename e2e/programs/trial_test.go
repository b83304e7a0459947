package programs

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
)

// patience bounds every wait.
const patience = 5 * time.Minute

// A trial is a program that must give the right results three times: in the
// sandbox that started it, in a fork taken while it ran, and in a fork of an
// automatic checkpoint from the middle of its run.
//
// Its scripts run in /work under "sh -e". /work/go appears only once the fork is
// taken, and the job repeats until then, so that no fork comes too late.
type trial struct {
	image  string
	egress string // denied if empty
	env    map[string]string
	files  []string // copied from testdata/

	setup  string
	job    string
	midway string // a pattern in the job's output, at which to fork
	check  string // runs after the job
	want   string // a pattern for all that check prints

	// ready, if set, stands in for midway. forked is called once the fork is taken.
	ready  func() bool
	forked func()
	// history, if set, examines the original once its job has ended.
	history func(box)
}

func (tr trial) run(t *testing.T) {
	req := api.CreateSandbox{Image: tr.image, Env: tr.env, Network: api.Network{Egress: tr.egress}}
	if tr.egress == "" {
		req.Network.Egress = api.EgressDeny
	}
	original := adopt(t, "the original", must(server.Client.Create(t.Context(), req))(t).ID)
	original.put("/work/job", tr.job)
	for _, name := range tr.files {
		original.put("/work/"+name, string(must(os.ReadFile(filepath.Join("testdata", name)))(t)))
	}
	original.sh(tr.setup)

	const repeat = `(while sh -e job || exit; [ ! -e go ]; do :; done) >log 2>&1; echo $? >exit`
	started := must(server.Client.Start(t.Context(), original.id, api.RunCommand{Command: repeat, Cwd: "/work"}))(t)
	midway := regexp.MustCompile(tr.midway)
	original.await("its job is midway, and has had an automatic checkpoint", func() bool {
		log := original.read("/work/log")
		if original.read("/work/exit") != "" {
			t.Fatalf("the job ended early:\n%s", original.logTail())
		}
		return midway.MatchString(log) && (tr.ready == nil || tr.ready()) && len(original.checkpointsMidway("")) > 0
	})
	live := must(server.Client.Fork(t.Context(), original.id, api.Fork{}))(t)
	fork := adopt(t, "the fork", live.Children[0].ID)
	if tr.forked != nil {
		tr.forked()
	}

	tr.finish(original, fork)
	if ended := must(server.Client.Attach(t.Context(), original.id, started.ID, io.Discard, io.Discard))(t); ended.ExitCode != 0 {
		t.Errorf("the job's command ended with %d %s", ended.ExitCode, ended.Cause)
	}
	if tr.history != nil {
		tr.history(original)
	}
	automatic := original.checkpointsMidway(live.Snapshot)
	from := automatic[len(automatic)/2]
	t.Logf("forking the middle one of %d automatic checkpoints: %s %.80q", len(automatic), from.Kind, from.Command)
	later := must(server.Client.ForkSnapshot(t.Context(), from.ID, api.Fork{}))(t)
	tr.finish(adopt(t, "the fork of an automatic checkpoint", later.Children[0].ID))
}

// finish lets the job end in each sandbox, and checks its results.
func (tr trial) finish(boxes ...box) {
	for _, b := range boxes {
		b.put("/work/go", "")
	}
	for _, b := range boxes {
		b.await("its job has ended", func() bool { return b.read("/work/exit") != "" })
		if code := b.read("/work/exit"); code != "0\n" {
			b.t.Fatalf("%s: the job exited with %s%s", b.name, code, b.logTail())
		}
		if got := b.sh(tr.check); !regexp.MustCompile(`\A` + tr.want + `\z`).MatchString(got) {
			b.t.Errorf("%s: got\n%s\nwant\n%s\nafter\n%s", b.name, got, tr.want, b.logTail())
		}
	}
}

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

// box is a sandbox whose methods end the test if a request fails.
type box struct {
	t        *testing.T
	name, id string
}

func adopt(t *testing.T, name, id string) box {
	t.Cleanup(func() { must(server.Client.Destroy(context.Background(), id))(t) })
	return box{t, name, id}
}

func (b box) sh(script string) string {
	b.t.Helper()
	cmd := api.RunCommand{Argv: []string{"sh", "-ec", script}, Cwd: "/work", TimeoutSec: patience.Seconds()}
	e := must(server.Client.Run(b.t.Context(), b.id, cmd))(b.t)
	if e.ExitCode != 0 {
		b.t.Fatalf("%s: %s: exit %d %s\n%s%s\nafter\n%s", b.name, script, e.ExitCode, e.Cause, e.Stdout, e.Stderr, b.logTail())
	}
	return strings.TrimSpace(e.Stdout)
}

func (b box) put(path, content string) {
	b.t.Helper()
	must(server.Client.Upload(b.t.Context(), b.id, api.UploadQuery{FileQuery: api.FileQuery{Path: path}}, strings.NewReader(content)))(b.t)
}

// read returns a file, or nothing if there is none. Unlike a command, it makes no step.
func (b box) read(path string) string {
	b.t.Helper()
	r, err := server.Client.Download(b.t.Context(), b.id, api.FileQuery{Path: path})
	if client.CauseOf(err) == api.FileNotFound {
		return ""
	}
	defer must(r, err)(b.t).Close()
	return string(must(io.ReadAll(r))(b.t))
}

// readAt is read, in a checkpoint.
func (b box) readAt(snapshot, path string) string {
	b.t.Helper()
	f, err := server.Client.SnapshotFile(b.t.Context(), snapshot, api.SnapshotFileQuery{Path: path})
	if client.CauseOf(err) == api.FileNotFound {
		return ""
	}
	return string(must(f, err)(b.t).ContentB64)
}

func (b box) logTail() string {
	log := b.read("/work/log")
	return log[max(0, len(log)-3000):]
}

func (b box) await(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s: gave up waiting until %s:\n%s", b.name, what, b.logTail())
		}
	}
}

// checkpointsMidway returns those in which the job has spoken and has not ended,
// but for the one that was asked for.
func (b box) checkpointsMidway(asked string) (found []api.Snapshot) {
	b.t.Helper()
	for _, snap := range must(server.Client.Snapshots(b.t.Context(), b.id, api.LimitQuery{Limit: 10000}))(b.t) {
		if !snap.Memory {
			b.t.Errorf("%s %q has no memory: %s", snap.Kind, snap.Command, snap.NoMemoryReason)
		} else if snap.ID != asked && b.readAt(snap.ID, "/work/log") != "" && b.readAt(snap.ID, "/work/exit") == "" {
			found = append(found, snap)
		}
	}
	return found
}

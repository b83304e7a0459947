package main

import (
	"archive/tar"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

//go:embed counter.py
var counter string

// warm starts the counter, and returns once it answers.
var warm = `set -e
mkdir -p /srv/counter && cd /srv/counter
cat >counter.py <<'END'
` + counter + `END
python3 counter.py >/dev/null 2>&1 &
echo $! >pid
until curl -s 127.0.0.1:8000; do kill -0 $!; sleep 0.02; done`

// tour holds what each step leaves for the next.
type tour struct {
	client   *client.Client
	template *api.Template
	sandbox  *api.Sandbox
	good     api.Step // the last before the accident
	forks    []api.Sandbox
}

// A step checks what it did, and returns what it found.
type step struct {
	title string
	do    func(context.Context) (string, error)
}

func (t *tour) steps() []step {
	return []step{
		{"Import a Debian image", t.importImage},
		{"Pack a template with a running counter", t.pack},
		{"Boot a sandbox from it", t.boot},
		{"Add 100 to the counter", t.add},
		{"Kill the counter, delete its files and Python", t.wreck},
		{"List the steps, each with its own checkpoint", t.listSteps},
		{"Read the log from before, without booting", t.readBack},
		{"Rewind to before the accident", t.rewind},
		{"Ask the counter again", t.check},
		{"Fork it ten ways", t.fork},
		{"Add a different number in each fork", t.diverge},
		{"Destroy all eleven", t.destroy},
		{"Export the log of the last, destroyed fork", t.export},
	}
}

func (t *tour) importImage(ctx context.Context) (string, error) {
	tarball, err := harness.ImageTar()
	if err != nil {
		return "", err
	}
	f, err := os.Open(tarball)
	if err != nil {
		return "", err
	}
	defer f.Close()
	image, err := t.client.ImportImage(ctx, "debian-python", f)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d MiB", image.SizeBytes>>20), nil
}

func (t *tour) pack(ctx context.Context) (_ string, err error) {
	if t.template, err = t.client.PackTemplate(ctx, "counter", "debian-python", warm); err != nil {
		return "", err
	}
	return t.template.ID, nil
}

func (t *tour) boot(ctx context.Context) (_ string, err error) {
	if t.sandbox, err = t.client.Create(ctx, api.CreateSandbox{TemplateID: t.template.ID, VCPU: 1, MemGiB: 0.5}); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, %s", t.sandbox.ID, t.sandbox.Start), nil
}

func (t *tour) add(ctx context.Context) (string, error) {
	return "it was running already, and holds 100 in memory", t.expect(ctx, t.sandbox.ID, "curl -sX POST 127.0.0.1:8000/100", "100")
}

func (t *tour) wreck(ctx context.Context) (string, error) {
	const accident = `kill -9 $(cat /srv/counter/pid) && rm -r /srv/counter /usr/bin/python3* &&
		{ curl -s 127.0.0.1:8000 || echo gone; }`
	return "nothing answers", t.expect(ctx, t.sandbox.ID, accident, "gone")
}

func (t *tour) listSteps(ctx context.Context) (string, error) {
	steps, err := t.client.Steps(ctx, t.sandbox.ID, api.StepsQuery{Full: true})
	if err != nil {
		return "", err
	}
	commands := slices.DeleteFunc(steps.Items, func(s api.Step) bool { return s.Kind != api.StepExec })
	if len(commands) != 2 {
		return "", fmt.Errorf("got %d commands, want 2", len(commands))
	}
	t.good = commands[0]
	found := "nobody asked for them"
	for _, s := range commands {
		if s.Checkpoint != api.CheckpointStored || s.Files == nil {
			return "", fmt.Errorf("step %d has no checkpoint", s.Seq)
		}
		found += fmt.Sprintf("\n    %d  %-36.36s  exit %d, files +%d ~%d -%d, %s",
			s.Seq, s.Command, s.ExitCode, s.Files.Added, s.Files.Modified, s.Files.Deleted, s.SnapshotID)
	}
	return found, nil
}

func (t *tour) readBack(ctx context.Context) (string, error) {
	log, err := t.client.SnapshotFile(ctx, t.good.SnapshotID, api.SnapshotFileQuery{Path: "/srv/counter/log"})
	if err != nil {
		return "", err
	}
	if want := "+100\n"; string(log.ContentB64) != want {
		return "", fmt.Errorf("the log holds %q, want %q", log.ContentB64, want)
	}
	return fmt.Sprintf("%q after step %d", log.ContentB64, t.good.Seq), nil
}

func (t *tour) rewind(ctx context.Context) (string, error) {
	_, err := t.client.Rewind(ctx, t.sandbox.ID, t.good.SnapshotID)
	return "same sandbox, same id", err
}

func (t *tour) check(ctx context.Context) (string, error) {
	const look = "test -x /usr/bin/python3 && curl -s 127.0.0.1:8000 && cat /srv/counter/log"
	return "the process holds 100, and its files are back", t.expect(ctx, t.sandbox.ID, look, "100+100")
}

func (t *tour) fork(ctx context.Context) (string, error) {
	forked, err := t.client.Fork(ctx, t.sandbox.ID, api.Fork{Count: 10})
	if err != nil {
		return "", err
	}
	if t.forks = forked.Children; len(t.forks) != 10 {
		return "", fmt.Errorf("got %d forks", len(t.forks))
	}
	return "ten machines", nil
}

func (t *tour) diverge(ctx context.Context) (string, error) {
	totals := make([]string, len(t.forks))
	var g errgroup.Group
	for i, fork := range t.forks {
		totals[i] = fmt.Sprint(101 + i)
		g.Go(func() error {
			return t.expect(ctx, fork.ID, fmt.Sprintf("curl -sX POST 127.0.0.1:8000/%d", 1+i), totals[i])
		})
	}
	return strings.Join(totals, " "), g.Wait()
}

func (t *tour) destroy(ctx context.Context) (string, error) {
	var g errgroup.Group
	for _, sb := range append([]api.Sandbox{*t.sandbox}, t.forks...) {
		g.Go(func() error {
			ended, err := t.client.Destroy(ctx, sb.ID)
			if err == nil && !ended.TeardownProof.VerifiedAbsent {
				err = fmt.Errorf("%s left something behind: %+v", sb.ID, ended.TeardownProof)
			}
			return err
		})
	}
	return "no process, mount or cgroup is left", g.Wait()
}

func (t *tour) export(ctx context.Context) (string, error) {
	export, err := t.client.CreateExport(ctx, t.forks[len(t.forks)-1].ID, api.CreateExport{Path: "/srv/counter"})
	if err != nil {
		return "", err
	}
	var archive bytes.Buffer
	if err := t.client.DownloadExport(ctx, export, &archive); err != nil {
		return "", err
	}
	for files := tar.NewReader(&archive); ; {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			return "", errors.New("the export has no log")
		} else if err != nil {
			return "", err
		}
		if path.Base(h.Name) == "log" {
			log, err := io.ReadAll(files)
			if want := "+100\n+10\n"; err == nil && string(log) != want {
				err = fmt.Errorf("the log holds %q, want %q", log, want)
			}
			return fmt.Sprintf("%q, sha256 %.12s", log, export.SHA256), err
		}
	}
}

// expect runs a script in a sandbox, and fails unless it prints want.
func (t *tour) expect(ctx context.Context, sandboxID, script, want string) error {
	result, err := t.client.Run(ctx, sandboxID, api.RunCommand{Command: script, TimeoutSec: 30})
	if err != nil {
		return err
	}
	if result.ExitCode != 0 || strings.TrimSpace(result.Stdout) != want {
		return fmt.Errorf("%s: printed %q and %q, and exited with %d; want %q", script, result.Stdout, result.Stderr, result.ExitCode, want)
	}
	return nil
}

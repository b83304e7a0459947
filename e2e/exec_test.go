package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
)

func TestExecResults(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, Env: map[string]string{"A": "create", "B": "create"}})
	for name, c := range map[string]struct {
		cmd            api.RunCommand
		code           int
		stdout, stderr string
	}{
		"both streams":  {api.RunCommand{Command: "echo out; echo err >&2; exit 3"}, 3, "out\n", "err\n"},
		"signal":        {api.RunCommand{Command: "kill -TERM $$"}, 143, "", ""},
		"stdin at EOF":  {api.RunCommand{Command: "cat"}, 0, "", ""},
		"stdin text":    {api.RunCommand{Command: "cat", Stdin: "héllo"}, 0, "héllo", ""},
		"stdin bytes":   {api.RunCommand{Command: "od -An -tx1", StdinB64: []byte{0, 255}}, 0, " 00 ff\n", ""},
		"argv":          {api.RunCommand{Argv: []string{"printf", "%s|", "$A", "a b", ""}}, 0, "$A|a b||", ""},
		"shell":         {api.RunCommand{Command: "echo {1..3}", Shell: "/bin/bash"}, 0, "1 2 3\n", ""},
		"user by name":  {api.RunCommand{Command: "id -un", User: "nobody"}, 0, "nobody\n", ""},
		"user by id":    {api.RunCommand{Command: "id -u; id -g", User: "1234:99"}, 0, "1234\n99\n", ""},
		"cwd":           {api.RunCommand{Command: "pwd", Cwd: "/usr/lib"}, 0, "/usr/lib\n", ""},
		"env overrides": {api.RunCommand{Command: "echo $A $B", Env: map[string]string{"B": "exec"}}, 0, "create exec\n", ""},
		"verbatim": {
			api.RunCommand{Command: "f() { printf '%s\\n' \"$1\"; }\nf \"it's\" # )\ncat <<'END'\n$A `x` \\\nEND\ncase a in a) f '\"';; esac &\nwait"},
			0, "it's\n$A `x` \\\n\"\n", "",
		},
		"#! file":     {api.RunCommand{Command: `printf '#!/bin/sh\necho ran\n' >/opt/s; chmod +x /opt/s; /opt/s`}, 0, "ran\n", ""},
		"long script": {api.RunCommand{Command: strings.Repeat(": padding\n", 50000) + "echo end"}, 0, "end\n", ""},
	} {
		e := b.exec(c.cmd)
		equal(t, name, []any{e.Status, e.ExitCode, e.Stdout, e.Stderr}, []any{api.ExecDone, c.code, c.stdout, c.stderr})
	}
}

func TestRefusedExecLeavesNoRecord(t *testing.T) {
	t.Parallel()
	b := boot(t)
	for _, c := range []struct {
		cmd   api.RunCommand
		cause api.Cause
	}{
		{api.RunCommand{}, api.Validation},
		{api.RunCommand{Command: "true", Argv: []string{"true"}}, api.Validation},
		{api.RunCommand{Command: "true\x00"}, api.Validation},
		{api.RunCommand{Command: "true", Env: map[string]string{"A=B": ""}}, api.Validation},
		{api.RunCommand{Command: "true", User: "no-such-user"}, api.Validation},
		{api.RunCommand{Command: "true", Cwd: "/no/such/dir"}, api.FileNotFound},
	} {
		refused(b.c.Run(t.Context(), b.ID, c.cmd))(t, c.cause)
	}
	equal(t, "records", len(must(b.c.Execs(t.Context(), b.ID, api.LimitQuery{}))(t)), 0)
}

func TestBackgroundChildLivesOn(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.expect("sleep 1000 & echo hi", "hi")
	b.await("pgrep -x sleep")
	pid := b.sh("pgrep -x sleep")
	snap := b.snapshot()
	b.fork(1)[0].expect("pgrep -x sleep", pid)
	b.sh("kill " + pid)
	b.rewind(snap)
	b.expect("pgrep -x sleep", pid)
}

func TestTimeoutEndsEveryProcess(t *testing.T) {
	t.Parallel()
	b := boot(t)
	e := b.exec(api.RunCommand{Command: "trap '' TERM; sleep 1000 & (setsid sleep 1000 &); echo begun; sleep 1000", TimeoutSec: 5})
	equal(t, "result", []any{e.Cause, e.Stdout}, []any{api.UserTimeout, "begun\n"})
	b.await("! pgrep -x sleep")
}

func TestCancel(t *testing.T) {
	t.Parallel()
	b := boot(t)
	e := b.start("echo begun; sleep 1000")
	eventually(t, "the output so far shows", func() bool { return must(b.c.Exec(t.Context(), e.ID))(t).Stdout == "begun\n" })
	for range 2 {
		e = must(b.c.Cancel(t.Context(), e.ID))(t)
		equal(t, "result", []any{e.Status, e.Cause, e.Stdout}, []any{api.ExecDone, api.UserCancelled, "begun\n"})
	}
	b.await("! pgrep -x sleep")
}

func TestExecIsLostWithItsSandbox(t *testing.T) {
	t.Parallel()
	b := boot(t)
	e := b.start("sleep 1000")
	b.destroy()
	e = must(b.c.Exec(t.Context(), e.ID))(t)
	equal(t, "result", []any{e.Status, e.ExitCode}, []any{api.ExecError, -1})
}

func TestExecIsLostToARewind(t *testing.T) {
	t.Parallel()
	b := boot(t)
	snap := b.snapshot()
	e := b.start("echo begun; sleep 1000")
	eventually(t, "the command has begun", func() bool { return must(b.c.Exec(t.Context(), e.ID))(t).Stdout != "" })
	b.rewind(snap)
	e = b.finish(e)
	equal(t, "result", []any{e.Status, e.Cause, e.Stdout}, []any{api.ExecError, api.WrongState, "begun\n"})
	b.sh("! pgrep -x sleep")
}

func TestExecOutlivesItsClient(t *testing.T) {
	t.Parallel()
	b := boot(t)
	ctx, disconnect := context.WithCancel(t.Context())
	defer disconnect()
	dropped := make(chan error, 1)
	go func() {
		_, err := b.c.Run(ctx, b.ID, api.RunCommand{Command: "until [ -e /go ]; do sleep 0.05; done; echo ended"})
		dropped <- err
	}()
	var execs []api.Exec
	eventually(t, "the command is listed", func() bool {
		execs = must(b.c.Execs(t.Context(), b.ID, api.LimitQuery{}))(t)
		return len(execs) == 1
	})
	disconnect()
	equal(t, "the request failed", <-dropped != nil, true)
	b.put("/go", "")
	equal(t, "output", b.finish(&execs[0]).Stdout, "ended\n")
}

func TestOutputThatIsNotText(t *testing.T) {
	t.Parallel()
	b := boot(t)
	e := b.exec(api.RunCommand{Command: `printf 'a\377\000b' >&2`})
	equal(t, "text", e.Stderr, "a\uFFFD\x00b")
	var exact bytes.Buffer
	must(b.c.Output(t.Context(), b.ID, e.ID, api.OutputQuery{Stream: api.Stderr, Offset: 1}, &exact))(t)
	equal(t, "bytes", exact.String(), "\xff\x00b")
}

func TestReattachAcrossSuspend(t *testing.T) {
	t.Parallel()
	b := boot(t)
	e := b.start(`seq 1 20000; until [ -e /tmp/go ]; do sleep 0.05; done; seq 20001 40000`)
	var want bytes.Buffer
	for i := 1; i <= 40000; i++ {
		fmt.Fprintln(&want, i)
	}

	// The first reader drops in the middle of a line.
	got := make([]byte, 1001)
	r, w := io.Pipe()
	go func() {
		_, err := b.c.Output(t.Context(), b.ID, e.ID, api.OutputQuery{Follow: true}, w)
		w.CloseWithError(err)
	}()
	must(io.ReadFull(r, got))(t)
	r.Close()

	b.suspend()
	b.resume()
	b.sh("touch /tmp/go")
	rest := bytes.NewBuffer(got)
	must(b.c.Output(t.Context(), b.ID, e.ID, api.OutputQuery{Offset: int64(len(got)), Follow: true}, rest))(t)
	if !bytes.Equal(rest.Bytes(), want.Bytes()) {
		t.Errorf("got %d bytes that differ from the %d written", rest.Len(), want.Len())
	}
	equal(t, "exit code", b.finish(e).ExitCode, 0)
}

func TestShape(t *testing.T) {
	t.Parallel()
	const report = `echo $(nproc) $(awk '/MemTotal/ {print $2/1024}' /proc/meminfo)`
	b := boot(t)
	equal(t, "defaults", []any{b.VCPU, b.MemGiB, b.DiskGiB}, []any{2, 4.0, 10.0})
	b.expect(report, "2 4096")
	small := create(t, shared, api.CreateSandbox{TemplateID: base, VCPU: 1, MemGiB: 0.5})
	small.expect(report, "1 512")
	small.fork(1)[0].expect(report, "1 512")
}

func TestCPUCap(t *testing.T) {
	b := create(t, shared, api.CreateSandbox{TemplateID: base, VCPU: 1})
	// Two spinners for two seconds. A busy host can only lower what they get.
	b.put("/tmp/spin.py", `
import os, time
start = time.monotonic()
for _ in range(2):
    if os.fork() == 0:
        while time.monotonic() < start + 2: pass
        os._exit(0)
os.wait(); os.wait()
print(time.monotonic() - start)`)
	before := cpuSeconds(t, shared)
	var wall float64
	must(fmt.Sscan(b.sh("python3 /tmp/spin.py"), &wall))(t)
	if used := cpuSeconds(t, shared) - before; used <= 0 || used > 1.5*wall {
		t.Errorf("one vCPU used %.2f CPU seconds in %.2f seconds", used, wall)
	}
}

func TestMemoryHogDiesAlone(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, MemGiB: 0.25})
	b.sh("sleep 1000 &")
	b.await("pgrep -x sleep")
	snap := b.snapshot()
	e := b.exec(api.RunCommand{Argv: []string{"python3", "-c", "held = [b'x' * (8 << 20) for _ in range(256)]"}})
	equal(t, "result", []any{e.ExitCode, e.Cause}, []any{137, api.UserOOM})
	b.sh("pgrep -x sleep")
	eventually(t, "the kill is an event", func() bool { return slices.Contains(b.eventKinds(), "oom_kill") })
	b.forkSnapshot(snap).sh("pgrep -x sleep")
}

func TestForkBomb(t *testing.T) {
	neighbour := boot(t)
	b := create(t, shared, api.CreateSandbox{TemplateID: base, MaxProcesses: 64, VCPU: 1})
	snap := b.snapshot()
	b.put("/tmp/fill.py", `
import os, signal
n = 0
try:
    while n < 500:
        if os.fork() == 0: signal.pause()
        n += 1
except OSError:
    pass
print(n < 64, flush=True)
os.killpg(0, signal.SIGKILL)`)
	equal(t, "the cap held", b.exec(api.RunCommand{Command: "exec python3 /tmp/fill.py", TimeoutSec: 60}).Stdout, "True\n")
	b.await("! pgrep python3")

	bomb := must(b.c.Start(t.Context(), b.ID, api.RunCommand{
		Command: "f() { f | f & }; f 2>/dev/null; while :; do :; done", Shell: "/bin/bash", TimeoutSec: 2,
	}))(t)
	neighbour.expect("echo unharmed", "unharmed")
	equal(t, "cause", b.finish(bomb).Cause, api.UserTimeout)
	b.await("! pgrep -x bash")
	b.forkSnapshot(snap).expect("echo whole", "whole")
	b.forkSnapshot(b.snapshot()).sh("test -e /tmp/fill.py")
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, DiskGiB: 0.0625})
	snap := b.snapshot()
	e := b.exec(api.RunCommand{Command: "head -c 200M /dev/urandom >/fill"})
	if e.ExitCode == 0 || !strings.Contains(e.Stderr, "No space left") {
		t.Errorf("writing past the cap: exit %d, %q", e.ExitCode, e.Stderr)
	}
	more := strings.NewReader(strings.Repeat("x", 8<<20))
	refused(b.c.Upload(t.Context(), b.ID, api.UploadQuery{FileQuery: api.FileQuery{Path: "/more"}}, more))(t, api.UserDiskFull)
	b.expect("rm /fill && echo room >/again && cat /again", "room")
	b.forkSnapshot(snap).sh("test ! -e /fill")
}

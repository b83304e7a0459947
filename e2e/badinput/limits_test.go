//go:build soak

package badinput

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/cgroup"
)

const memoryCap = 1 << 30

// quick bounds the refusal of a body in the server's CPU time, which a busy host does not stretch.
func quick(body string) time.Duration {
	size := len(body)
	if z, err := gzip.NewReader(strings.NewReader(body)); err == nil {
		unpacked, _ := io.Copy(io.Discard, z)
		size = int(unpacked)
	}
	return 2*time.Second + time.Duration(size)*time.Second/(20<<20)
}

// capMemory moves a server into a cgroup of its own. Its sandboxes stay outside.
func capMemory(t *testing.T, s *harness.Server) *cgroup.Group {
	tree := must(cgroup.Open(fmt.Sprint("badinput-", s.PID())))(t)
	t.Cleanup(func() { check(t, s.Kill(), tree.Close()) })
	group := must(tree.New("server"))(t)
	check(t, group.Limit(cgroup.Limits{Memory: memoryCap}))
	_, dirs, err := group.Residue()
	check(t, err)
	for _, dir := range dirs {
		check(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(s.PID())), 0))
	}
	for deadline := time.Now().Add(2 * time.Minute); !strings.Contains(s.Log(), strconv.Itoa(memoryCap*3/4)); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server has not noticed its cgroup's limit")
		}
	}
	return group
}

// cpuTime is what a process has spent outside the kernel.
func cpuTime(t *testing.T, pid int) time.Duration {
	stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))(t)
	return time.Duration(must(strconv.Atoi(strings.Fields(string(stat))[13]))(t)) * 10 * time.Millisecond
}

func text(n int) string { return strings.Repeat("a", n) }

// many joins n items with commas. A # in the item stands for its number.
func many(n int, item string) string { return joined(n, item, ",") }

func joined(n int, item, separator string) string {
	var b strings.Builder
	before, after, numbered := strings.Cut(item, "#")
	for i := range n {
		if i > 0 {
			b.WriteString(separator)
		}
		if b.WriteString(before); numbered {
			b.WriteString(strconv.Itoa(i) + after)
		}
	}
	return b.String()
}

func base64Of(n int) string { return base64.StdEncoding.EncodeToString(make([]byte, n)) }

// archive is a compressed tar of n headers, without the contents that they announce.
func archive(n int, header tar.Header) string {
	var one, out bytes.Buffer
	_ = tar.NewWriter(&one).WriteHeader(&header) // all of this is in memory
	z, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	for range n {
		_, _ = z.Write(one.Bytes())
	}
	z.Close()
	return out.String()
}

// excess is a request that is past a limit, and a part of the refusal that names the limit.
type excess struct {
	name, route string
	body        func() string // made late, since some are large
	says        string
}

// excesses goes through the limits that the docs state. The routes' S is a sandbox.
func excesses() []excess {
	f := func(format string, args ...func() string) func() string {
		return func() string {
			for _, arg := range args {
				format = strings.Replace(format, "%s", arg(), 1)
			}
			return format
		}
	}
	long := func(n int) func() string { return func() string { return text(n) } }
	data := func(n int) func() string { return func() string { return base64Of(n) } }
	list := func(n int, item string) func() string { return func() string { return many(n, item) } }
	lines := func(n int, item string) func() string { return func() string { return joined(n, item, "\n") } }
	create := func(name, fields, says string, args ...func() string) excess {
		return excess{name, "POST /sandboxes", f(`{"image": "test", `+fields+`}`, args...), says}
	}
	build := func(name, fields, says string, args ...func() string) excess {
		return excess{name, "POST /templates", f(`{"name": "t", "source": {"type": "dockerfile", `+fields+`}}`, args...), says}
	}
	const trial = `{"spec": {"image": "test"}`
	return []excess{
		create("vCPUs", `"vcpu": 65`, "64"),
		create("memory", `"mem_gib": 1025`, "1024"),
		create("disk", `"disk_gib": 16385`, "16384"),
		create("processes", `"max_processes": 65537`, "65536"),
		create("TTL", `"ttl_seconds": 31536001`, "expected number"),
		create("labels", `"labels": {%s}`, "128", list(129, `"#": ""`)),
		create("a label's key", `"labels": {"%s": ""}`, "128", long(129)),
		create("a label's value", `"labels": {"a": "%s"}`, "1024", long(1025)),
		create("variables", `"env": {%s}`, "1024", list(1025, `"A#": ""`)),
		create("a variable", `"env": {"A": "%s"}`, "131071", long(128<<10)),
		create("an allowlist", `"network": {"egress": "allowlist", "allow": [%s]}`, "1024", list(1025, `"a#.invalid"`)),
		create("model hosts", `"model_proxy": {"hosts": [%s]}`, "16", list(17, `"a#.invalid"`)),
		create("volumes", `"volumes": [%s]`, "32", list(33, `{"volume_id": "v", "mount_path": "/#"}`)),
		create("a JSON body", `"launch_token": "%s"`, "4 MiB", long(4<<20)),
		{"creates", "POST /sandboxes/batch", f(`{"items": [%s]}`, list(501, "{}")), "500"},
		{"the body of creates", "POST /sandboxes/batch", f(`"%s"`, long(16<<20)), "16 MiB"},
		{"a fan-out", "POST /sandboxes/fanout", f(`{"image": "test", "count": 101}`), "100"},
		{"ids of activity", "POST /sandboxes/activity", f(`{"ids": [%s]}`, list(1001, `"#"`)), "1000"},
		{"forks", "POST S/fork", f(`{"count": 501}`), "500"},
		{"a script", "POST S/exec", f(`{"command": "%s"}`, long(1<<20+1)), "1048576"},
		{"a script and its environment", "POST S/exec", f(`{"command": "%s", "env": {%s}}`, long(1<<20), list(8, `"A#": "`+text(100<<10)+`"`)), ""},
		{"stdin", "POST S/exec", f(`{"command": "true", "stdin_b64": "%s"}`, data(32<<20+1)), "32"},
		{"a command's body", "POST S/exec", f(`"%s"`, long(48<<20)), "48 MiB"},
		{"a file write", "PUT S/files", f(`{"path": "/f", "content_b64": "%s"}`, data(47<<20+1)), "47"},
		{"a file write's body", "PUT S/files", f(`"%s"`, long(64<<20)), "64 MiB"},
		{"a note", "POST S/spend", f(`{"source": "a", "note": {"a": "%s"}}`, long(4<<10)), "4"},
		{"lines of a log", "GET S/logs?tail=100001", f(""), "100000"},
		{"changes of a diff", "GET S/steps/diff?limit=10001", f(""), "10000"},
		{"flows", "GET S/network?limit=10001", f(""), "10000"},
		{"a part of a file", "GET /snapshots/s/files?path=/f&max_bytes=67108865", f(""), "expected number"},
		{"steps of usage", "GET /usage/series?hours=87600&step_minutes=1", f(""), "10000"},
		{"steps of concurrency", "GET /stats/concurrency?hours=87600&step_minutes=1", f(""), "10000"},
		{"filters", "GET /trials?" + joined(9, "filter=a:#", "&"), f(""), "8"},
		{"a wait for a slot", "PUT /limits", f(`{"admission_wait_sec": 3601}`), "3600"},
		{"a reservation's term", "POST /reservations", f(`{"vcpu": 1, "mem_gib": 1, "count": 1, "duration_minutes": 1576801}`), "expected number"},
		{"a volume", "POST /volumes", f(`{"name": "v", "size_gib": 16385}`), "16384"},

		{"trials", "POST /batches", f(`{"trials": [%s]}`, list(100_001, trial+"}")), "100000"},
		{"dependencies", "POST /batches", f(`{"trials": [%s, %s]}`, list(1000, trial+`, "name": "#"}`), list(1001, trial+`, "depends_on": [`+many(1000, `"#"`)+"]}")), "1000000"},
		{"shapes", "POST /batches", f(`{"trials": [%s]}`, list(80, `{"spec": {"image": "test", "mem_gib": 1.#1}}`)), "64"},
		{"a trial's command", "POST /batches", f(`{"trials": [`+trial+`, "command": "%s"}]}`, long(8<<10+1)), "8192"},
		{"a batch's body", "POST /batches", f(`"%s"`, long(64<<20)), "64 MiB"},
		{"GPU jobs", "POST /gpu/batches", f(`{"jobs": [%s]}`, list(10_001, `{"command": "true"}`)), "10000"},
		{"a deadline", "GET /gpu/batches/quote?deadline=31d", f(""), "30"},

		build("a Dockerfile", `"dockerfile": "%s"`, "1048576", long(1<<20+1)),
		build("instructions", `"dockerfile": "FROM test\n%s"`, "1000", func() string { return joined(1001, "ENV A=#", `\n`) }),
		build("expansion", `"dockerfile": "FROM test\nENV A=aaaaaaaa\n%s"`, "", func() string { return joined(60, "ENV A=$A$A", `\n`) }),
		build("secrets", `"dockerfile": "FROM test", "secrets_b64": {"a": "%s"}`, "256", data(256<<10+1)),
		build("an inline context", `"dockerfile": "FROM test", "context_tar_b64": "%s"`, "32", data(32<<20+1)),
		{"an image's size", "PUT /images?name=big", func() string { return archive(1, tar.Header{Name: "f", Size: 128<<30 + 1}) }, "128"},
		{"an image's entries", "PUT /images?name=big", func() string { return archive(2_000_001, tar.Header{Name: "f"}) }, "2000000"},

		{"a ROM's files", "PUT /roms?name=r", lines(1<<20+1, `{"path": "#", "type": "file"}`), "1048576"},
		{"a ROM's files, inline", "POST /roms", f(`{"name": "r", "files": {%s}}`, list(5_000_000, `"#":""`)), "1048576"},
		{"a ROM's listing", "PUT /roms?name=r", lines(70_000, `{"path": "#", "type": "symlink", "target": "`+text(4000)+`"}`), "256"},
		{"a ROM's listing, in one entry", "PUT /roms?name=r", f(`{"path": "%s"}`, long(256<<20)), "256"},
		{"a ROM's listing, of empty chunks", "PUT /roms?name=r", f(`{"path": "f", "type": "file", "chunks": [%s]}`, list(80_000_000, `""`)), "chunk"},
		{"a ROM's path", "PUT /roms?name=r", f(`{"path": "%s", "type": "file"}`, func() string { return joined(2049, "a", "/") }), "4095"},
		{"a name in a ROM", "PUT /roms?name=r", f(`{"path": "%s", "type": "file"}`, long(256)), "255"},
		{"chunks named", "POST /roms/chunks/missing", f(`{"chunks": [%s]}`, list(16385, `"`+text(64)+`"`)), "16384"},
		{"chunks sent", "PUT /roms/chunks", func() string { return strings.Repeat("\x00\x00\x00\x01a", 16385) }, "16384"},

		// These are within the size of a body, and would take many times that once decoded.
		{"nesting", "POST /batches", func() string { return strings.Repeat("[", 60<<20) }, ""},
		{"nesting, repeated", "POST /batches", f(`[%s]`, list(3000, strings.Repeat("[", 9000)+strings.Repeat("]", 9000))), ""},
		{"empty trials", "POST /batches", f(`{"trials": [%s]}`, list(20_000_000, "{}")), "spec"},
		{"empty creates", "POST /sandboxes/batch", f(`{"items": [%s]}`, list(5_000_000, "{}")), "500"},
		{"empty volumes", "POST /batches", f(`{"trials": [%s]}`, list(100_000, `{"spec": {"volumes": [`+many(32, "{}")+"]}}")), ""},
		{"short dependencies", "POST /batches", f(`{"trials": [%s]}`, list(150, `{"depends_on": [`+many(100_000, `"a"`)+"]}")), ""},
		{"short dependencies, within the most values", "POST /batches", f(`{"trials": [%s]}`, list(39, trial+`, "depends_on": [`+many(100_000, `"ab"`)+"]}")), ""},
		{"numbers for text", "POST /batches", f(`{"trials": [%s]}`, list(300, `{"depends_on": [`+many(100_000, "0")+"]}")), ""},
		{"numbers for arguments", "POST S/exec", f(`{"argv": [%s]}`, list(20_000_000, "0")), ""},
		{"unknown fields", "PUT S/files", f(`{%s}`, list(5_000_000, `"#":0`)), ""},
		{"objects in a note", "POST S/spend", f(`{"source": "a", "note": {"a": [%s]}}`, list(500_000, `{"":0}`)), ""},
	}
}

func TestInputPastEachLimitIsRefused(t *testing.T) {
	s := startServer(t, harness.Options{})
	group := capMemory(t, s)
	sandbox := must(s.Client.Create(t.Context(), api.CreateSandbox{Image: harness.Image, VCPU: 1, MemGiB: 0.25, Labels: map[string]string{"numinous.trial": "t"}}))(t).ID
	try := func(t *testing.T, route string, body io.Reader) (answer, api.Cause) {
		method, path, _ := strings.Cut(route, " ")
		if rest, ok := strings.CutPrefix(path, "S/"); ok {
			path = "/sandboxes/" + sandbox + "/" + rest
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		a := must(send(ctx, s, method+" /v1"+path, body))(t)
		return a, must(a.cause())(t)
	}
	wantRefusal := func(t *testing.T, a answer, cause api.Cause, says string) {
		if cause == "" || cause.ProviderFault() || !bytes.Contains(bytes.ReplaceAll(a.body, []byte(","), nil), []byte(says)) || len(a.body) > 16<<10 {
			t.Errorf("got %d %.400s, want a refusal that says %q", a.status, a.body, says)
		}
	}

	for _, c := range excesses() {
		t.Run(c.name, func(t *testing.T) {
			body, before := c.body(), cpuTime(t, s.PID())
			a, cause := try(t, c.route, strings.NewReader(body))
			wantRefusal(t, a, cause, c.says)
			spent := cpuTime(t, s.PID()) - before
			if t.Logf("%v of CPU for %d bytes: %.200s", spent, len(body), a.body); spent > quick(body) {
				t.Errorf("the refusal took more than %v", quick(body))
			}
		})
		if must(group.OOMKills())(t) > 0 {
			t.Fatalf("%s: the server ran out of memory", c.name)
		}
	}

	t.Run("a body of no stated length", func(t *testing.T) {
		a, cause := try(t, "POST /sandboxes", io.MultiReader(strings.NewReader(`"`+text(5<<20))))
		wantRefusal(t, a, cause, string(api.TooLarge))
	})
	for _, c := range []struct {
		name, route, body string
		room              int
	}{
		{"webhooks", "POST /webhooks", `{"url": "https://hook.invalid/#"}`, 16},
		{"keys", "POST /keys", `{"name": "k#"}`, 1000},
		{"sources of spend", "POST S/spend", `{"source": "s#", "amount_usd": 0.01}`, 64},
		{"share links", "POST /shares", `{"kind": "trial", "key": "t"}`, 10_000},
	} {
		t.Run(c.name, func(t *testing.T) {
			for made := range c.room + 1 {
				a, cause := try(t, c.route, strings.NewReader(strings.Replace(c.body, "#", strconv.Itoa(made), 1)))
				if cause != "" || made == c.room {
					wantRefusal(t, a, cause, strconv.Itoa(c.room))
					if made < c.room-1 { // the org's first key counts
						t.Errorf("refused after %d", made)
					}
					return
				}
			}
		})
	}
	if e := must(s.Client.Run(t.Context(), sandbox, api.RunCommand{Command: "echo alive"}))(t); e.Stdout != "alive\n" {
		t.Errorf("afterwards, a command gave %+v", e)
	}
}

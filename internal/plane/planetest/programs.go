package planetest

import (
	"embed"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

//go:embed programs/*.py
var programs embed.FS

func program(tb testing.TB, name string) string {
	b, err := programs.ReadFile("programs/" + name)
	Check(tb, err)
	return string(b)
}

// Serve leaves a Python program running. It then evaluates what Ask sends it.
func (g *Guest) Serve(source string) {
	g.tb.Helper()
	g.succeed(guest.Command{
		Line:  "cat > /served.py; mkfifo /ask /answer; (python3 /served.py 2>/served.log; exec 3<>/ask; cat /served.log >/answer) >/dev/null 2>&1 &",
		Stdin: []byte(source + "\n" + program(g.tb, "serve.py")),
	})
	g.WantAnswer("0", "0")
}

// Ask returns the value of a Python expression in the served program.
func (g *Guest) Ask(expression string) string {
	g.tb.Helper()
	return g.succeed(guest.Command{Line: "cat >/ask && cat /answer", Stdin: []byte(expression)})
}

// WantAnswer checks what Ask returns.
func (g *Guest) WantAnswer(expression, want string) {
	g.tb.Helper()
	if got := g.Ask(expression); got != want {
		g.tb.Errorf("%s is %s, want %s", expression, got, want)
	}
}

// RandomPrograms runs seeded programs between checkpoints, and holds each
// restore to the digest that the guest itself gave.
func RandomPrograms(t *testing.T, p plane.Plane) {
	for seed := range seeds(2) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			g := Boot(t, p)
			g.Serve(program(t, "random_program.py"))
			var (
				saved   []*history.Manifest
				digests []string
			)
			for range 16 {
				g.Ask(fmt.Sprintf("run(%d, %d)", random.Uint32(), 1+random.IntN(40)))
				digests, saved = append(digests, g.Ask("digest()")), append(saved, g.Save())
				if random.IntN(3) == 0 { // go on from any checkpoint, so that restored machines are tracked too
					from := len(saved) - 1 - random.IntN(min(len(saved), 4))
					g.End()
					g = g.Restore(saved[from])
					if random.IntN(2) == 0 {
						g.WantAnswer("digest()", digests[from])
					}
				}
			}
			g.End()
			for i, m := range saved {
				restored := g.Restore(m)
				restored.WantAnswer("digest()", digests[i])
				restored.End()
			}
		})
	}
}

// testFilesMatchLinux takes the host's own file system as the truth.
func testFilesMatchLinux(t *testing.T, p plane.Plane) {
	source := program(t, "file_calls.py")
	g := Boot(t, p)
	g.Serve(source)
	for seed := range seeds(8) {
		first, second := fmt.Sprintf("trace(%d, 500, fresh=True)", 2*seed), fmt.Sprintf("trace(%d, 500)", 2*seed+1)
		host := exec.CommandContext(t.Context(), "python3", "-c", fmt.Sprintf("%s\nprint(%s)\nprint(%s)", source, first, second))
		host.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
		want, err := host.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, want)
		}
		got := g.Ask(first)
		m := g.Save()
		g.End()
		g = g.Restore(m)
		wanted := strings.Split(string(want), "\n")
		for i, line := range strings.Split(got+"\n"+g.Ask(second), "\n") {
			if line != wanted[i] {
				t.Errorf("seed %d, call %d:\n got %s\nwant %s", seed, i, line, wanted[i])
				break
			}
		}
	}
}

func testEverydayTools(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	for line, want := range map[string]string{
		`printf '#!/bin/sh\necho ran' > /short; chmod +x /short; /short`:                                                    "ran",
		"git init -q /repo; cp -a /usr/lib/python3*/json /repo; cd /repo; git add .; git fsck 2>&1 | grep -vc notice; true": "0",
		"tar -cC /etc apt | tar -xC /opt; diff -r /etc/apt /opt/apt && echo same":                                           "same",
		"useradd u; echo 'u ALL=NOPASSWD: ALL' > /etc/sudoers.d/u; su u -c 'sudo id -u'":                                    "0",
		"script -qc 'test -t 0 && echo terminal' /dev/null":                                                                 "terminal",
		"python3 -c 'import multiprocessing as m; print(sum(m.Pool(2).map(abs, [-1, -2])))'":                                "3",
		"bash -c 'cat <(echo a) /dev/stdin <<< b > /dev/stdout'":                                                            "a\nb",
		"head -c 40M /dev/urandom > /big; dd if=/big bs=1G count=1 status=none | cmp - /big; echo $?":                       "0",
	} {
		g.Want(line, want)
	}
}

// seeds returns how many seeds to try. NUMINOUS_TEST_SEEDS raises it.
func seeds(usual int) int {
	n, _ := strconv.Atoi(os.Getenv("NUMINOUS_TEST_SEEDS"))
	return max(n, usual)
}

//go:build soak

package programs

import (
	"context"
	"sync"
	"testing"
)

var importOnce = sync.OnceValue(func() error { return Import(context.Background(), server.Client) })

// soak runs a trial in the image of real programs.
func (tr trial) soak(t *testing.T) {
	if err := importOnce(); err != nil {
		t.Fatal(err)
	}
	tr.image = Image
	tr.run(t)
}

const (
	// awaitGo blocks a script until the fork has been taken.
	awaitGo = "until [ -e /work/go ]; do sleep 0.2; done"
	// results prints the lines of a job's output that it marked as results.
	results = "sed -n 's/^= //p' log"
)

func TestPytest(t *testing.T) {
	trial{
		job: TestSuite, midway: `\[ *[1-9]\d%\]`,
		check: "tail -1 log", want: `=+ \d{3,} passed(, \d+ (skipped|deselected|xfailed))* in .*`,
	}.soak(t)
}

func TestCBuild(t *testing.T) {
	trial{
		env: map[string]string{"CFLAGS": "-O1"},
		job: Build, midway: `lgc\.c`,
		check: `cd /opt/lua/testes && ../lua -e _U=true all.lua 2>&1 | grep 'final OK'`, want: "final OK !!!",
	}.soak(t)
}

func TestNPMInstall(t *testing.T) {
	trial{
		env: map[string]string{"npm_config_loglevel": "silly"},
		job: Install, midway: "sill(y)? (reify|tarball|ADD)",
		check: `cd /opt/app && npm ls --all --offline >/dev/null
echo 'const unused = 1' | node_modules/.bin/eslint --stdin --no-eslintrc --env es6 --rule no-unused-vars:1 | grep -o no-unused-vars
node -e 'require("express")().get("/", (_, res) => res.json(require("lodash").chunk([1, 2, 3], 2)))
	.listen(8000, async () => { console.log(await (await fetch("http://127.0.0.1:8000")).text()); process.exit() })'`,
		want: `no-unused-vars\n\[\[1,2\],\[3\]\]`,
	}.soak(t)
}

// One pane holds a REPL, and the other a job that its shell has stopped.
func TestTmux(t *testing.T) {
	trial{
		job: `type() { tmux send-keys -t "$1" "$2" Enter; }
see() { until tmux capture-pane -pt "$1" | grep "$2"; do sleep 0.2; done; }
tmux new-session -d -x 100 -y 40 'python3 -q' \; split-window 'bash --norc'
see %0 '>>>' && type %0 'kept = 6 * 7; print("set", kept)' && see %0 'set 42'
type %1 'echo $((1 + 1))nd; tr a-z A-Z' && see %1 2nd && type %1 first && see %1 FIRST
tmux send-keys -t %1 C-z && see %1 Stopped
` + awaitGo + `
type %0 'print("=", kept + 1)' && see %0 '^= 43'
type %1 fg && see %1 '^tr a-z' && type %1 '= second' && see %1 '^= SECOND'
tmux send-keys -t %1 C-c && until [ "$(tmux display -pt %1 '#{pane_current_command}')" = bash ]; do sleep 0.2; done
type %1 'echo = $? $(stty size | cut -d" " -f2)' && see %1 '^= [0-9]'
tmux kill-server`,
		midway: "Stopped", check: results, want: "43\nSECOND\n130 100",
	}.soak(t)
}

// The fork is taken while the debuggee is stopped at a breakpoint.
func TestGDB(t *testing.T) {
	trial{
		files: []string{"debuggee.c"},
		setup: "gcc -g -pthread -o debuggee debuggee.c",
		job: `gdb -batch -nx -iex 'set debuginfod enabled off' ./debuggee -ex 'break add if n == 5' -ex run \
	-ex 'shell echo stopped; ` + awaitGo + `' \
	-ex 'printf "= stopped at %d with %ld\n", n, total' -ex 'set var n = 1005' -ex finish \
	-ex 'call add(20000)' -ex 'printf "= back in the loop at %d\n", n' -ex continue`,
		midway: "stopped", check: results + " | sort",
		want: "back in the loop at 5\nstopped at 5 with 10\ntotal 21055",
	}.soak(t)
}

// Every transaction that pgbench saw commit must be there, also after a recovery from the log.
func TestPostgreSQLUnderPgbench(t *testing.T) {
	const prelude = `pg() { program=$1; shift; setpriv --reuid postgres --regid postgres --clear-groups /usr/lib/postgresql/*/bin/$program "$@"; }
export PGDATA=/work/data PGHOST=127.0.0.1 PGUSER=postgres
`
	trial{
		setup: prelude + `install -d -o postgres data /run/postgresql
pg initdb --data-checksums -A trust && pg pg_ctl start -w -t 300 -l data/log && pg pgbench -i -s 2`,
		job:    prelude + "pg pgbench -n -c 4 -j 2 -T 8 -P 1",
		midway: "(?s)(progress.*){2}",
		check: prelude + `pg pg_ctl restart -w -t 300 -m immediate -l data/log >&2
pg psql -Atc "SELECT count(*) = $(awk '/actually processed/ { n += $NF } END { print n }' log),
	sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts),
	sum(delta) = (SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history"
pg pg_amcheck --install-missing --heapallindexed postgres
pg pg_ctl stop -w -t 300 >&2 && pg pg_checksums | grep Bad`,
		want: `t\|t\|t\nBad checksums: +0`,
	}.soak(t)
}

func TestChromium(t *testing.T) {
	trial{
		files: []string{"browse.py"},
		job:   "python3 browse.py", midway: "painted",
		check: results, want: "in the heap\nin storage\n1,2,3,255\n/fetched\nPNG\nexit 0",
	}.soak(t)
}

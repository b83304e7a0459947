//go:build soak

package programs

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
)

// repair is the tool calls with which an agent mends calc.py.
var repair = []toolCall{
	{"cat calc.py", "a - b"},
	{"python3 -B -c 'import calc; print(1000 * calc.add(5, 3))'", "2000"},
	{"sed -i 's/a - b/a + b/' calc.py && echo edited", "edited"},
	{"python3 -B -c 'import calc; print(1000 * calc.add(5, 3))'", "8000"},
	{"echo builtins only", "builtins only"},
}

func TestMiniSWEAgent(t *testing.T) {
	agentTrial(map[string]string{
		"PYTHONPATH": "/opt/python", "MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors",
		"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "HF_HUB_OFFLINE": "1",
	},
		`python3 -m minisweagent --yolo --exit-immediately -m anthropic/mock -t 'Mend calc.py.' -o trajectory.json`,
		`grep -q '"exit_status": "Submitted"' trajectory.json`,
		toolCall{command: "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"},
	).soak(t)
}

func TestClaudeCode(t *testing.T) {
	agentTrial(map[string]string{
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1",
		"DISABLE_TELEMETRY": "1", "DISABLE_ERROR_REPORTING": "1",
	},
		`echo starting; /opt/claude/node_modules/@anthropic-ai/claude-code-linux-*/claude -p 'Mend calc.py.' --allowedTools Bash`,
		"grep -q '"+verdict+"' log",
	).soak(t)
}

// agentTrial has an agent make the repair, and forks it while it waits for the
// model. The fork's connection is broken, so it must ask again. Each call adds
// its number to /work/trail, which shows that none was lost or made twice.
func agentTrial(env map[string]string, job, succeeded string, closing ...toolCall) trial {
	m := &model{heldTurn: 2, released: make(chan struct{})}
	for i, call := range repair {
		m.calls = append(m.calls, toolCall{fmt.Sprintf("echo %s >>/work/trail; %s", mark(i), call.command), call.result})
	}
	m.calls = append(m.calls, closing...)
	prefix := "/" + rand.Text()
	mockRoutes.Handle("POST "+prefix+"/v1/messages", m)
	// The gateway shows the host's loopback at its own address.
	env["ANTHROPIC_BASE_URL"] = strings.Replace(mock.URL, "127.0.0.1", "198.18.0.1", 1) + prefix
	env["ANTHROPIC_API_KEY"], env["DO_NOT_TRACK"] = "dummy", "1"
	return trial{
		egress: api.EgressAllow, env: env,
		setup: "echo 'def add(a, b): return a - b' >calc.py",
		job:   job, ready: m.holding.Load, forked: func() { close(m.released) },
		check: succeeded + " && cat trail calc.py", want: trail(len(repair)) + `def add\(a, b\): return a \+ b`,
		history: checkToolCalls,
	}
}

func mark(call int) string { return fmt.Sprint("call-", call+1) }

// trail returns what so many calls write.
func trail(calls int) (lines string) {
	for i := range calls {
		lines += mark(i) + "\n"
	}
	return lines
}

// checkToolCalls wants one step for each call, between checkpoints that differ by just that call.
func checkToolCalls(b box) {
	steps := must(server.Client.Steps(b.t.Context(), b.id, api.StepsQuery{}))(b.t).Items
	for i := range repair {
		found := slices.DeleteFunc(slices.Clone(steps), func(s api.Step) bool { return !strings.Contains(s.Command, mark(i)) })
		if len(found) != 1 || found[0].Kind != api.StepTool || found[0].ExitCode != 0 || found[0].Checkpoint != api.CheckpointStored {
			b.t.Errorf("%s: want one tool step with a checkpoint, got %+v", mark(i), found)
			continue
		}
		for calls, snapshot := range map[int]string{i: found[0].BeforeSnapshotID, i + 1: found[0].SnapshotID} {
			if got := b.readAt(snapshot, "/work/trail"); got != trail(calls) {
				b.t.Errorf("%s: the checkpoint %q holds the trail %q, want %q", mark(i), snapshot, got, trail(calls))
			}
		}
	}
	if b.t.Failed() {
		for _, s := range steps {
			b.t.Logf("step %d, %s: %.200q", s.Seq, s.Kind, s.Command)
		}
	}
}

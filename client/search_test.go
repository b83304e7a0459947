package client

import (
	"fmt"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
)

// TestSearch draws a history as three rows, with a column for the start and for each step.
func TestSearch(t *testing.T) {
	for name, tc := range map[string]struct {
		kinds        string // e: a command; t: a tool call; x: expired; =: shares the checkpoint before; _: and changed nothing
		memory, disk string // the check in each kind of fork: + passes, - fails, ? skips
		want         string // the last good and first bad steps
		maxChecks    int
	}{
		"the first step":                 {" eee", "+---", "", "0 1", 4},
		"the last step":                  {" eee", "+++-", "", "2 3", 4},
		"a long history":                 {" " + strings.Repeat("e", 1000), strings.Repeat("+", 700) + strings.Repeat("-", 301), "", "699 700", 12},
		"after a long setup":             {" eeeeeeeeeeeeeee", "-----------+----", "", "11 12", 16},
		"across expired steps":           {" exxee", "++++--", "", "1 4", 4},
		"across skipped steps":           {" eeeee", "++??-?", "", "1 4", 6},
		"a shared checkpoint":            {" ee=e", "++---", "", "1 3", 4},
		"before commands that only read": {" e_e__e", "+++----", "", "2 3", 4},
		"a last tool call":               {" et=", "++ -", "++--", "1 2", 4},
		"a tool call":                    {" etttee", "++   --", "+++----", "2 3", 7},
		"in a running command":           {" ettt", "++   ", "++++-", "3 4", 6},
		"the check needs memory":         {" ettee", "++  --", "------", "1 4", 5},
		"memory, and a setup":            {" ettettete", "--  +  - -", "----------", "4 7", 9},
		"memory, still running":          {" ett", "++  ", "----", "state", 4},
		"it never fails":                 {" ee", "+++", "", "state", 1},
		"it never passes":                {" " + strings.Repeat("e", 1000), strings.Repeat("-", 1001), "", "state", maxSeeks + 1},
		"nothing is kept":                {" xx", "+--", "", "state", 0},
	} {
		var line []api.Step
		for seq := 1; seq < len(tc.kinds); seq++ {
			step := api.Step{Seq: int64(seq), Kind: api.StepExec, ExecID: fmt.Sprint(seq + strings.IndexAny(tc.kinds[seq:], "ex=_")), SnapshotID: fmt.Sprint(seq), Checkpoint: api.CheckpointStored}
			switch tc.kinds[seq] {
			case 't':
				step.Kind = api.StepTool
			case 'x':
				step.Checkpoint = api.CheckpointExpired
			case '_':
				step.SnapshotID, step.BeforeSnapshotID = line[seq-2].SnapshotID, line[seq-2].SnapshotID
			case '=':
				step.SnapshotID = fmt.Sprint(seq - 1)
			}
			line = append(line, step)
		}
		checks := 0
		good, bad, err := newSearch(line, 0, false, func(seq int64, diskOnly bool) (verdict, error) {
			checks++
			mark := map[bool]string{false: tc.memory, true: tc.disk}[diskOnly][seq]
			v, ok := map[byte]verdict{'+': passed, '-': failed, '?': skipped}[mark]
			if !ok {
				t.Fatalf("%s: forked the memory of step %d, which is inside a command", name, seq)
			}
			return v, nil
		}).run()
		got := string(CauseOf(err))
		if err == nil {
			got = fmt.Sprint(good.seq, bad.blamed.Seq)
		}
		if got != tc.want || checks > tc.maxChecks {
			t.Errorf("%s: got %q in %d checks, want %q in at most %d", name, got, checks, tc.want, tc.maxChecks)
		}
	}
}

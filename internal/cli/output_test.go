package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

func TestRenderingForATerminal(t *testing.T) {
	noon := time.Date(2030, 1, 2, 12, 0, 0, 0, time.Local)
	for _, tc := range []struct {
		name   string
		result any
		want   string
	}{
		{
			"a list is a table, in which text cannot command the terminal",
			[]api.Sandbox{{
				ID: "sbx_1", State: api.Terminated, Cause: api.PolicyKilledTTL, Image: "py", VCPU: 2, MemGiB: 0.5,
				CreatedAt: noon, Labels: map[string]string{"b": "\x1b[2J\n!", "a": "1"},
			}},
			`
ID     STATE                           SOURCE  SHAPE            CREATED              LABELS
sbx_1  terminated (policy_killed_ttl)  py      2 vCPU, 0.5 GiB  2030-01-02 12:00:00  a=1 b= [2J !
`,
		},
		{
			"an object is its fields, without the empty ones",
			&api.Template{ID: "tpl_1", Name: "py", State: api.TemplateReady, BuildLog: "one\ntwo\n", CreatedAt: noon},
			`
id          tpl_1
name        py
state       ready
build_log   one
            two
created_at  2030-01-02 12:00:00
`,
		},
		{
			"nested fields are named in full",
			struct {
				Proof *api.TeardownProof `json:"proof,omitempty"`
				None  *api.TeardownProof `json:"none,omitempty"`
			}{Proof: &api.TeardownProof{CheckedAt: noon, Mounts: 1}},
			`
proof.verified_absent  false
proof.checked_at       2030-01-02 12:00:00
proof.processes        0
proof.mounts           1
proof.cgroups          0
`,
		},
	} {
		var got strings.Builder
		if err := render(&got, tc.result); err != nil || "\n"+got.String() != tc.want {
			t.Errorf("%s: got %v,\n%swant%s", tc.name, err, &got, tc.want)
		}
	}
}

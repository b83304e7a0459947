//go:build soak

package e2e

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// These are the steps of docs/cluster.md.
func TestBackupRestoresACluster(t *testing.T) {
	c, ctx, backup := emptyCluster(t), t.Context(), filepath.Join(t.TempDir(), "backup")
	postgres := func(program string, args ...string) {
		if out, err := exec.Command(program, append(args, "--dbname", c.Database)...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
	}
	c.Direct = true
	replica, node := must(c.AddReplica(ctx))(t), must(c.AddNode(ctx))(t)
	importSmallRoot(t, replica)
	b := box{must(replica.Client.Create(ctx, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyManual}))(t), t, replica.Client}
	pid := b.remember("saved")
	b.sh("echo before >/state")
	saved := b.snapshot()
	postgres("pg_dump", "--format", "custom", "--file", backup)
	b.sh("echo after >/state")
	b.snapshot()
	b.destroy()

	succeed(t, errors.Join(replica.Stop(), node.Stop(), node.Close()))
	c.Replicas, c.Database = nil, must(c.Postgres.NewDatabase())(t)
	defer replica.Close()
	postgres("pg_restore", "--no-owner", backup)
	b = adopt(t, must(c.AddReplica(ctx))(t).Client, b.Sandbox)
	must(c.AddNode(ctx))(t)
	b.event("moved", 1)
	b.recalls(pid, "saved")
	b.expect("cat /state", "before")
	equal(t, "the snapshots", b.listedIDs(), []string{saved})
	b.snapshot()
}

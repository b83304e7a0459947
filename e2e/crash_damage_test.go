package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// stash is a checkpoint with noise of its own in a file, which is found as it is in the store.
type stash struct {
	sandbox, snapshot, path string
	noise                   []byte
}

func newStash(t *testing.T, s *harness.Server, path string) stash {
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyManual})
	// Noise that was uploaded would linger in the agent's buffers, and be stored twice.
	b.sh("dd if=/dev/urandom of=" + path + " bs=4096 count=256")
	snapshot := b.snapshot()
	noise := []byte(b.get(path))
	b.destroy()
	return stash{b.ID, snapshot, path, noise}
}

// locate returns the pack that holds the middle of the noise, and where.
func (st stash) locate(t *testing.T, s *harness.Server) (path string, offset int) {
	for _, name := range stored(t, s, "packs") {
		path = filepath.Join(s.DataDir, "packs", name)
		if offset = bytes.Index(must(os.ReadFile(path))(t), st.noise[len(st.noise)/2:][:32]); offset >= 0 {
			return path, offset
		}
	}
	t.Fatalf("no pack holds %s", st.path)
	return "", 0
}

func TestDamageIsNeverRestored(t *testing.T) {
	t.Parallel()
	s := ownServer(t)
	whole := newStash(t, s, "/noise")
	harms := map[string]func(data []byte, at int) []byte{
		"a flipped bit": func(data []byte, at int) []byte { data[at] ^= 1; return data },
		"a truncation":  func(data []byte, at int) []byte { return data[:at] },
	}
	damaged := map[string]stash{}
	var strikes []func()
	for harm, do := range harms {
		for part, path := range map[string]string{"disk": "/noise", "memory": "/dev/shm/noise", "manifest": "/noise"} {
			st := newStash(t, s, path)
			damaged[harm+" in the "+part] = st
			file, at := filepath.Join(s.DataDir, "checkpoints", st.snapshot), 200
			if part != "manifest" {
				file, at = st.locate(t, s)
			}
			strikes = append(strikes, func() { succeed(t, os.WriteFile(file, do(must(os.ReadFile(file))(t), at), 0o600)) })
		}
	}
	succeed(t, s.Stop())
	for _, strike := range strikes {
		strike()
	}
	succeed(t, s.Restart())

	for name, st := range damaged {
		t.Run(name, func(t *testing.T) {
			refused(s.Client.ForkSnapshot(t.Context(), st.snapshot, api.Fork{}))(t, api.ProviderInfra)
			// Its disk alone may still be whole.
			f, err := s.Client.SnapshotFile(t.Context(), st.snapshot, api.SnapshotFileQuery{Path: "/noise"})
			if err == nil || st.path == "/noise" && client.CauseOf(err) != api.ProviderInfra {
				t.Errorf("reading its file: got %v, %v, want a refusal", f != nil, err)
			}
			for _, snap := range must(s.Client.VerifySnapshots(t.Context(), st.sandbox, api.LimitQuery{}))(t) {
				if snap.ID == st.snapshot {
					equal(t, "durable_verified", snap.DurableVerified, new(false))
				}
			}
		})
	}
	if out, err := s.Admin("verify"); err == nil {
		t.Errorf("verify found nothing: %s", out)
	}
	child := box{t: t, c: s.Client}.forkSnapshot(whole.snapshot)
	equal(t, "the whole checkpoint has its noise", child.get(whole.path) == string(whole.noise), true)
}

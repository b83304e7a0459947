//go:build soak

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// A sandbox changes files, a program and memory, and is rewound, forked and suspended
// at random, while the server collects and cools as fast as it can.
func TestRandomUseBesideCollection(t *testing.T) {
	s := startServer(t, harness.Options{Flags: []string{"--collect-every", "10ms"}})
	r := rand.New(rand.NewPCG(1, 2))
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: "per_exec", SnapshotRetention: new(5)})
	const digest = "cat /d/* /dev/shm/* | /d/sum"
	want, pinned := b.sh("mkdir /d; cp /usr/bin/sha1sum /d/sum; : > /dev/shm/0; "+digest), map[string]string{}
	for range 300 {
		ids := slices.Sorted(maps.Keys(pinned))
		switch n := r.IntN(20); {
		case n < 10:
			want = b.sh(fmt.Sprintf("dd if=%s of=%s/%d bs=3000 seek=%d count=%d conv=notrunc 2>/dev/null; %s",
				[]string{"/dev/urandom", "/bin/bash"}[r.IntN(2)], []string{"/d", "/dev/shm"}[r.IntN(2)], r.IntN(30), r.IntN(50), 1+r.IntN(100), digest))
		case n < 11:
			b.sh("cp /d/sum /new; mv /new /d/sum")
		case n < 14 || len(ids) == 0:
			id := b.snapshot()
			must(s.Client.Pin(t.Context(), id))(t)
			pinned[id] = want
		case n < 15:
			b.suspend()
			b.resume()
		case n < 18:
			id := ids[r.IntN(len(ids))]
			b.rewind(id)
			want = pinned[id]
		default:
			id := ids[r.IntN(len(ids))]
			fork := b.forkSnapshot(id)
			fork.expect(digest, pinned[id])
			fork.destroy()
		}
		if b.expect(digest, want); len(ids) > 12 {
			must(s.Client.Unpin(t.Context(), ids[0]))(t)
			delete(pinned, ids[0])
		}
	}
	must(s.Admin("verify"))(t)
	m := manifestOf(t, s, b.snapshot())
	t.Logf("%d packs in the last manifest; %d MiB stored", len(m.Packs), packBytes(t, s)>>20)
}

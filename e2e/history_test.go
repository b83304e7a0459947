package e2e

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// counter leaves a server running that holds random memory. Each "ask" returns
// how often it has been asked, and that memory's hash.
const counter = `
cat >/tmp/counter.py <<'END'
import hashlib, os, socket
held, asked = os.urandom(8 << 20), 0
server = socket.create_server(("127.0.0.1", 7000))
if os.fork(): os._exit(0)
while True:
    asked += 1
    with server.accept()[0] as c: c.sendall(f"{asked} {hashlib.sha256(held).hexdigest()}".encode())
END
python3 /tmp/counter.py`

func (b box) ask() (count int, hash string) {
	b.t.Helper()
	must(fmt.Sscan(b.sh(`bash -c 'cat </dev/tcp/127.0.0.1/7000'`), &count, &hash))(b.t)
	return count, hash
}

func (b box) expectCounter(count int, hash string) {
	b.t.Helper()
	gotCount, gotHash := b.ask()
	equal(b.t, "the counter", []any{gotCount, gotHash}, []any{count, hash})
}

func TestManyCycles(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.sh(counter)
	count, hash := b.ask()
	for i := range 15 {
		b.put("/round", strconv.Itoa(i))
		snap := b.snapshot()
		b.sh("pkill python3; rm /round /usr/bin/cat")
		if i%2 == 0 {
			b.suspend()
		}
		b.rewind(snap)
		b.suspend()
		b.resume()
		count++
		b.expectCounter(count, hash)
		b.expect("cat /round", strconv.Itoa(i))
	}
}

func TestTimeMovesOn(t *testing.T) {
	t.Parallel()
	b := boot(t)
	snap := b.snapshot()
	b.suspend()
	time.Sleep(2 * time.Second)
	for _, restore := range []func(){b.resume, func() { b.rewind(snap) }} {
		restore()
		before := time.Now()
		guest := time.UnixMilli(must(strconv.ParseInt(b.sh("date +%s%3N"), 10, 64))(t))
		if guest.Before(before.Add(-time.Second/2)) || guest.After(time.Now().Add(time.Second/2)) {
			t.Errorf("the guest's clock read %v at %v", guest, before)
		}
	}
}

func TestUnlinkedFilesAreExact(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.put("/holder.py", `
import os, socket, zlib
os.mkfifo("/fifo"); fifo = os.open("/fifo", os.O_RDWR); os.write(fifo, b"queued"); os.unlink("/fifo")
linked = os.open("/one", os.O_RDWR | os.O_CREAT); os.link("/one", "/two"); os.unlink("/one")
large = os.open("/large", os.O_RDWR | os.O_CREAT); os.unlink("/large")
block, want = os.urandom(1 << 20), 0
for i in range(1024):
    data = i.to_bytes(8, "big") + block[8:]
    os.write(large, data); want = zlib.crc32(data, want)
server = socket.create_server(("127.0.0.1", 7000))
if os.fork(): os._exit(0)
with server.accept()[0] as c:
    os.write(linked, b"through the unlinked name")
    got = 0
    for i in range(1024): got = zlib.crc32(os.pread(large, 1 << 20, i << 20), got)
    c.sendall(b"%s, %s, %r" % (os.read(fifo, 99), open("/two", "rb").read(), got == want))`)
	b.sh("python3 /holder.py")
	b.snapshot()
	// The pause goes with what is stored, and the file is not stored again.
	again := must(b.c.Snapshot(t.Context(), b.ID, ""))(t)
	if again.SizeBytes > 16<<20 {
		t.Errorf("a snapshot with nothing changed stored %d bytes", again.SizeBytes)
	}
	b.destroy()
	b.forkSnapshot(again.ID).expect(`bash -c 'cat </dev/tcp/127.0.0.1/7000'`, "queued, through the unlinked name, True")
}

func TestForksAreTheirOwnMachines(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{
		TemplateID: base, Env: map[string]string{"KEPT": "yes"}, Labels: map[string]string{"a": "parent", "b": "parent"},
	})
	b.sh(counter)
	_, hash := b.ask()
	forked := must(b.c.Fork(t.Context(), b.ID, api.Fork{Count: 5, Labels: map[string]string{"b": "child"}, TTLSeconds: 600}))(t)
	children := b.children(forked)
	random := map[string]bool{}
	for _, child := range children {
		equal(t, "lineage", []string{child.ParentID, child.SnapshotID}, []string{b.ID, forked.Snapshot})
		equal(t, "labels", child.Labels, map[string]string{"a": "parent", "b": "child"})
		equal(t, "TTL", math.Round(child.ExpiresAt.Sub(child.CreatedAt).Seconds()), 600)
		child.expectCounter(2, hash)
		child.expect("test ! -e /mine && echo $KEPT", "yes")
		child.put("/mine", child.ID)
		random[child.sh("head -c 16 /dev/urandom | od -An -tx1")] = true
	}
	equal(t, "distinct kernel random streams", len(random), len(children))
	b.expectCounter(2, hash)
	b.destroy()
	for _, child := range children {
		child.expect("cat /mine", child.ID)
	}
}

func TestRewindKeepsBranchesAndStaysInItsLineage(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, SnapshotPolicy: api.PolicyManual})
	mark := func(b box, name string) string {
		b.put("/mark", name)
		return b.snapshot()
	}
	root, left := mark(b, "root"), mark(b, "left")
	b.rewind(root)
	right := mark(b, "right")
	b.rewind(left)
	b.expect("cat /mark", "left")

	var tree [][2]string
	for _, s := range must(b.c.Snapshots(t.Context(), b.ID, api.LimitQuery{}))(t) {
		tree = append(tree, [2]string{s.ID, s.ParentID})
	}
	equal(t, "snapshots", tree, [][2]string{{root, ""}, {left, root}, {right, root}})

	child := b.forkSnapshot(right)
	child.rewind(root)
	child.expect("cat /mark", "root")
	refused(b.c.Rewind(t.Context(), child.ID, left))(t, api.WrongState)
	refused(b.c.Rewind(t.Context(), b.ID, mark(child, "child")))(t, api.WrongState)
	refused(b.c.Rewind(t.Context(), b.ID, "snap_unknown"))(t, api.NotFound)
	b.expect("cat /mark", "left")
}

func TestSuspendedSandbox(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-size", "0", "--parked", "0")
	b := create(t, s, api.CreateSandbox{Image: harness.Image, SnapshotPolicy: api.PolicyManual})
	pid := b.sh("sleep 1000 & echo $!")
	machine := descendants(t, s)
	if len(machine) == 0 {
		t.Fatal("a running sandbox has no processes")
	}
	b.suspend()
	b.suspend()
	eventually(t, "its processes are gone", func() bool { return gone(t, machine) && len(descendants(t, s)) == 0 })

	for range 2 {
		b.fork(1)[0].sh("kill -0 " + pid)
	}
	equal(t, "the parent's state", b.now().State, api.Suspended)
	for range 3 {
		b.resume()
		b.sh("kill -0 " + pid)
		b.suspend()
	}
	eventually(t, "only the forks' snapshot and the last suspend are stored", func() bool { return len(stored(t, s, "checkpoints")) == 2 })
}

package planetest

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

func testForksDiverge(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve("seen = []\ndef see(s): seen.append(s); print(s, end='', file=open('/seen', 'a'))")
	g.Ask("see('a')")
	first := g.Save()
	g.Ask("see('b')")
	left, right := g.Restore(first), g.Restore(first)
	left.Ask("see('l')")
	right.Ask("see('r')")
	grandchild := left.Restore(left.Save())
	left.End()
	for want, g := range map[string]*Guest{"ab": g, "ar": right, "al": grandchild, "a": g.Restore(first)} {
		g.WantAnswer("''.join(seen)", want)
		g.Want("cat /seen", want)
	}
}

func testOnlyChangesAreStored(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import hashlib, mmap, os
memory, noise = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE), open("/dev/urandom", "rb", 0)
noise.readinto(memory)
file = os.open("/file", os.O_RDWR | os.O_CREAT)
os.write(file, memory)
def change(at):
    part = memoryview(memory)[at << 20:][:1 << 20]
    noise.readinto(part)
    os.pwrite(file, part, at << 20)`)
	whole := g.Save()
	if whole.Stored < 128<<20 || whole.Resident < 64<<20 {
		t.Errorf("the first checkpoint stored %d bytes, with %d resident", whole.Stored, whole.Resident)
	}
	for _, g := range []*Guest{g, g.Restore(whole)} {
		g.Ask("change(7)")
		step := g.Save()
		if step.Stored < 2<<20 || step.Stored > 4<<20 {
			t.Errorf("changing 2 MiB stored %d bytes", step.Stored)
		}
		const digest = "hashlib.sha1(memory).hexdigest()"
		restored := g.Restore(step)
		restored.WantAnswer(digest, g.Ask(digest))
		restored.Want("sha1sum < /file | cut -c-40", g.Ask(digest))
	}
}

func testCheckpointWhileLoading(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import mmap, threading
def fresh():
    m = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)
    m.write(b"x" * len(m))
    return m
maps = [fresh() for _ in range(150)]
def recycle():
    while True: maps.insert(0, fresh()); maps.pop()
threading.Thread(target=recycle).start()`)
	for range 3 {
		m := g.Save()
		g.End()
		g = g.Restore(m)
	}
	g.WantAnswer("all(m[-1:] == b'x' for m in maps[:])", "True")
}

// testWaitsAreNotInterrupted calls the C library, since Python would retry.
func testWaitsAreNotInterrupted(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import ctypes, os, select, signal, struct, time
from concurrent.futures import ThreadPoolExecutor
c, buffer = ctypes.CDLL(None), lambda: ctypes.create_string_buffer(128)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.mkfifo("/fifo")
(r, w), poll, empty, semaphore = os.pipe(), select.epoll(), select.epoll(), c.semget(0, 1, 0o600)
poll.register(r)
def timed():
    began = time.monotonic()
    return c.epoll_wait(empty.fileno(), buffer(), 1, 1500) == 0 and time.monotonic() - began >= 1.5
waits = [ThreadPoolExecutor().submit(f) for f in (
    lambda: c.open(b"/fifo", 0) > 0,
    lambda: c.epoll_wait(poll.fileno(), buffer(), 1, -1) == 1,
    lambda: c.epoll_wait(poll.fileno(), buffer(), 1, 600_000) == 1,
    lambda: c.semop(semaphore, struct.pack("Hhh", 0, -1, 0), 1) == 0,
    lambda: c.sigwaitinfo(struct.pack("16Q", 1 << signal.SIGUSR1 - 1, *[0] * 15), buffer()) == signal.SIGUSR1,
    timed)]
def finish():
    os.open("/fifo", os.O_RDWR); os.write(w, b"x"); os.kill(os.getpid(), signal.SIGUSR1)
    c.semop(semaphore, struct.pack("Hhh", 0, 1, 0), 1)
    return {wait.result() for wait in waits}
time.sleep(0.1)`)
	g.Save()
	for _, g := range []*Guest{g.Restore(g.Save()), g} {
		g.WantAnswer("finish()", "{True}")
	}
}

func testTransfersAreNotCutShort(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(program(t, "transfers.py"))
	g.Save()
	g.WantAnswer("advance()", "None")
	g.Save()
	for _, g := range []*Guest{g.Restore(g.Save()), g} {
		g.WantAnswer("finish()", "[]")
	}
}

func testDiskOnly(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import mmap, os
file = open("/mapped", "w+b")
file.truncate(5)
mmap_ = mmap.mmap(file.fileno(), 5)
mmap_[:] = b"dirty"
gone = open("/gone", "wb")
gone.write(bytes(64 << 20))
os.unlink("/gone")`)
	const used = "df --output=used -m / | tail -1"
	before, _ := strconv.Atoi(g.Sh(used))
	m := g.Try(plane.CheckpointOptions{DiskOnly: "a reason"})
	if m.Memory != nil || m.NoMemory != "a reason" {
		t.Errorf("got memory %v, because %q", m.Memory, m.NoMemory)
	}
	g.WantAnswer("mmap_[:]", "b'dirty'")
	booted := g.Restore(m)
	booted.Want("cat /mapped; ! pgrep python", "dirty")
	if after, _ := strconv.Atoi(booted.Sh(used)); after > before-60 {
		t.Errorf("%d MiB were in use with a deleted file open, and %d after a boot", before, after)
	}
}

func testMachineOutlivesItsCheckpoint(t *testing.T, p plane.Plane) {
	store, _ := Image(t)
	g := Boot(t, p)
	sum := g.Sh("head -c 8M /dev/urandom | tee /dev/shm/a /b | cksum")
	m := g.Save()
	g.End()
	fork := g.Restore(m)
	Check(t, store.Delete(m.ID))
	later := fork.Save()
	fork.End()
	last := g.Restore(later)
	last.Want("cksum < /dev/shm/a; cksum < /b", sum+"\n"+sum)

	last.End()
	Check(t, store.Delete(later.ID))
	for _, span := range later.Packs[len(later.Packs)-3:] {
		if n := store.Packs.Holders(span.ID); n != 0 {
			t.Errorf("pack %s still has %d holders", span.ID, n)
		}
	}
}

func testRefusedCheckpoints(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	m := g.Save()
	g.End()
	refused := func(from *history.Manifest, want error) {
		t.Helper()
		if _, err := p.Start(t.Context(), plane.Spec{Shape: Shape, From: from}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	foreign := *m
	foreign.Memory = new(*m.Memory)
	foreign.Memory.Runtime = "another"
	refused(&foreign, plane.ErrIncompatible)
	*foreign.Memory = *m.Memory
	foreign.Memory.CPUFeatures += " unheard_of"
	refused(&foreign, plane.ErrIncompatible)

	time.Sleep(20 * time.Millisecond) // so that the file's time of change differs
	file, err := os.OpenFile(filepath.Join(shared.dir, "packs", m.Memory.Pages.Pack.String()), os.O_WRONLY, 0)
	Check(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("damage"), 3*pack.BlockSize)
	Check(t, err)
	refused(m, pack.ErrDamaged)
}

func testDeletedButOpen(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import os, socket
os.mkdir("/d"); os.chdir("/d")
os.mkfifo("fifo"); fifo = os.open("fifo", os.O_RDWR); os.write(fifo, b"queued")
linked = os.open("one", os.O_RDWR | os.O_CREAT); os.link("one", "/two")
big = os.open("big", os.O_RDWR | os.O_CREAT); os.pwrite(big, b"end", 1 << 36)
os.symlink("target", "link"); link = os.open("link", os.O_PATH | os.O_NOFOLLOW)
bound = socket.socket(socket.AF_UNIX); bound.bind("socket"); bound.listen()
near = socket.socket(socket.AF_UNIX); near.connect("socket"); near.send(b"waiting")
os.system("cp /bin/sleep running; ./running 1000 & until [ /proc/$!/exe -ef running ]; do sleep 0.01; done; rm -r /d")`)
	restored := g.Restore(g.Save())
	restored.WantAnswer("os.read(fifo, 9), os.pread(big, 9, 1 << 36), os.readlink('', dir_fd=link), bound.accept()[0].recv(9)",
		"(b'queued', b'end', 'target', b'waiting')")
	restored.Ask("os.write(linked, b'one file')")
	restored.Want("cat /two; pgrep -c running", "one file1")
}

func testConnections(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import fcntl, socket, sqlite3
server = socket.create_server(("::", 8000), family=socket.AF_INET6, dualstack_ipv6=True)
pairs = [(socket.create_connection((host, 8000)), server.accept()[0]) for host in ("127.0.0.1", "::1", "198.18.0.2")]
own = socket.create_server(("198.18.0.2", 8001))
pairs += [(socket.create_connection(("198.18.0.2", 8001)), own.accept()[0]) for _ in range(20)]
for near, _ in pairs: near.send(b"a")
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(("127.0.0.1", 53)); udp.sendto(b"u", ("127.0.0.1", 53))
def talk(): return [(near.send(b"b"), far.recv(2, socket.MSG_WAITALL))[1] for near, far in pairs]
lock = open("/lock", "w"); fcntl.flock(lock, fcntl.LOCK_EX)
db = sqlite3.connect("/db"); db.executescript("pragma journal_mode=wal; create table t(x); insert into t values(1)")`)
	for _, g := range []*Guest{g.Restore(g.Restore(g.Save()).Save()), g.Restore(g.Save()), g} {
		g.WantAnswer("set(talk()), udp.recv(9)", "({b'ab'}, b'u')")
		g.WantAnswer("socket.create_connection(('localhost', 8000)).send(b'new')", "3")
		g.Want("flock -n /lock true || sqlite3 /db 'insert into t values(2); select sum(x) from t'", "3")
		g.WantAnswer("db.execute('select count(*) from t').fetchone()", "(2,)")
	}
}

// testNestedNetwork allows a plane to leave memory out, but not to harm the guest.
func testNestedNetwork(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Sh(detach(`exec unshare -Urn sh -c 'ip link set lo up; exec python3 -m http.server'`) + " echo $! > /pid")
	const fetch = "nsenter -U -n --preserve-credentials -t $(cat /pid) curl -sfo /dev/null 127.0.0.1:8000"
	g.Sh(until(fetch))
	m := g.Try(plane.CheckpointOptions{})
	g.Sh(fetch)
	if restored := g.Restore(m); m.Memory != nil {
		restored.Sh(fetch)
	} else if !strings.Contains(m.NoMemory, "namespace") {
		t.Errorf("the reason for no memory is %q", m.NoMemory)
	}
	g.Sh("kill $(cat /pid); " + until("! test -e /proc/$(cat /pid)") + "sleep 0.2")
	g.Save()
}

func testTimeAndEntropy(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve("import os, time\nbegan = time.monotonic()")
	m := g.Save()
	time.Sleep(300 * time.Millisecond)
	seen := map[string]bool{}
	for range 3 {
		before := time.Now()
		fork := g.Restore(m)
		now, _ := strconv.ParseInt(fork.Ask("time.time_ns()"), 10, 64)
		if at := time.Unix(0, now); at.Before(before.Add(-50*time.Millisecond)) || time.Until(at) > 50*time.Millisecond {
			t.Errorf("the guest's clock says %v, at about %v", at, before)
		}
		fork.WantAnswer("time.monotonic() > began", "True")
		seen[fork.Ask("os.urandom(16)")] = true
	}
	if len(seen) != 3 {
		t.Errorf("forks drew the same random bytes: %v", seen)
	}
}

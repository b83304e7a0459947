package planetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

func testShape(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	m := g.Save()
	for _, shape := range []plane.Shape{Shape, {VCPU: 1, Memory: 128 << 20, Disk: 64 << 20, Processes: 32}, {VCPU: 12, Memory: 8 << 30, Disk: 8 << 30, Processes: 512}} {
		g := Start(t, p, plane.Spec{Shape: shape, From: m})
		g.Want(`echo $(nproc) $(grep -c ^processor /proc/cpuinfo) $(getconf _NPROCESSORS_ONLN) $(free -m | awk '/Mem/ { print $2 }')`,
			fmt.Sprint(shape.VCPU, shape.VCPU, shape.VCPU, shape.Memory>>20))
		g.Want("echo $(df -m --output=avail / /dev/shm | tail -2)", fmt.Sprint(shape.Disk>>20, shape.Memory>>21))
		m = g.Save()
	}
}

func testMemoryLimit(t *testing.T, p plane.Plane) {
	_, image := Image(t)
	killed, shape := make(chan string, 16), Shape
	shape.Memory, shape.Disk, shape.Processes = 192<<20, 1<<30, 32
	g := Start(t, p, plane.Spec{Shape: shape, From: image, OnOOM: func(name string) {
		select {
		case killed <- name:
		default:
		}
	}})
	g.Serve(`
import mmap
kept, file = b"k" * (20 << 20), open("/zeros", "w+b")
for _ in range(400): file.write(bytes(1 << 20))
mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
mapped[0]`)
	g.Ask("open('/big', 'wb', 0).write(mapped)")
	for name, line := range map[string]string{
		"python3": `exec python3 -c 'hog = [b"x" * (1 << 20) for _ in range(4096)]'`,
		"tail":    "exec tail /dev/zero",
		"dd":      "exec dd if=/dev/zero of=/dev/null bs=1800M",
	} {
		if out, code := g.Run(guest.Command{Line: line}); code != 137 {
			t.Fatalf("%s ended with %d: %s", name, code, out)
		}
		if got := <-killed; got != name || len(killed) > 0 {
			t.Errorf("%s and %d more were killed, want %s", got, len(killed), name)
		}
	}
	// Neither files nor their mappings count, since they can be written back.
	g.Python(`
import mmap
with open("/big", "w+b") as f:
    f.truncate(400 << 20)
    m = mmap.mmap(f.fileno(), 0)
    for _ in range(400): m.write(b"x" * (1 << 20))
    assert m.find(b"\0", 0) < 0`)
	g.Restore(g.Save()).WantAnswer("len(kept)", fmt.Sprint(20<<20))
}

func testProcessLimit(t *testing.T, p plane.Plane) {
	_, image := Image(t)
	shape := Shape
	shape.Memory = 2 << 30 // gVisor copies on write by 2 MiB, so each fork takes about 4
	g := Start(t, p, plane.Spec{Shape: shape, From: image})
	g.Python(fmt.Sprintf(`
import os, signal
try:
    for count in range(1000):
        if os.fork() == 0:
            os.closerange(0, 3)
            signal.pause()
except BlockingIOError:
    pass
assert %[1]d - 16 < count < %[1]d, count`, Shape.Processes))
	full := g.Restore(g.Save())
	full.Sh("exec pkill python3")
	full.Want(until("! pgrep python3 >/dev/null")+"echo free | cat", "free")
}

func testDiskLimit(t *testing.T, p plane.Plane) {
	_, image := Image(t)
	shape := Shape
	shape.Disk = 32 << 20
	g := Start(t, p, plane.Spec{Shape: shape, From: image})
	if out, _ := g.Run(guest.Command{Line: "cat /dev/zero > /full"}); !strings.Contains(out, "No space left") {
		t.Errorf("filling the disk gave %q", out)
	}
	full := g.Restore(g.Save())
	full.Want("echo $(($(stat -c %s /full) + 500000 >> 20)); rm /full; head -c 30M /dev/zero > /again", "32")
}

package planetest

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// SharedMemory holds a plane whose forks share memory to that, and to the results of
// a machine that has its own. held returns the bytes of memory that the host holds for
// the plane's machines alone.
func SharedMemory(t *testing.T, p plane.Plane, held func() int64) {
	const size = 136 << 20
	parent := Boot(t, p)
	parent.Serve(program(t, "sharing.py"))
	before, base := parent.Ask("digest()"), parent.Save()

	t.Run("reading and checkpointing copy nothing", func(t *testing.T) {
		alone := held()
		fork := parent.Restore(base)
		defer fork.End()
		fork.WantAnswer("digest()", before)
		fork.WantAnswer("child('digest()')", before)
		again := fork.Save()
		if own := held() - alone; own > size/4 || again.Stored > size/16 || again.Resident < size {
			t.Errorf("the fork holds %d bytes, and its checkpoint stored %d of %d", own, again.Stored, again.Resident)
		}
		usage, err := fork.Usage()
		Check(t, err)
		if seen, _ := strconv.Atoi(fork.Ask("used_by_sysinfo()")); usage.Memory < size || seen < size {
			t.Errorf("the fork uses %d bytes, and sees %d in use", usage.Memory, seen)
		}
		fork.WantAnswer("fresh_is_zero()", "True")
	})

	// Each round restores the last one's fork. The parent does the same work, and is never restored.
	from := base
	for round, work := range []string{"change(%[1]d), speckle(%[1]d)", "race(%d)", "digest(), child('digest()'), change(%d)", "digest(), child('change(%d)')"} {
		work = fmt.Sprintf(work, round)
		fork := parent.Restore(from)
		const both = "digest(), child('digest()')"
		fork.WantAnswer(work, parent.Ask(work))
		want := parent.Ask(both)
		from = fork.Save()
		fork.WantAnswer(both, want)
		fork.End()
		restored := parent.Restore(from)
		restored.WantAnswer(both, want)
		restored.End()
	}
	parent.Restore(base).WantAnswer("digest()", before)
}

// FreedPagesAreZero frees pages of a memory that is large enough to be tracked sparingly,
// and reads them again, which no tracker of writes sees.
func FreedPagesAreZero(t *testing.T, p plane.Plane) {
	g := Boot(t, p)
	g.Serve(`
import mmap, time, zlib
memory = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
memory.write(b"x" * len(memory))
def free(at):
    memory.madvise(mmap.MADV_DONTNEED, at << 20, 2 << 20)
    time.sleep(0.1)  # for the host to have them back
    return zlib.crc32(memory)`)
	g.Save()
	for i, then := range []string{"0", "open('/proc/meminfo').read()"} {
		g.Ask(fmt.Sprintf("free(%d), %s", 8+8*i, then))
		restored := g.Restore(g.Save())
		restored.WantAnswer("zlib.crc32(memory)", g.Ask("zlib.crc32(memory)"))
		restored.End()
	}
}

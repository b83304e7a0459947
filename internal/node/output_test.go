package node

import (
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfOutputGivesWayToOtherWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(lull)
		w, chunk := paced{inOrder{io.Discard}, l, l.hold()}, make([]byte, bulkRate/128)
		want := func(when string, off int64, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if n, err := w.WriteAt(chunk, off); n != len(chunk) || err != nil || time.Since(began) != wait {
				t.Errorf("%s: wrote %d in %v, want a wait of %v: %v", when, n, time.Since(began), wait, err)
			}
		}
		const slow = time.Second / 128
		want("at first", 0, 0)
		want("as it lets go of its own hold", bulkOutput, slow)
		time.Sleep(bulkLinger)
		want("alone", bulkOutput, 0)

		release := l.hold()
		want("a little, beside other work", bulkOutput-1, 0)
		want("beside other work", bulkOutput, slow)
		release()
		want("just after that", bulkOutput, slow)
		time.Sleep(bulkLinger)
		want("alone again", bulkOutput, 0)
	})
}

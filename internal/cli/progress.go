package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// redraw is the time between two states of a progress line. Work that takes
// less shows none.
const redraw = 200 * time.Millisecond

// meter counts the bytes written to it.
type meter struct {
	total int64 // 0 if unknown
	done  atomic.Int64
}

func (m *meter) Write(p []byte) (int, error) {
	m.done.Add(int64(len(p)))
	return len(p), nil
}

func (m *meter) String() string {
	done := m.done.Load()
	switch {
	case m.total > 0:
		return fmt.Sprintf("%v of %v (%d%%), ", size(done), size(m.total), 100*done/m.total)
	case done > 0:
		return fmt.Sprintf("%v, ", size(done))
	}
	return ""
}

// progress runs work. If stderr is a terminal, a line there meanwhile shows the
// time taken and the bytes that work has written to its meter.
func progress[T any](doing string, total int64, work func(*meter) (T, error)) (T, error) {
	m := &meter{total: total}
	if !isTerminal(os.Stderr) {
		return work(m)
	}
	finished := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { m.draw(doing, finished) })
	defer drawing.Wait()
	defer close(finished)
	return work(m)
}

// draw uses no escape sequences, which not every Windows console knows.
func (m *meter) draw(doing string, finished <-chan struct{}) {
	ticker := time.NewTicker(redraw)
	defer ticker.Stop()
	start, width := time.Now(), 0
	for {
		select {
		case <-ticker.C:
			line := fmt.Sprintf("%s: %v%.1fs", doing, m, time.Since(start).Seconds())
			width = max(width, len(line))
			fmt.Fprintf(os.Stderr, "\r%-*s", width, line)
		case <-finished:
			if width > 0 {
				fmt.Fprintf(os.Stderr, "\r%s\r", strings.Repeat(" ", width))
			}
			return
		}
	}
}

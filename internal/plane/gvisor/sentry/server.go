package sentry

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// serve handles commands. If the server dies while the machine is claimed, the
// guest stands still until another server comes to checkpoint it.
func (s *sentry) serve() error {
	var stop sync.Once
	handle := func(c command) (reply, error) {
		if s.gpu != nil {
			return s.handleWithGPU(c)
		}
		return s.handle(c)
	}
	return s.server.Serve(handle, func() {
		stop.Do(s.kernel.TaskSet().BeginExternalStop)
		if s.frozen != nil {
			_, _ = s.thaw()
		}
	})
}

// rejoin introduces a new server, which has none of the pages yet. It answers with the memory.
func (s *sentry) rejoin() (r reply, err error) {
	s.memory.AwaitLoad()
	s.tracker.Reset()
	memory, err := unix.Dup(ipc.MemoryFD)
	if err == nil {
		r.File = os.NewFile(uintptr(memory), "memory")
	}
	return r, err
}

// answer handles a query, beside any command.
func (s *sentry) answer(q ipc.Message[ipc.Query]) (a ipc.Message[ipc.Answer], _ error) {
	switch q.Body.Op {
	case ipc.Measure:
		s.processes.reapers.hear()
		s.processes.flush()
		a.Body.Usage = s.usage()
	case ipc.Hold:
		s.processes.hold(q.Body.On)
	case ipc.Throttle:
		s.gpu.throttle(s.kernel, q.Body.On)
	case ipc.MeasureDevice:
		a.Body.Device = s.gpu.usage()
	case ipc.Claim:
		s.server.Claimed.Store(q.Body.On)
	}
	return a, nil
}

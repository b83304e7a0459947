package driver

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// origin is what a machine was started from, and on.
type origin struct {
	Launch
	Shape  plane.Shape
	From   *history.Manifest
	Gained []pack.Span // the agent's, if it was booted
}

// saver is a machine's stored data: what it may read, and its checkpoints.
// Its captures and its close do not overlap.
type saver struct {
	origin
	history *history.Store
	call    func(ipc.Command) (ipc.Message[ipc.Reply], error)
	memory  io.ReaderAt

	inherited   []pack.Span
	releaseFrom func()
	diskLog     *pack.Writer
	mounted     atomic.Pointer[[]mounted]
	pageLog     *pack.Writer // nil, with the next two, until a checkpoint has memory
	reader      *pack.Reader
	recorder    recorder

	backlog    chan struct{} // a token for each checkpoint that is not durable yet
	committing sync.WaitGroup
	previous   chan struct{} // closed when the latest capture is durable, or has failed

	// These belong to the commit whose turn it is.
	releaseDisk, releaseMemory func()
}

// recorder is a pages.Recorder or, for a virtual machine, a pages.Patcher.
type recorder interface {
	Store([]pages.Range) error
	Stale([]pages.Range) ([]int64, error)
	Freeze(state []byte) (stateRef, root pack.Ref, size int64, err error)
}

// maxBacklog bounds how far a machine's checkpoints run ahead of the host's disk.
const maxBacklog = 16

func newSaver(store *history.Store, o origin, diskLog *pack.Writer, call func(ipc.Command) (ipc.Message[ipc.Reply], error)) *saver {
	s := &saver{
		origin: o, history: store, call: call, diskLog: diskLog,
		inherited: slices.Concat(o.From.Packs, o.Gained), releaseFrom: store.Hold(o.From),
		backlog: make(chan struct{}, maxBacklog), previous: make(chan struct{}),
		releaseDisk: func() {}, releaseMemory: func() {},
	}
	close(s.previous)
	store.Packs.Retain(o.Gained...)
	return s
}

// readMemory says where the guest's memory begins.
func (s *saver) readMemory(file *os.File, at int64) {
	s.memory = io.NewSectionReader(file, at, pages.Everything.Len)
}

// close follows the end of the machine.
func (s *saver) close() (err error) {
	s.committing.Wait()
	if s.pageLog != nil {
		err = errors.Join(s.reader.Close(), s.pageLog.Close())
	}
	err = errors.Join(err, s.diskLog.Close(), s.closeMounts())
	s.releaseDisk()
	s.releaseMemory()
	s.releaseFrom()
	s.history.Packs.Release(s.Gained...)
	return err
}

// maxLogSize allows for a guest that fills its disk, and rewrites its image too,
// on both sides of the commit that comes before a checkpoint's pause.
func (s *saver) maxLogSize(log *pack.Writer, room int64) int64 {
	return log.Sealed().Size + int64(len(s.backlog)+1)*2*room + 64<<20
}

// rootRoom is the most that the root disk can hold.
func (s *saver) rootRoom() int64 { return s.Shape.Disk + s.From.Disk.Used }

// overflows reports whether the kernel has written more than a disk's limit allows.
func (s *saver) overflows() bool {
	over := func(log *pack.Writer, room int64) bool {
		info, err := log.File.Stat()
		return err == nil && info.Size() > s.maxLogSize(log, room)
	}
	return over(s.diskLog, s.rootRoom()) || slices.ContainsFunc(s.mounts(), func(d mounted) bool { return d.log != nil && over(d.log, d.room()) })
}

// serveEvents hands the kernel its packs, and passes on its news, until it is gone.
func (s *saver) serveEvents(socket *os.File, spec plane.Spec) {
	_ = ipc.NewConn[ipc.Event, struct{}](socket).Serve(func(m ipc.Message[ipc.Event]) (answer ipc.Message[struct{}], err error) {
		m.File.Close()
		switch e := m.Body; {
		case e.OpenPack != 0:
			answer.File, err = s.history.Packs.OpenPart(e.OpenPack, e.Part, s.readable())
		case len(e.Processes) > 0 && spec.OnProcesses != nil:
			events := e.Processes[:min(len(e.Processes), ipc.MaxEvents)]
			for i := range events {
				events[i].Argv = plane.CutArgv(events[i].Argv, plane.MaxArgv)
			}
			spec.OnProcesses(events)
		case len(e.Processes) == 0 && spec.OnOOM != nil:
			spec.OnOOM(plane.CutText(e.Killing, 64))
		}
		return answer, err
	})
}

package sentry

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// frozen is a checkpoint between its Freeze and its Thaw.
type frozen struct {
	since  time.Time
	err    error
	copied chan struct{} // closed when the server has the pages
	saved  chan struct{} // closed when the rest is set

	objects  buffer // the kernel's
	layout   []byte // of the memory file
	noMemory error
}

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

// smallRound is few enough bytes to copy while the guest stands still.
const smallRound = 2 << 20

// collect lists the changed pages of a guest that may be running, so that the
// server can copy most of them before it stops. It lists none if there are few.
func (s *sentry) collect() ([]pages.Range, error) {
	if s.network.hasNested() { // so the checkpoint will have no memory
		return nil, nil
	}
	s.memory.AwaitLoad()
	return s.tracker.Collect(smallRound)
}

// freeze stops the guest, and lists its changed pages. The server copies them
// while the kernel's objects are being saved.
func (s *sentry) freeze(diskOnly bool) (r ipc.Reply, err error) {
	// All this would otherwise be done while the guest stands still.
	if !diskOnly {
		s.memory.AwaitLoad()
	}
	calm()
	s.trimDisks()
	err = s.commitDisks(new(ipc.Reply))

	s.busy.Lock()
	f := &frozen{since: time.Now(), copied: make(chan struct{}), saved: make(chan struct{})}
	s.frozen = f
	s.pause()
	s.processes.checkpointed()
	if f.err = cmp.Or(err, s.flushDisks(diskOnly)); f.err != nil || diskOnly {
		close(f.saved)
		return r, f.err
	}
	listed := make(chan ipc.Reply, 1)
	take := func(layout memfile.Layout) (*pages.Set, error) {
		settled, err := s.tracker.Settle(layout)
		listed <- ipc.Reply{Changed: settled.Changed, Saved: settled.Present, Absent: s.memory.Unloaded()}
		<-f.copied // gVisor restarts its clock next, which writes to the guest's memory
		return settled.Filled, err
	}
	go func() {
		defer close(f.saved)
		f.noMemory = s.saveKernel(f, take)
	}()
	select {
	case r = <-listed:
	case <-f.saved:
	}
	return r, nil
}

func (s *sentry) saveKernel(f *frozen, take func(memfile.Layout) (*pages.Set, error)) (err error) {
	if s.network.hasNested() {
		return errors.New("a nested network namespace is in use")
	} else if err := keepBridges(s.network.root()); err != nil {
		return err
	}
	k, ctx := s.kernel, s.kernel.SupervisorContext()
	k.ReceiveTaskStates()
	defer k.BeforeResume(ctx)
	if f.layout, err = s.memory.Save(k, &f.objects, take); err != nil {
		return fmt.Errorf("the kernel could not be saved: %w", err)
	}
	return nil
}

// thaw completes the checkpoint, and lets the guest go on.
func (s *sentry) thaw() (r reply, err error) {
	f := s.frozen
	close(f.copied)
	<-f.saved
	if err = f.err; err == nil {
		err = s.commitDisks(&r.Body)
	}
	s.unpause()
	r.Body.Paused, s.frozen = time.Since(f.since), nil
	s.busy.Unlock()
	s.processes.flush()

	if f.noMemory != nil {
		r.Body.NoMemory, _, _ = strings.Cut(f.noMemory.Error(), "\n")
	} else if f.objects.Len() > 0 {
		size := binary.LittleEndian.AppendUint64(nil, uint64(len(f.layout)))
		r.Data = s2.EncodeBetter(nil, slices.Concat(size, f.layout, f.objects.Bytes()))
	}
	return r, err
}

// splitState undoes what thaw does to a saved kernel.
func splitState(stored []byte) (layout, objects []byte, err error) {
	state, err := s2.Decode(nil, stored)
	if err != nil {
		return nil, nil, err
	}
	size := binary.LittleEndian.Uint64(state)
	return state[8:][:size], state[8+size:], nil
}

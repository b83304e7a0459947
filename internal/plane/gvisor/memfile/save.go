package memfile

import (
	"bytes"
	"io"

	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
)

// Save writes the objects of k, which is paused, and returns the layout of its memory.
// Meanwhile it calls take, during which no page changes. That returns the pages that
// a restore needs, beside those that are counted.
//
// gVisor is given an empty file to save in place of this one. It would load every
// absent page, and seek through all the others.
func (f *File) Save(k *kernel.Kernel, objects io.WriteCloser, take func(Layout) (*pages.Set, error)) ([]byte, error) {
	f.StartEvictions()
	f.WaitForEvictions()
	f.MarkSavable()
	k.SetMemoryFile(f.standIn)
	defer k.SetMemoryFile(f.MemoryFile)

	var (
		empty  buffer
		layout []byte
	)
	sink := &noPages{finalize: func() error {
		f.AwaitRelease()
		l := f.Layout()
		filled, err := take(l)
		if err == nil {
			layout, err = l.encode(filled)
		}
		return err
	}}
	if err := k.SaveTo(k.SupervisorContext(), objects, &empty, sink, false, true, nil, vfs.PrepareSaveOptions{}, nil); err != nil {
		return nil, err
	}
	_, rest := cutRecord(empty.Bytes())
	return append(layout, rest...), nil
}

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

// noPages is a stateio.AsyncWriter for a file that has nothing to write.
type noPages struct {
	stateio.AsyncWriter
	finalize func() error
}

func (*noPages) NeedRegisterSourceFD() bool { return false }
func (*noPages) MaxWriteBytes() uint64      { return pages.Size }
func (*noPages) MaxRanges() int             { return 1 }
func (*noPages) MaxParallel() int           { return 1 }
func (*noPages) Reserve(uint64)             {}
func (n *noPages) Finalize() error          { return n.finalize() }
func (*noPages) Close() error               { return nil }

package node

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node/spool"
)

func spoolKey(sandbox, exec string, stream guest.Stream) spool.Key {
	if stream == guest.Stdout {
		return spool.Key{Sandbox: sandbox, Stream: exec + ".stdout"}
	}
	return spool.Key{Sandbox: sandbox, Stream: exec + ".stderr"}
}

// Output returns what a command wrote, from offset on, also after its sandbox
// has ended. With follow, the reader waits for more until the command ends.
func (n *Node) Output(ctx context.Context, sandbox, exec string, stream guest.Stream, offset int64, follow bool) (io.ReadCloser, error) {
	if err := checkIDs(sandbox, exec); err != nil {
		return nil, err
	}
	if offset < 0 {
		return nil, api.Errorf(api.Validation, "an offset cannot be negative")
	}
	return n.spool.ReadAnywhere(ctx, spoolKey(sandbox, exec, stream), offset, follow)
}

// OutputSize returns how many bytes of each stream of a command are kept so far.
func (n *Node) OutputSize(sandbox, exec string) (size [2]int64) {
	if checkIDs(sandbox, exec) == nil {
		for i := range size {
			size[i] = n.spool.Size(spoolKey(sandbox, exec, guest.Stream(i)))
		}
	}
	return size
}

// fetchOutput brings here what commands in flight have written on other nodes.
// Without that they go on all the same, with their output cut.
func (n *Node) fetchOutput(sandbox string, running []RunningExec) {
	for _, r := range running {
		for _, stream := range []guest.Stream{guest.Stdout, guest.Stderr} {
			if err := n.spool.Fetch(context.Background(), spoolKey(sandbox, r.ID, stream)); err != nil {
				slog.Warn("a command's earlier output was not fetched", "exec", r.ID, "error", err)
			}
		}
	}
}

// MirrorOutput passes the node's spool to what is to be its Remote. It comes before any sandbox.
func (n *Node) MirrorOutput(mirror func(*spool.Store)) { mirror(n.spool) }

// RemoveOutput deletes the output of every command of a sandbox that has ended.
func (n *Node) RemoveOutput(sandbox string) error {
	if err := checkIDs(sandbox); err != nil {
		return err
	}
	return n.spool.Remove(sandbox)
}

// SweepOutput deletes the output of each sandbox that keep does not want.
func (n *Node) SweepOutput(keep func(sandbox string) (bool, error)) error {
	sandboxes, err := n.spool.Sandboxes()
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes {
		wanted, err := keep(sandbox)
		if err == nil && !wanted {
			err = n.spool.Discard(sandbox)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const (
	// Beyond bulkOutput a stream gets bulkRate bytes a second while others wait for the node,
	// and for bulkLinger more, in which the checkpoint after a short command is taken.
	bulkOutput, bulkRate = 16 << 20, 32 << 20
	bulkLinger           = 50 * time.Millisecond
)

// paced is a command's output, a flood of which gives way to other work. A low CPU weight
// does not see to that: the flood wakes threads on every core, the server's among them.
type paced struct {
	to      io.WriterAt
	lull    *lull
	release func() // the command's own hold
}

func (w paced) WriteAt(b []byte, off int64) (int, error) {
	if off >= bulkOutput {
		if w.release(); !w.lull.lasted(bulkLinger) {
			time.Sleep(time.Duration(len(b)) * time.Second / bulkRate)
		}
	}
	return w.to.WriteAt(b, off)
}

// inOrder takes a stream that is never replayed, so that offsets say nothing.
type inOrder struct{ io.Writer }

func (w inOrder) WriteAt(b []byte, _ int64) (int, error) { return w.Write(b) }

package plane

import (
	"strings"
	"time"
)

// MaxHold is the longest that a process waits for a checkpoint.
const MaxHold = 2 * time.Second

// AgentPID is the agent's process. Its children are the API's commands, and orphans.
const AgentPID = 1

// MaxArgv bounds the bytes of a ProcessEvent's arguments, beyond which they are cut.
const MaxArgv = 4 << 10

// CutArgv returns the part of argv that fits in limit bytes, as valid UTF-8.
func CutArgv(argv []string, limit int) (cut []string) {
	for ; len(argv) > 0 && limit > 0; argv = argv[1:] {
		cut, limit = append(cut, CutText(argv[0], limit)), limit-len(argv[0])-1
	}
	return cut
}

// CutText makes a guest's text fit to store and show, and lets go of the rest.
func CutText(text string, limit int) string {
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), limit)]), "")
}

// EventKind says what a process did.
type EventKind uint8

// A process starts once for each program that it runs. One that was forked and
// ran none has no events.
const (
	Held    EventKind = iota + 1 // it is about to start a program, and waits; see Machine.HoldNextStart
	Started                      // it has started a program
	Exited
	Dropped // events came too fast, and some are lost
	Reaped  // its parent has learned of its exit, and waits; see Machine.HoldNextStart
	// Inherited says that it came with the checkpoint. It is told once, after its
	// ancestors, when it or a descendant that came with it is about to exit unkilled.
	Inherited
)

// ProcessEvent is the guest's own word, bounded and made valid UTF-8.
type ProcessEvent struct {
	Kind EventKind
	At   time.Time
	PID  int
	// Parent is the nearest ancestor that has started a program, or the agent.
	// Exited leaves it out.
	Parent int
	Argv   []string `json:",omitempty"` // of Held, Started and Inherited

	// Of Exited. They cover the children that it waited for.
	ExitCode   int           `json:",omitempty"` // 128 plus the signal's number, if one killed it
	CPU        time.Duration `json:",omitempty"` // sampled every 10 ms
	PeakMemory int64         `json:",omitempty"`
}

// Usage is a guest's own account of itself. The counters start anew in each machine.
type Usage struct {
	Memory, Disk int64 // bytes in use; the disk's are beyond those of the image
	Processes    int   // apart from the agent

	CPU time.Duration // sampled every 10 ms
	// Wakes counts the times that a process other than the agent ran. While it and
	// DiskChanges stand still, a checkpoint would hold nothing new.
	Wakes uint64
	// DiskChanges grows whenever the disk is written, by the agent too.
	DiskChanges uint64
	// Effects grows whenever a process other than the agent may have changed more
	// than itself. A command that leaves it, DiskChanges and Processes as they were
	// has left no trace, as ls does.
	Effects uint64
}

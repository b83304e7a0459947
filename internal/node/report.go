package node

import (
	"context"
	"time"

	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/history"
)

// Policy says when a sandbox is checkpointed unasked. Any other value is Manual.
type Policy string

// The policies. Each does all that the one before does.
const (
	Manual     Policy = "manual"
	PerExec    Policy = "per_exec"   // after each command
	PerTool    Policy = "per_tool"   // around the tool calls inside a command
	Continuous Policy = "continuous" // at other process events, and on a timer
)

// Kind says what an automatic checkpoint was taken for.
type Kind string

// The kinds.
const (
	KindBoot     Kind = "boot"      // the machine has booted from a disk
	KindPreExec  Kind = "pre_exec"  // before a tool call, or a command that follows an upload
	KindPostExec Kind = "post_exec" // after a command or a tool call
	KindProcess  Kind = "process"   // another process started or ended
	KindTimer    Kind = "timer"
)

// Checkpoint is an automatic checkpoint that has become durable.
type Checkpoint struct {
	Manifest *history.Manifest
	Kind     Kind
	Command  string // a tool call's has the prefix "tool:"
}

// Step is a command that has ended, or a tool call inside one.
type Step struct {
	// Exec is the command that the step is, or ran inside. It is empty for a tool
	// call of a process that has outlived its command.
	Exec string
	Tool bool
	// Command is a line for a shell, cut at a few KiB. Argv is empty for a command
	// that was given as a line.
	Command string
	Argv    []string

	ExitCode       int // -1 if it has none
	Started, Ended time.Time
	CPU            time.Duration
	PeakMemory     int64

	// The lists hold the first of what the counts count.
	Processes    []Process
	ProcessCount int
	Flows        []gateway.Flow
	Lookups      []gateway.Lookup

	// Before is the latest checkpoint from before the step, which may be the one
	// that the machine started from. After is the first that holds all of the
	// step. Steps in a burst share theirs. Either is empty if there is none.
	Before, After string
}

// Process is one program that a step ran.
type Process struct {
	PID, Parent    int
	Argv           []string
	Started, Ended time.Time // Ended is zero if it outlived the step
	ExitCode       int
	CPU            time.Duration
	PeakMemory     int64
}

// Sample is a running sandbox's use of resources. One in which nothing changes
// is sampled rarely.
type Sample struct {
	Sandbox      string
	At           time.Time
	Memory, Disk int64
	Processes    int

	// These cover the Interval that ends at At.
	Interval       time.Duration
	CPU            time.Duration
	Sent, Received int64
}

// Activity says whether a sandbox is in use.
type Activity struct {
	// Last is when it last did anything.
	Last time.Time
	// IdleSince is zero while it computes, runs a command or a transfer, or waits
	// for a reply from the network.
	IdleSince time.Time
	// Stall is nil unless a command runs and nothing has happened for Config.StallAfter.
	Stall *Stall
}

// Stall is the evidence that a sandbox is stuck. A time is zero if there has been
// no such activity since the machine started.
type Stall struct {
	Since                                                   time.Time
	LastOutput, LastCPU, LastProcess, LastFile, LastNetwork time.Time

	Execs     []string // the ids of the commands that run
	Processes []string // the command lines of the newest that live
	Awaiting  []string // the remotes, as host:port, that owe a reply
}

// Activity reports on a sandbox without asking its machine. It may be called from
// a Suspend's commit, to find a command that has arrived meanwhile.
func (n *Node) Activity(id string) (Activity, error) {
	_, err := n.find(id)
	return Activity{}, err
}

// Flush waits until every command that has ended has had its step and its
// checkpoint reported, and so has every checkpoint captured before the call.
func (n *Node) Flush(ctx context.Context, id string) {}

// Revive continues a sandbox whose machine has died, from an earlier checkpoint
// or a disk. Commands that were in flight in it go on, and their output is what
// they write from there. Later ones end with api.ProviderInfra. Adopt and Resume
// do the same for the sandbox of an earlier node.
func (n *Node) Revive(ctx context.Context, id string, from *history.Manifest) (Origin, error) {
	return "", errNotRunning
}

package steps

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A call lists its first maxListed processes, with maxListedArgv bytes of arguments each.
const (
	maxListed     = 100
	maxListedArgv = 512
)

// Process is one program that a step ran.
type Process struct {
	PID, Parent    int
	Argv           []string
	Started, Ended time.Time // Ended is zero if it outlived the step
	ExitCode       int
	CPU            time.Duration
	PeakMemory     int64
}

// Mark is a checkpoint's place in time: the guest stood still between Begun and Ended.
type Mark struct {
	Begun, Ended time.Time
	// These are the caller's. If the checkpoint was lost, ID is that of the one before.
	ID   string
	Lost bool
}

// Call is the tree of processes of a command or of a tool call.
type Call struct {
	Tool    bool
	Command string // of a tool call

	Started, Ended time.Time
	ExitCode       int
	CPU            time.Duration
	PeakMemory     int64
	Count          int // of its processes
	// Before is the last checkpoint that precedes it and After the first that
	// holds it. Either may be nil.
	Before, After *Mark

	exec      string
	outer     *Call // the call that it runs inside
	depth     int
	stages    []stage // of its pipeline, in order
	running   int     // stages
	tentative bool
	listed    []*Process
}

type stage struct {
	pid     int
	command string
}

// Exec returns the command that the call is or ran inside, if that is known.
func (c *Call) Exec() string {
	for c.outer != nil {
		c = c.outer
	}
	return c.exec
}

// Processes returns the first of the call's processes.
func (c *Call) Processes() []Process {
	list := make([]Process, len(c.listed))
	for i, p := range c.listed {
		list[i] = *p
	}
	return list
}

// list adds a process to the call, and to those around it.
func (c *Call) list(p *Process) {
	for ; c != nil; c = c.outer {
		if c.Count++; len(c.listed) < maxListed {
			c.listed = append(c.listed, p)
		}
	}
}

// addStage orders a pipeline by process id, since its programs start in any order.
func (c *Call) addStage(pid int, command string) {
	c.stages, c.running = append(c.stages, stage{pid, command}), c.running+1
	slices.SortFunc(c.stages, func(a, b stage) int { return cmp.Compare(a.pid, b.pid) })
	commands := make([]string, len(c.stages))
	for i, s := range c.stages {
		commands[i] = s.command
	}
	c.Command = strings.Join(commands, " | ")
}

// endStage accounts for a stage, and reports whether it was the last to run.
func (c *Call) endStage(p *Process) bool {
	c.CPU, c.PeakMemory = c.CPU+p.CPU, max(c.PeakMemory, p.PeakMemory)
	if p.PID == c.stages[len(c.stages)-1].pid {
		c.ExitCode = p.ExitCode
	}
	if c.running--; c.running == 0 {
		c.Ended = p.Ended
	}
	return c.running == 0
}

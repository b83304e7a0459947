package node

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node/policy"
	"github.com/numinous-sandbox/numinous/internal/node/steps"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

const (
	toolPrefix = "tool:"
	// identifyTimeout is well within plane.MaxHold, since a start may be waiting.
	identifyTimeout = 500 * time.Millisecond
)

// clip bounds the text of a command.
func clip(text string) string { return plane.CutText(text, plane.MaxArgv) }

// command is what a keeper knows of an Exec. Its lock guards it.
type command struct {
	RunningExec
	before   *steps.Mark
	call     *steps.Call    // nil until it is known to have started
	tracker  *steps.Tracker // of call
	machine  *machine       // in which it was last attached to
	exitCode int
	ended    time.Time
}

// service reports whether a command is meant never to end, as an entrypoint is.
// That it runs says nothing of whether the sandbox is in use.
func (c *command) service() bool { return c.Timeout == 0 }

func (c *command) text() string {
	if len(c.Argv) > 0 {
		return clip(steps.Quote(c.Argv))
	}
	return c.Line
}

// expect counts a command as running, and adopted as having started.
func (k *keeper) expect(r RunningExec, adopted bool) *command {
	r.Line, r.Argv = clip(r.Line), plane.CutArgv(r.Argv, plane.MaxArgv)
	c := &command{RunningExec: r}
	if adopted {
		c.call = new(steps.Call)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.vitals.enter(c)
	return c
}

// admit returns once a command may start, which is when a checkpoint holds all
// that was done before it.
func (k *keeper) admit(ctx context.Context, c *command) {
	k.locked(func() {
		if k.uploaded && k.m != nil && k.policy.Commands() {
			k.demand(time.Now(), policy.Reason{Kind: policy.PreExec, Command: c.text()})
			k.plan()
		}
	})
	if k.policy.Commands() {
		k.catchUp(ctx, gateRound)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	c.Started, c.before = time.Now(), k.tracker.Latest()
	k.schedule.CommandBegun(c.Started)
}

// started takes the first process of a command in a machine.
func (k *keeper) started(c *command, m *machine, pid int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c.machine = m; k.m == m && c.tracker != k.tracker {
		c.call, c.tracker = k.tracker.Bind(c.ID, pid), k.tracker
	} else if c.call == nil {
		c.call = new(steps.Call)
	}
}

// ended makes a step of a command, unless it never started or is not over.
func (k *keeper) ended(c *command, r Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c.exitCode, c.ended = r.ExitCode, time.Now()
	k.vitals.leave(c)
	switch {
	case c.call == nil || r.Err == errClosed:
	case r.ExitCode < 0 || k.m == nil || c.machine != k.m:
		k.reportStep(c.call, c)
	default:
		k.finished = append(k.finished, c)
		k.demand(c.ended, policy.Reason{Kind: policy.PostExec, Command: c.text()})
	}
	k.plan()
}

// transfer is a machine's guest.Client.OnTransfer.
func (k *keeper) transfer(ctx context.Context, upload bool) (done func()) {
	k.locked(func() { k.vitals.transfers++ })
	if upload && k.policy.Commands() {
		k.catchUp(ctx, gateRound)
	}
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.uploaded = k.uploaded || upload
		k.vitals.transfers--
		k.vitals.used = time.Now()
		k.vitals.stir()
		k.plan()
	}
}

// identify reads what the parents that came with a checkpoint are running.
func (k *keeper) identify(m *machine) {
	var pids []int
	if k.locked(func() { pids = k.tracker.Strangers() }); len(pids) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, identifyTimeout)
	defer cancel()
	for _, pid := range pids {
		file, err := m.agent.ReadFile(ctx, guest.File{Path: fmt.Sprintf("/proc/%d/cmdline", pid)})
		if err != nil {
			continue // it has ended, and else stays a stranger
		}
		b, _ := io.ReadAll(io.LimitReader(file, plane.MaxArgv))
		file.Close()
		argv := strings.Split(strings.TrimSuffix(clip(string(b)), "\x00"), "\x00")
		k.locked(func() { k.tracker.Identify(pid, argv) })
	}
	k.locked(func() {
		if k.heldTool != "" { // as it seemed while its parent was unknown
			k.heldTool = k.tracker.Held(*k.held)
		}
	})
}

// collect has the first finished commands wait for their checkpoints, behind the
// tool calls that they made. The caller holds k.mu.
func (k *keeper) collect(finished []*command) {
	for _, c := range finished {
		c.call.Ended = c.ended
		k.waiting[k.tracker.End(c.call)] = c
	}
	if k.finished = k.finished[len(finished):]; len(k.finished) == 0 {
		k.finished = nil
	}
}

// reportSteps reports those that have their checkpoints or will get none, or
// else all. The caller holds k.mu.
func (k *keeper) reportSteps(all bool) {
	for _, call := range k.tracker.Take(all || !k.schedule.Owes(time.Now())) {
		k.reportStep(call, k.waiting[call])
		delete(k.waiting, call)
	}
}

// reportStep reports a tool call, or a command's call. The caller holds k.mu.
func (k *keeper) reportStep(call *steps.Call, c *command) {
	if k.n.config.OnStep == nil {
		return
	}
	step := Step{
		Exec: call.Exec(), Tool: true, Command: clip(call.Command),
		ExitCode: call.ExitCode, Started: call.Started, Ended: call.Ended, CPU: call.CPU, PeakMemory: call.PeakMemory,
		Processes: call.Processes(), ProcessCount: call.Count,
	}
	before, after := call.Before, call.After
	if c != nil {
		step.Exec, step.Tool, step.Command = c.ID, false, c.text()
		step.ExitCode, step.Started, step.Ended, before = c.exitCode, c.Started, c.ended, c.before
	}
	step.Flows, step.Lookups = k.s.traffic.Between(step.Started, step.Ended)
	k.journal.add(func() { // which has named the checkpoints by now
		if before != nil {
			step.Before = before.ID
		}
		if after != nil && !after.Lost {
			step.After = after.ID
		}
		k.n.config.OnStep(k.s.id, step)
	})
}

package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/client"
)

func (a *app) bisect() *cobra.Command {
	var opts client.BisectOptions
	var cmd *cobra.Command
	cmd = a.command("bisect ID -- {SCRIPT | PROGRAM [ARG...]}", "Find the first step after which a check fails", cobra.MinimumNArgs(2), func(ctx context.Context, args []string) error {
		if err := setCommand(&opts.Check, args[1:], len(args) > 2 && cmd.ArgsLenAtDash() == 1); err != nil {
			return err
		}
		if isTerminal(os.Stderr) {
			opts.OnProbe = func(p client.Probe) {
				fork := map[bool]string{true: ", disk only"}[p.DiskOnly]
				fmt.Fprintf(os.Stderr, "after step %d%s: exit code %d\n", p.Seq, fork, p.ExitCode)
			}
		}
		return a.show(a.client.Bisect(ctx, args[0], opts))
	})
	cmd.Long = `Find the first step after which a check fails, by running it in forks of the
sandbox's checkpoints. The check passes with exit code 0, and 125 skips a step.
The sandbox itself is left alone, and may have ended. Every fork is destroyed.`
	f := cmd.Flags()
	f.Var(positive(&opts.Good, 0), "good", "a step after which the check passes (default: the start)")
	f.Var(positive(&opts.Bad, 0), "bad", "a step after which it fails (default: the last)")
	f.BoolVar(&opts.DiskOnly, "disk-only", false, "boot each fork from its disk, with no process running")
	f.Var(positive(&opts.Check.TimeoutSec, 300), "timeout", "seconds until a check is killed, and so fails")
	commandFlags(cmd, &opts.Check)
	return cmd
}

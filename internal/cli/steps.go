package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/api"
)

func (a *app) steps() *cobra.Command {
	var q api.StepsQuery
	var fields string
	var cmd *cobra.Command
	cmd = a.command("steps ID", "List a sandbox's commands and tool calls, oldest first", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if !cmd.Flags().Changed("series") {
			return a.show(a.client.Steps(ctx, args[0], q))
		} else if q.Full {
			return usagef("give --full or --series, not both")
		}
		return a.show(a.client.Series(ctx, args[0], api.SeriesQuery{Fields: fields, Limit: q.Limit, Before: q.Before}))
	})
	f := cmd.Flags()
	f.BoolVar(&q.Full, "full", false, "add each step's processes, files and flows")
	f.StringVar(&fields, "series", "", "print these comma-separated `FIELDS` as columns, or all if empty")
	f.Var(positive(&q.Limit, 2000), "limit", "list only the newest N")
	f.Var(positive(&q.Before, 0), "before", "only the steps before this one")
	return cmd
}

func (a *app) diff() *cobra.Command {
	var q api.DiffQuery
	var until int64
	var cmd *cobra.Command
	cmd = a.command("diff ID", "List the files that changed between two steps", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		q.Until = ifSet(cmd, "until", &until)
		return a.show(a.client.Diff(ctx, args[0], q))
	})
	f := cmd.Flags()
	f.Int64Var(&q.Since, "since", 0, "from the disk after this `STEP` (default: the start)")
	f.Int64Var(&until, "until", 0, "to the disk after this `STEP`, where 0 is the start (default: the last)")
	f.Var(positive(&q.Limit, 1000), "limit", "list at most N changes")
	return cmd
}

func (a *app) compare() *cobra.Command {
	var q api.CompareQuery
	cmd := a.command("compare ID OTHER", "Lay the steps of two sandboxes side by side", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		q.Against = args[1]
		return a.show(a.client.Compare(ctx, args[0], q))
	})
	f := cmd.Flags()
	f.IntVar(&q.Offset, "offset", 0, "skip this many steps of ID")
	f.IntVar(&q.OffsetAgainst, "offset-against", 0, "skip this many steps of OTHER")
	f.Var(positive(&q.Limit, 2000), "limit", "compare at most N pairs")
	return cmd
}

func (a *app) rerun() *cobra.Command {
	var req api.Rerun
	cmd := a.command("rerun ID STEP", "Fork a sandbox after a step, and run the next one again", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		seq, err := strconv.ParseInt(args[1], 10, 64)
		if err != nil {
			return usagef("%q is not the number of a step", args[1])
		}
		return a.show(progress("running", 0, func(*meter) (*api.RerunResult, error) { return a.client.Rerun(ctx, args[0], seq, req) }))
	})
	f := cmd.Flags()
	f.StringVar(&req.Command, "command", "", "run this `SCRIPT` in place of the next step")
	f.Var(positive(&req.TimeoutSec, 600), "timeout", "seconds until it is killed")
	f.Var((*pairs)(&req.Labels), "label", "a label to add to the parent's (repeatable)")
	return cmd
}

func (a *app) tree() *cobra.Command {
	return a.command("tree ID", "Show the family of forks that a sandbox belongs to", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.show(a.client.Tree(ctx, args[0]))
	})
}

func (a *app) timeline() *cobra.Command {
	var q api.TimelineQuery
	cmd := a.command("timeline ID", "List a sandbox's events, steps and snapshots together", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.show(a.client.Timeline(ctx, args[0], q))
	})
	cmd.Flags().Var(positive(&q.Limit, 2000), "limit", "list only the newest N")
	cmd.Flags().Var((*instant)(&q.Until), "until", "only those before this time")
	return cmd
}

func (a *app) logs() *cobra.Command {
	var q api.LogsQuery
	cmd := a.command("logs ID", "Show the last of a sandbox's commands with their output", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		logs, err := a.client.Logs(ctx, args[0], q)
		if err != nil || a.wantsJSON() {
			return a.show(logs, err)
		}
		_, err = fmt.Fprint(os.Stdout, printable(logs.Logs))
		return err
	})
	cmd.Flags().Var(positive(&q.Tail, 500), "tail", "how many lines")
	return cmd
}

func (a *app) metrics() *cobra.Command {
	var q api.MetricsQuery
	cmd := a.command("metrics ID", "List samples of a sandbox's use of resources", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.show(a.client.Metrics(ctx, args[0], q))
	})
	f := cmd.Flags()
	f.Var(positive(&q.Limit, 2000), "limit", "list only the newest N")
	f.Var(positive(&q.Before, 0), "before", "only the samples before the one with this number")
	f.Var((*instant)(&q.Until), "until", "only the samples up to this time")
	return cmd
}

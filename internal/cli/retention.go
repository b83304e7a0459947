package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/api"
)

// The values of flags, for their help. The server checks them.
const (
	policies = "continuous, per_tool, per_exec, manual or off"
	presets  = "default, memory_7d, 7d, 30d or forever"
)

func (a *app) snapshotPolicy() *cobra.Command {
	var retention string
	var ttl, memoryTTL int
	var patch api.PatchSnapshotPolicy
	var cmd *cobra.Command
	cmd = a.command("snapshot-policy ID", "Show or change how long a sandbox's snapshots are kept", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if count, err := strconv.Atoi(retention); err == nil {
			patch.SnapshotRetention = &count
		} else {
			patch.Retention = retention
		}
		patch.SnapshotTTLSeconds, patch.MemoryTTLSeconds = ifSet(cmd, "ttl", &ttl), ifSet(cmd, "memory-ttl", &memoryTTL)
		if patch == (api.PatchSnapshotPolicy{}) {
			return a.show(a.client.SnapshotPolicy(ctx, args[0]))
		}
		return a.show(a.client.PatchSnapshotPolicy(ctx, args[0], patch))
	})
	f := cmd.Flags()
	f.StringVar(&retention, "retention", "", "keep the newest `N` (0: all); or a preset of both clocks: "+presets)
	f.IntVar(&ttl, "ttl", 0, "seconds to keep snapshots after its end (0: forever)")
	f.IntVar(&memoryTTL, "memory-ttl", 0, "seconds to keep their memory after its end (0: forever)")
	f.BoolVar(&patch.Inherit, "inherit", false, "go back to the server's defaults first")
	return cmd
}

func (a *app) snapshotStats() *cobra.Command {
	return a.command("snapshot-stats ID", "Sum up a sandbox's snapshots, by kind and by tool", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.show(a.client.SnapshotStats(ctx, args[0]))
	})
}

func (a *app) pin() *cobra.Command {
	return a.command("pin SNAPSHOT", "Exempt a snapshot from retention", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.show(a.client.Pin(ctx, args[0]))
	})
}

func (a *app) unpin() *cobra.Command {
	return a.command("unpin SNAPSHOT", "Let retention delete a snapshot again", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.show(a.client.Unpin(ctx, args[0]))
	})
}

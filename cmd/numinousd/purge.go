package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/internal/server"
)

func purgeCommand(dataDir *string) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "purge --yes",
		Short: "Stop the server, end every sandbox and delete all data",
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if !yes {
				return fmt.Errorf("this deletes every sandbox, snapshot, image and key in %s; add --yes to go ahead", *dataDir)
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := server.OpenDataDir(*dataDir)
			if err != nil {
				return err
			}
			if err := dir.Purge(cmd.Context()); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "purged", dir)
			return nil
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "confirm the deletion")
	return cmd
}

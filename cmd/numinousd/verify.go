package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/internal/server"
)

func verifyCommand(dataDir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Read every image and checkpoint, and name those that are damaged",
		Long: `Read every image and checkpoint, and name those that are damaged. It changes
nothing, and the server may be running. The exit code is 1 if any is damaged.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := server.OpenDataDir(*dataDir)
			if err != nil {
				return err
			}
			read, damaged := map[string]int{}, 0
			if err := dir.Verify(cmd.Context(), func(kind, name string, err error) {
				if read[kind]++; err != nil {
					damaged++
					fmt.Fprintf(cmd.OutOrStdout(), "%s %s: %v\n", kind, name, err)
				}
			}); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "images: %d, checkpoints: %d, damaged: %d\n", read["image"], read["checkpoint"], damaged)
			if damaged > 0 {
				return errors.New("the store is damaged; restore the named files from a backup, or delete what uses them")
			}
			return nil
		},
	}
}

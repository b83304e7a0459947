package main

import (
	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/server"
)

func inspectCommand(dataDir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "inspect SNAPSHOT",
		Short: "Print the manifest of a checkpoint",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := server.OpenDataDir(*dataDir)
			if err != nil {
				return err
			}
			checkpoints, err := dir.ReadHistory()
			if err != nil {
				return err
			}
			m, err := checkpoints.Get(args[0])
			if err != nil {
				return err
			}
			return printJSON(cmd, struct {
				*history.Manifest
				Digest string `json:"sha256"`
			}{m, m.Digest})
		},
	}
}

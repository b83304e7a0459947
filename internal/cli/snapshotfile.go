package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/api"
)

func (a *app) snapshotLs() *cobra.Command {
	q := api.SnapshotFileQuery{List: true}
	cmd := a.command("snapshot-ls SNAPSHOT PATH", "List a directory in a snapshot, without starting it", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		q.Path = args[1]
		return a.show(a.client.SnapshotFile(ctx, args[0], q))
	})
	cmd.Flags().Var(positive(&q.Limit, 10000), "limit", "list at most N entries")
	cmd.Flags().StringVar(&q.After, "after", "", "only the names that sort after this `NAME`")
	return cmd
}

func (a *app) snapshotCat() *cobra.Command {
	return a.command("snapshot-cat SNAPSHOT PATH", "Print the exact bytes of a file in a snapshot, without starting it", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		for q := (api.SnapshotFileQuery{Path: args[1]}); ; {
			file, err := a.client.SnapshotFile(ctx, args[0], q)
			switch {
			case err != nil:
				return err
			case file.Kind == api.KindDirectory:
				return api.Errorf(api.IsDirectory, "%s is a directory; list it with snapshot-ls", file.Path)
			case file.Kind == api.KindSymlink:
				return api.Errorf(api.Validation, "%s is a symbolic link; read its target, %s", file.Path, file.Target)
			case file.Kind != api.KindRegular:
				return api.Errorf(api.Validation, "%s is not a regular file; check the path", file.Path)
			}
			n, err := os.Stdout.Write(file.ContentB64)
			if err != nil || !file.Truncated {
				return err
			}
			q.Offset += int64(n)
		}
	})
}

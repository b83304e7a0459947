package cli

import (
	"context"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/api"
)

// maxPassword bounds what registry login reads.
const maxPassword = 16 << 10

// aroundPassword is what an editor adds: a byte-order mark, and blank lines at the
// end. Spaces may be the password's own, and a JSON key has many lines.
var aroundPassword = regexp.MustCompile(`^\x{feff}|[\r\n]\s*$`)

func (a *app) image() *cobra.Command {
	return group("image", "Manage stored images",
		a.command("import NAME FILE", "Import a docker save, OCI or root filesystem tarball (- for stdin)", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
			return a.show(sendFile(ctx, "importing", args[1], func(r io.Reader) (*api.Image, error) {
				return a.client.ImportImage(ctx, args[0], r)
			}))
		}),
		a.command("list", "List images", cobra.NoArgs, func(ctx context.Context, _ []string) error {
			return a.show(items(a.client.Images(ctx)))
		}),
		a.command("rm NAME", "Remove an image; what was made of it stays", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return a.show(a.client.RemoveImage(ctx, args[0]))
		}),
	)
}

func (a *app) registry() *cobra.Command {
	return group("registry", "Manage the org's logins to private registries",
		a.registryLogin(),
		a.command("logout HOST", "Forget the login for a registry", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return a.show(a.client.LogoutRegistry(ctx, args[0]))
		}),
		a.command("list", "List the registries that have a login", cobra.NoArgs, func(ctx context.Context, _ []string) error {
			return a.show(items(a.client.Registries(ctx)))
		}),
	)
}

func (a *app) registryLogin() *cobra.Command {
	var login api.RegistryLogin
	cmd := a.command("login HOST", "Store a login for a registry, with the password from stdin", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		if isTerminal(os.Stdin) { // It would echo the password.
			return usagef("pipe the password to stdin")
		}
		password, err := readStdin(ctx, maxPassword)
		if err != nil {
			return err
		}
		if !utf8.Valid(password) {
			return api.Errorf(api.Validation, "the password is not UTF-8; save its file in that encoding")
		}
		login.Password = aroundPassword.ReplaceAllString(string(password), "")
		return a.show(a.client.LoginRegistry(ctx, args[0], login))
	})
	cmd.Flags().StringVarP(&login.Username, "username", "u", "", "the name to log in with (required)")
	require(cmd, "username")
	return cmd
}

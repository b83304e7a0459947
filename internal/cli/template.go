package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/numinous-sandbox/numinous/api"
)

func (a *app) template() *cobra.Command {
	return group("template", "Manage the machines that sandboxes start as copies of",
		a.templatePack(),
		a.templateList(),
		a.command("inspect TEMPLATE", "Show a template and its build log", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return a.show(a.client.Template(ctx, args[0]))
		}),
		a.command("retire TEMPLATE", "Retire a template that has no live sandboxes", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return a.show(a.client.RetireTemplate(ctx, args[0]))
		}),
	)
}

func (a *app) templatePack() *cobra.Command {
	var name, image, warm string
	cmd := a.command("pack", "Make a template of an image", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return a.show(progress("packing", 0, func(*meter) (*api.Template, error) { return a.client.PackTemplate(ctx, name, image, warm) }))
	})
	f := cmd.Flags()
	f.StringVar(&name, "name", "", "the template's name (required)")
	f.StringVar(&image, "image", "", "the image to start from (required)")
	f.StringVar(&warm, "warm", "", "a `SCRIPT` to run first; what it leaves running is running in every copy")
	require(cmd, "name", "image")
	return cmd
}

func (a *app) templateList() *cobra.Command {
	var q api.TemplateQuery
	cmd := a.command("list", "List templates", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return a.show(a.client.Templates(ctx, q))
	})
	cmd.Flags().BoolVar(&q.IncludeRetired, "all", false, "include retired templates")
	return cmd
}

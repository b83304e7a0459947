package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
)

// Undo a mistake.
func Example() {
	ctx := context.Background()
	c, err := client.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	sb, err := c.Create(ctx, api.CreateSandbox{Image: "python:3.13", TTLSeconds: 60})
	if err != nil {
		log.Fatal(err)
	}
	before, err := c.Snapshot(ctx, sb.ID, "")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Run(ctx, sb.ID, api.RunCommand{Command: "rm -rf /usr"}); err != nil {
		log.Fatal(err)
	}
	if _, err := c.Rewind(ctx, sb.ID, before.ID); err != nil {
		log.Fatal(err)
	}
	result, err := c.Run(ctx, sb.ID, api.RunCommand{Argv: []string{"python3", "--version"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Stdout)
}

package main

import (
	"context"
	_ "embed"
)

//go:embed orders.py
var takeOrders string

// serving is the command that runs a Python workload, and has it take orders.
func serving(workload string) []string { return []string{"python3", "-c", workload + takeOrders} }

func awaitOrders(ctx context.Context, sb sandbox) error {
	_, err := sb.run(ctx, "timeout", "120", "sh", "-c", "until test -p /order; do sleep 0.1; done")
	return err
}

// ordering is the command that has a workload do something, and prints its answer.
func ordering(what string) []string {
	return []string{"sh", "-c", `echo "$0" >/order && read -r answer </answer && echo "$answer"`, what}
}

func order(ctx context.Context, sb sandbox, what string) (string, error) {
	return sb.run(ctx, ordering(what)...)
}

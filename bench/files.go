package main

import (
	"context"
	_ "embed"
)

//go:embed files.py
var makeTarball string

var filesRows = []row{
	{title: "Untar 11,000 files", ours: "untar", stock: "untar", target: atMostTimes(1.5)},
	{title: "git add them", ours: "git", stock: "git", target: atMostTimes(1.5)},
	{title: "Make a venv, installing pip's wheels", ours: "venv", stock: "venv", target: atMostTimes(1.5)},
	{title: "Delete all that", ours: "rm", stock: "rm"},
}

func measureFiles(ctx context.Context, s system, n int) (results, error) {
	sb, err := s.create(ctx, false)
	if err != nil {
		return nil, err
	}
	if _, err := sb.run(ctx, "python3", "-c", makeTarball); err != nil {
		return nil, err
	}
	got := results{}
	for range n {
		// Not in /tmp, where runsc has a tmpfs.
		for _, job := range []struct{ series, script string }{
			{"untar", "cd /work && tar -xf tree.tar"},
			{"git", "cd /work/tree && git init -q && git add ."},
			{"venv", "python3 -m venv /work/venv"},
			{"rm", "rm -rf /work/tree /work/venv"},
		} {
			if err := got.command(ctx, job.series, sb, "sh", "-c", job.script); err != nil {
				return nil, err
			}
		}
	}
	return got, nil
}

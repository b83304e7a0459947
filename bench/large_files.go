package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// A third of the files are in one directory, and the others in directories of 100.
const writeFiles = `python3 - <<END
import os
for i in range({files}):
    directory = "/tree/wide" if i % 3 == 0 else f"/tree/{i // 15000}/{i // 150}"
    if i % 150 < 2:
        os.makedirs(directory, exist_ok=True)
    fd = os.open(f"{directory}/{i}", os.O_WRONLY | os.O_CREAT)
    os.write(fd, b"%d\n" % i * 20)
    os.close(fd)
END`

var changeFile = script("date +%N >>/tree/wide/0")

var largeFiles = slices.Concat([]feature{
	stage("Write the files and store them", inOrder(func(ctx context.Context, in *input) error {
		in.values["files"] = fmt.Sprint(in.size)
		return in.start(ctx, in.spec)
	}, script(writeFiles), takeSnapshot)),
	{
		title: "Diff of all", grows: true, once: true, http: "GET /sandboxes/{sandbox}/steps/diff",
		python: `nc.sandboxes.steps_diff("{sandbox}")`, cli: "diff {sandbox}", page: "/sandboxes/{sandbox}?pane=changes .change",
		sdk: func(ctx context.Context, in *input) error { return done(in.Diff(ctx, in.sandbox, api.DiffQuery{})) },
	},
	{title: "Change a file, and run the next command", sdk: inOrder(changeFile, runningTrue.sdk)},
	snapshotting.following(changeFile),
	{
		title: "Diff of one file", http: "GET /sandboxes/{sandbox}/steps/diff?since=2",
		python: `nc.sandboxes.steps_diff("{sandbox}", since=2)`, cli: "diff {sandbox} --since 2", page: "/sandboxes/{sandbox}?pane=changes .diff .added",
		sdk: func(ctx context.Context, in *input) error {
			return done(in.Diff(ctx, in.sandbox, api.DiffQuery{Since: 2}))
		},
	},
	{
		title: "Read a snapshot's file", http: "GET /snapshots/{snapshot}/files?path=/tree/wide/3",
		python: `nc.snapshots.read("{snapshot}", "/tree/wide/3")`, cli: "snapshot-cat {snapshot} /tree/wide/3",
		sdk: func(ctx context.Context, in *input) error {
			return done(in.SnapshotFile(ctx, in.snapshot, api.SnapshotFileQuery{Path: "/tree/wide/3"}))
		},
	},
	{
		title: "List a page of the wide directory", http: "GET /snapshots/{snapshot}/files?path=/tree/wide&list=1&limit=500",
		cli: "snapshot-ls {snapshot} /tree/wide --limit 500", page: "/sandboxes/{sandbox}?pane=files&path=/tree/wide tbody tr",
		sdk: func(ctx context.Context, in *input) error {
			return done(in.SnapshotFile(ctx, in.snapshot, api.SnapshotFileQuery{Path: "/tree/wide", List: true, Limit: 500}))
		},
	},
	{title: "List all of it", grows: true, once: true, python: `nc.snapshots.listdir("{snapshot}", "/tree/wide")`},
	forking,
	rewinding,
	suspending,
	stage("Export the files", func(ctx context.Context, in *input) error {
		export, err := in.CreateExport(ctx, in.sandbox, api.CreateExport{Path: "/tree"})
		if err != nil {
			return err
		}
		return in.DownloadExport(ctx, export, io.Discard)
	}),
	{
		title: "Download them", grows: true, once: true,
		python: `nc.sandboxes.download_dir("{sandbox}", "/tree", "{dir}/tree")`, cli: "download {sandbox} /tree {dir}/tree",
		before: func(_ context.Context, in *input) error { return os.RemoveAll(in.fill("{dir}/tree")) },
	},
	{title: "Upload them", grows: true, once: true, cli: "upload {sandbox} {dir}/tree /again"},
	stage("Count them", expect("find /again -type f | wc -l", "{files}\n")),
	stage("Delete them", script("rm -r /again")),
	stage("Make a ROM of them", uploadROM),
	stage("Make it again", uploadROM),
	stage("Build a template with them", buildTree),
	stage("Build it again", buildTree),
	stage("Build it with one more file", buildTree).following(func(_ context.Context, in *input) error {
		return os.WriteFile(in.fill("{dir}/tree/new"), nil, 0o600)
	}),
}, restarts(false), []feature{destroying})

func uploadROM(ctx context.Context, in *input) error {
	return done(in.UploadROM(ctx, "tree", in.fill("{dir}/tree"), client.ROMOptions{}))
}

func buildTree(ctx context.Context, in *input) error {
	src := api.TemplateSource{Type: api.SourceDockerfile, Dockerfile: "FROM " + harness.Image + "\nCOPY . /tree"}
	return done(in.BuildDir(ctx, api.PackTemplate{Name: "tree", Source: src}, in.fill("{dir}/tree"), client.BuildOptions{}))
}

package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
)

// tarLines has a line for each member of a tar.
func tarLines(t *testing.T, archive io.Reader) (lines []string) {
	for r := tar.NewReader(archive); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		succeed(t, err)
		lines = append(lines, fmt.Sprintf("%q %c %o %s %x", h.Name, h.Typeflag, h.Mode, h.Linkname, crc32.ChecksumIEEE(must(io.ReadAll(r))(t))))
	}
}

func TestRebuildSendsOnlyTheFilesThatChanged(t *testing.T) {
	t.Parallel()
	s, dir, cache, ctx := ownServer(t, "--pool-size", "0"), t.TempDir(), t.TempDir(), t.Context()
	const large = 5 << 20
	sh := func(script string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = dir
		must(cmd.Output())(t)
	}
	build := func(dockerfile string, whole int) (*api.Template, error) {
		t.Helper()
		var sent bytes.Buffer
		opts := client.BuildOptions{CacheDir: cache, Sending: func(send func(io.Writer) error) error { return send(&sent) }}
		tpl, err := s.Client.BuildDir(ctx, dockerfileRequest(dockerfile), dir, opts)
		equal(t, "times that all was sent", sent.Len()/large, whole)
		return tpl, err
	}
	after := func(script string, whole int) {
		t.Helper()
		sh(script)
		tpl := must(build("FROM test\nCOPY . /c", whole))(t)
		b := create(t, s, api.CreateSandbox{TemplateID: tpl.ID})
		var local bytes.Buffer
		must(client.Pack(&local, dir))(t)
		built := must(s.Client.DownloadArchive(ctx, b.ID, api.FileQuery{Path: "/c"}))(t)
		defer built.Close()
		equal(t, script, tarLines(t, built), tarLines(t, &local))
		b.destroy()
	}
	succeed(t, os.WriteFile(filepath.Join(dir, "large"), []byte(strings.Repeat("x", large)), 0o600))
	after(`umask 22; mkdir -p a/deep b gone/deep to-file to-link; echo a >a/deep/f; echo b >b/f; : >gone/deep/f; : >to-file/f; : >to-link/f
		: >to-dir; ln -s a link-to-dir; printf 'hidden\n!hidden/kept' >.dockerignore`, 1)
	after(`echo more >>a/deep/f; chmod 700 b; rm -r gone to-* link-to-dir; : >to-file; ln -s b to-link
		mkdir to-dir link-to-dir; : >to-dir/f; : >link-to-dir/f`, 0)
	after(`umask 22; mv a c; mv b a; mv c b; mkdir hidden; : >hidden/kept; : >"$(printf '\377')"`, 0)
	after(`rm "$(printf '\377')"`, 1)
	after("rm -r hidden", 1)
	// Files that were written in one tick differ only in their inodes.
	after(`for try in $(seq 100); do
		rm -f ?/twin; echo 1 >a/twin; echo 2 >b/twin
		if [ "$(stat -c '%y %z' ?/twin | uniq | wc -l)" = 1 ]; then break; fi
	done`, 0)
	after("mv a c; mv b a; mv c b", 0)

	// Each change is a pack of its own, until the server gathers them. A build that fails keeps its context too.
	packFiles := len(stored(t, s, "packs"))
	for i := range 35 {
		sh(fmt.Sprintf("echo %d >%[1]d", i))
		refused(build("FROM test\nCOPY absent /", 0))(t, api.UserImageBuildFailed)
	}
	eventually(t, "most of the 35 packs and their maps are gone", func() bool { return len(stored(t, s, "packs")) < packFiles+35 })
	after("rm 0", 0)
	must(s.Client.PruneBuildCache(ctx))(t)
	after("rm 1", 1)

	req := dockerfileRequest("FROM test")
	req.Source.KeptContext = &api.KeptContext{Name: "dir", Version: "2", Removed: []string{"f"}}
	refused(buildTemplate(t, s.Client, req, buildFiles{"g": ""}))(t, api.Validation)
	req.Source.KeptContext.Base = "1"
	refused(buildTemplate(t, s.Client, req, buildFiles{"g": ""}))(t, api.WrongState)
}

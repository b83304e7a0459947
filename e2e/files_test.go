package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

func TestOddFilesArriveAndExportUnchanged(t *testing.T) {
	t.Parallel()
	want := map[string]member{
		"empty":                  {tar.TypeReg, 0o600, ""},
		"setuid":                 {tar.TypeReg, 0o4755, "#!/bin/sh\n"},
		"bytes":                  {tar.TypeReg, 0o444, "\x00\xff\r\n"},
		"-rf $(x) 'é'\n%2F?#&*":  {tar.TypeReg, 0o644, "odd"},
		"not-utf8-\xff":          {tar.TypeReg, 0o644, "odder"},
		strings.Repeat("n", 255): {tar.TypeReg, 0o644, "long"},
		"link":                   {tar.TypeSymlink, 0o777, "bytes"},
		"dangling":               {tar.TypeSymlink, 0o777, "/no/such/file"},
	}
	files := []testimage.File{testimage.Dir("sub")}
	for name, m := range want {
		f := testimage.Text("sub/"+name, m.Content)
		if m.Type == tar.TypeSymlink {
			f = testimage.Symlink("sub/"+name, m.Content)
		}
		f.Mode = m.Mode
		files = append(files, f)
	}
	b := boot(t)
	dir := api.FileQuery{Path: "/data"}
	must(b.c.UploadArchive(t.Context(), b.ID, dir, bytes.NewReader(testimage.Tar(t, files...))))(t)

	for name, m := range want {
		if m.Type == tar.TypeReg {
			equal(t, name, b.get("/data/sub/"+name), m.Content)
		}
	}
	archive := must(b.c.DownloadArchive(t.Context(), b.ID, dir))(t)
	defer archive.Close()
	equal(t, "archive", members(t, archive), want)
	equal(t, "export while running", b.export("/data"), want)
	b.suspend()
	equal(t, "export while suspended", b.export("/data"), want)
	b.destroy()
	equal(t, "export after the end", b.export("/data"), want)
}

func TestLinksStayInTheSandbox(t *testing.T) {
	t.Parallel()
	host := t.TempDir()
	secret := filepath.Join(host, "secret")
	if err := os.WriteFile(secret, []byte("host"), 0o600); err != nil {
		t.Fatal(err)
	}
	b := boot(t)
	b.sh(fmt.Sprintf("ln -s %s /abs && ln -s ../../../../../..%[1]s /rel", host))
	for _, path := range []string{"/abs/secret", "/rel/secret", "/../../.." + secret} {
		refused(b.c.Download(t.Context(), b.ID, api.FileQuery{Path: path}))(t, api.FileNotFound)
		refused(b.c.CreateExport(t.Context(), b.ID, api.CreateExport{Path: path}))(t, api.FileNotFound)
	}
	b.sh("mkdir -p " + host)
	b.put("/abs/secret", "guest")
	equal(t, "the export", b.export("/rel/secret")["secret"].Content, "guest")
	equal(t, "the host's file", string(must(os.ReadFile(secret))(t)), "host")
}

func TestFileUsersAndErrors(t *testing.T) {
	t.Parallel()
	b := boot(t)
	upload := func(path, user, mode string) (*api.FileWritten, error) {
		q := api.UploadQuery{FileQuery: api.FileQuery{Path: path, User: user}, Mode: mode}
		return b.c.Upload(t.Context(), b.ID, q, strings.NewReader("x"))
	}
	must(upload("/tmp/new/dirs/file", "nobody", "750"))(t)
	b.expect("stat -c '%U %a' /tmp/new/dirs/file", "nobody 750")

	refused(upload("/etc/passwd", "nobody", ""))(t, api.FileDenied)
	refused(upload("/etc", "", ""))(t, api.IsDirectory)
	refused(upload("/etc/passwd/below", "", ""))(t, api.NotDirectory)
	refused(upload("/tmp/x", "no-such-user", ""))(t, api.Validation)
	refused(b.c.Download(t.Context(), b.ID, api.FileQuery{Path: "/missing"}))(t, api.FileNotFound)
	refused(b.c.Download(t.Context(), b.ID, api.FileQuery{Path: "/etc"}))(t, api.IsDirectory)
	refused(b.c.Download(t.Context(), b.ID, api.FileQuery{Path: "/etc/shadow", User: "nobody"}))(t, api.FileDenied)
}

func TestBrokenUploadChangesNothing(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.put("/data/file", "old")
	broken := io.MultiReader(newPattern(8<<20), iotest.ErrReader(errors.New("broken off")))
	if _, err := b.c.Upload(t.Context(), b.ID, api.UploadQuery{FileQuery: api.FileQuery{Path: "/data/file"}}, broken); err == nil {
		t.Error("an upload that broke off succeeded")
	}
	junk := strings.NewReader(strings.Repeat("not a tarball", 100))
	refused(b.c.UploadArchive(t.Context(), b.ID, api.FileQuery{Path: "/data"}, junk))(t, api.Validation)
	b.await(`test "$(ls -A /data)" = file`)
	equal(t, "the file", b.get("/data/file"), "old")
}

func TestArchiveUsersAndErrors(t *testing.T) {
	t.Parallel()
	b := boot(t)
	upload := func(path string) (*api.FileWritten, error) {
		archive := testimage.Tar(t, testimage.Text("sub/file", "x"))
		return b.c.UploadArchive(t.Context(), b.ID, api.FileQuery{Path: path, User: "nobody"}, bytes.NewReader(archive))
	}
	must(upload("/tmp/tree"))(t)
	b.expect("echo $(stat -c %U /tmp/tree /tmp/tree/sub /tmp/tree/sub/file)", "nobody nobody nobody")
	refused(upload("/etc"))(t, api.FileDenied)
	refused(upload("/etc/passwd"))(t, api.NotDirectory)
	refused(b.c.DownloadArchive(t.Context(), b.ID, api.FileQuery{Path: "/missing"}))(t, api.FileNotFound)
	refused(b.c.DownloadArchive(t.Context(), b.ID, api.FileQuery{Path: "/root", User: "nobody"}))(t, api.FileDenied)
}

func TestFileInPieces(t *testing.T) {
	t.Parallel()
	b := boot(t)
	files := "/v1/sandboxes/" + b.ID + "/files"
	write := func(content, flags string) {
		t.Helper()
		body := fmt.Sprintf(`{"path": "/f", "content_b64": %q%s}`, base64.StdEncoding.EncodeToString([]byte(content)), flags)
		equal(t, "status", call(t, shared, shared.Key, "PUT "+files, body).status, http.StatusOK)
	}
	read := func() string {
		t.Helper()
		return string(decode[api.FileContent](t, call(t, shared, shared.Key, "GET "+files+"?path=/f", "").body).ContentB64)
	}
	write("", "")
	equal(t, "an empty file", read(), "")
	write("old", "")
	write("abandoned", `, "append": false, "final": false`)
	write("one", `, "append": false, "final": false`)
	large := strings.Repeat("2", 32<<20)
	write(large, `, "append": true, "final": false`)
	equal(t, "before the last piece", read(), "old")
	write("three", `, "append": true, "final": true`)
	if read() != "one"+large+"three" {
		t.Error("the pieces did not add up to the file")
	}
}

func TestExportToken(t *testing.T) {
	t.Parallel()
	b := boot(t)
	b.put("/out/a", "first")
	req := api.CreateExport{Path: "/out", RequestToken: "once"}
	first := must(b.c.CreateExport(t.Context(), b.ID, req))(t)
	b.put("/out/a", "second")
	equal(t, "the retry", must(b.c.CreateExport(t.Context(), b.ID, req))(t), first)
	equal(t, "the record", must(b.c.Export(t.Context(), first.ID))(t), first)
	refused(b.c.CreateExport(t.Context(), b.ID, api.CreateExport{Path: "/etc", RequestToken: "once"}))(t, api.WrongState)

	download := call(t, shared, shared.Key, "GET /v1/exports/"+first.ID+"/download", "")
	equal(t, "Content-Length", download.header.Get("Content-Length"), fmt.Sprint(first.SizeBytes))
	equal(t, "content", members(t, bytes.NewReader(download.body))["a"].Content, "first")
}

func TestPolicyOffKeepsNoDisk(t *testing.T) {
	t.Parallel()
	b := create(t, shared, api.CreateSandbox{TemplateID: base, SnapshotPolicy: "off"})
	b.destroy()
	refused(b.c.CreateExport(t.Context(), b.ID, api.CreateExport{Path: "/etc"}))(t, api.WrongState)
}

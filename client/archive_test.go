package client_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/numinous-sandbox/numinous/client"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// describe maps each name under dir to its mode, and its content or target.
func describe(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			b, err := os.ReadFile(path)
			must(t, err)
			content = string(b)
		}
		found[strings.TrimPrefix(path, dir)] = fmt.Sprint(info.Mode(), " ", content)
		return nil
	}))
	return found
}

func archive(t *testing.T, headers ...*tar.Header) *bytes.Buffer {
	t.Helper()
	var b bytes.Buffer
	tw := tar.NewWriter(&b)
	for _, h := range headers {
		must(t, tw.WriteHeader(h))
	}
	must(t, tw.Close())
	return &b
}

func TestADirectorySurvivesTheRoundTrip(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	must(t,
		os.MkdirAll(from+"/a/empty", 0o750),
		os.WriteFile(from+"/a/run", []byte("#!/bin/sh\n"), 0o755),
		os.WriteFile(from+"/-odd \n\xff"+strings.Repeat("n", 200), nil, 0o400),
		os.Symlink("/nowhere", from+"/dangling"),
		os.Symlink("a", from+"/link"),
	)
	want := describe(t, from)
	must(t, syscall.Mkfifo(from+"/fifo", 0o600))

	var b bytes.Buffer
	skipped, err := client.Pack(&b, from)
	if err != nil || !slices.Equal(skipped, []string{"fifo"}) {
		t.Fatalf("Pack: %q, %v", skipped, err)
	}
	for range 2 { // The second time it replaces the first.
		_, err := client.Unpack(bytes.NewReader(b.Bytes()), to)
		must(t, err)
		if got := describe(t, to); !maps.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestUnpackStaysInItsDirectory(t *testing.T) {
	outer := t.TempDir()
	must(t, os.Mkdir(outer+"/outside", 0o755), os.WriteFile(outer+"/outside/kept", []byte("kept"), 0o644))
	want := describe(t, outer)
	file := func(name string) *tar.Header { return &tar.Header{Typeflag: tar.TypeReg, Name: name} }
	link := func(kind byte, to string) *tar.Header { return &tar.Header{Typeflag: kind, Name: "link", Linkname: to} }

	for name, tc := range map[string]struct {
		entries []*tar.Header
		ok      bool
	}{
		"a parent":                {[]*tar.Header{file("../outside/kept")}, false},
		"an absolute name":        {[]*tar.Header{file(outer + "/outside/kept")}, false},
		"a file below a link":     {[]*tar.Header{link(tar.TypeSymlink, "../outside"), file("link/kept")}, false},
		"a directory over a link": {[]*tar.Header{link(tar.TypeSymlink, outer+"/outside"), {Typeflag: tar.TypeDir, Name: "link"}}, false},
		"a hard link":             {[]*tar.Header{link(tar.TypeLink, "../outside/kept")}, false},
		"a file over a link":      {[]*tar.Header{link(tar.TypeSymlink, "../outside/kept"), file("link")}, true},
	} {
		if _, err := client.Unpack(archive(t, tc.entries...), outer+"/in"); (err == nil) != tc.ok {
			t.Errorf("%s: got %v", name, err)
		}
		must(t, os.RemoveAll(outer+"/in"))
		if got := describe(t, outer); !maps.Equal(got, want) {
			t.Fatalf("%s: the outside became %q", name, got)
		}
	}
}

func TestUnpackGrantsNoPrivilege(t *testing.T) {
	dir := t.TempDir()
	skipped, err := client.Unpack(archive(t,
		&tar.Header{Typeflag: tar.TypeReg, Name: "su", Mode: 0o6755},
		&tar.Header{Typeflag: tar.TypeChar, Name: "null", Mode: 0o666, Devmajor: 1, Devminor: 3},
	), dir)
	must(t, err)
	if got := describe(t, dir); !maps.Equal(got, map[string]string{"/su": "-rwxr-xr-x "}) || !slices.Equal(skipped, []string{"null"}) {
		t.Errorf("got %q, and skipped %q", got, skipped)
	}
}

func TestUnpackNoticesALateFailure(t *testing.T) {
	broken := errors.New("reset")
	if _, err := client.Unpack(io.MultiReader(archive(t), iotest.ErrReader(broken)), t.TempDir()); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

type writeCounter int

func (n *writeCounter) Write(b []byte) (int, error) {
	*n++
	return len(b), nil
}

func TestPackJoinsSmallFiles(t *testing.T) {
	dir := t.TempDir()
	for i := range 50 {
		must(t, os.WriteFile(fmt.Sprint(dir, "/", i), []byte("small"), 0o600))
	}
	var packed, context writeCounter
	_, err := client.Pack(&packed, dir)
	must(t, err, client.PackContext(&context, dir, ""))
	if packed != 1 || context != 1 {
		t.Errorf("50 small files took %d writes from Pack and %d from PackContext, want 1 each", packed, context)
	}
}

func TestUnpackSharesItsBuffer(t *testing.T) {
	const files = 200
	var packed bytes.Buffer
	tw := tar.NewWriter(&packed)
	for i := range files {
		must(t, tw.WriteHeader(&tar.Header{Name: fmt.Sprint("a/b/c/", i), Mode: 0o644, Size: 1}))
		_, err := tw.Write([]byte("x"))
		must(t, err)
	}
	must(t, tw.Close())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := client.Unpack(&packed, t.TempDir())
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / files; err != nil || each > 16<<10 {
		t.Errorf("allocated %d bytes for each small file: %v", each, err)
	}
}

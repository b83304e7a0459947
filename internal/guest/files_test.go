package guest_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
)

func put(t *testing.T, c *guest.Client, f guest.File, opts guest.WriteOptions, text string) {
	t.Helper()
	if n, err := c.WriteFile(t.Context(), f, opts, strings.NewReader(text)); err != nil || n != int64(len(text)) {
		t.Fatalf("write %+v: %d bytes, %v", f, n, err)
	}
}

func slurp(d *guest.Download, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return io.ReadAll(d)
}

var errBroken = errors.New("the sender went away")

func breakingAfter(text string) io.Reader {
	return io.MultiReader(strings.NewReader(text), iotest.ErrReader(errBroken))
}

func TestFileRoundTrip(t *testing.T) {
	c, _ := boot(t)
	for _, size := range []int{0, 1, 128 << 10, 9<<20 + 1} {
		want := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		f := guest.File{Path: "/new/parents/odd \xff\n" + strings.Repeat("n", 240)}
		put(t, c, f, guest.WriteOptions{}, string(want))
		if got, err := slurp(c.ReadFile(t.Context(), f)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d bytes came back as %d, %v", size, len(got), err)
		}
	}
	if got, err := slurp(c.ReadFile(t.Context(), guest.File{Path: "/proc/version"})); err != nil || !bytes.HasPrefix(got, []byte("Linux")) {
		t.Errorf("/proc/version: %q, %v", got, err)
	}
}

func TestWriteFile(t *testing.T) {
	c, _ := boot(t)
	sh(t, c, addUser)
	for name, test := range map[string]struct {
		before, user string
		opts         guest.WriteOptions
		after, want  string
	}{
		"a new file":         {"chown ann .", "ann", guest.WriteOptions{}, "stat -c '%a %U %G' f", "644 ann ann\n"},
		"a mode":             {"", "", guest.WriteOptions{Mode: 0o4750, SetMode: true}, "stat -c %a f", "4750\n"},
		"an owner and mode":  {"touch f; chown ann:crew f; chmod 751 f", "", guest.WriteOptions{}, "stat -c '%a %U %G' f", "751 ann crew\n"},
		"a dangling symlink": {"ln -s sub/target f", "", guest.WriteOptions{}, "readlink f; cat sub/target", "sub/target\nnew"},
		"a hard link":        {"echo older >f; ln f g", "", guest.WriteOptions{}, "cat g", "new"},
		"a group's file":     {"echo older >f; chgrp crew f; chmod 664 f", "ann", guest.WriteOptions{}, "stat -c '%a %U' f", "664 root\n"},
		"a running program":  {"cp /bin/sleep f; ./f 100 & until [ /proc/$!/exe -ef f ]; do :; done", "", guest.WriteOptions{}, "stat -c %a f", "755\n"},
	} {
		t.Run(name, func(t *testing.T) {
			cd := "cd '/" + strings.ReplaceAll(name, "'", `'\''`) + "'; "
			sh(t, c, "mkdir"+cd[2:]+cd+test.before)
			put(t, c, guest.File{Path: "/" + name + "/f", User: test.user}, test.opts, "new")
			wantOutput(t, c, cd+"cat f; find . /tmp -name '.numinous*'; "+test.after, "new"+test.want)
		})
	}
}

func TestBrokenUploadLeavesNothing(t *testing.T) {
	c, _ := boot(t)
	sh(t, c, "mkdir /d; printf old >/d/f")
	for _, path := range []string{"/d/f", "/d/new/parents/f"} {
		if _, err := c.WriteFile(t.Context(), guest.File{Path: path}, guest.WriteOptions{}, breakingAfter("new")); !errors.Is(err, errBroken) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	wantOutput(t, c, "ls -A /d; cat /d/f", "f\nold")
}

func TestUploadInPieces(t *testing.T) {
	c, _ := boot(t)
	sh(t, c, "mkdir /d; printf old >/d/f")
	f, middle := guest.File{Path: "/d/f"}, guest.WriteOptions{Append: true, More: true}
	_, err := c.WriteFile(t.Context(), f, middle, strings.NewReader("early"))
	wantCause(t, err, api.Validation)

	put(t, c, f, guest.WriteOptions{More: true}, "abandoned")
	put(t, c, f, guest.WriteOptions{More: true}, "1")
	if _, err := c.WriteFile(t.Context(), f, middle, breakingAfter("half")); !errors.Is(err, errBroken) {
		t.Errorf("a broken piece: got %v", err)
	}
	put(t, c, f, middle, "2")
	wantOutput(t, c, "cat /d/f", "old")
	put(t, c, f, guest.WriteOptions{Append: true}, "3")
	wantOutput(t, c, "ls -A /d; cat /d/f", "f\n123")
}

func TestFileErrors(t *testing.T) {
	c, _ := boot(t)
	sh(t, c, addUser)
	sh(t, c, "cd /home/ann; touch secret; chmod 600 secret; mkfifo fifo; ln -s loop loop")
	for f, want := range map[guest.File]api.Cause{
		{Path: "/home/ann/secret", User: "ann"}:  api.FileDenied,
		{Path: "/home/ann"}:                      api.IsDirectory,
		{Path: "/home/ann/secret/f"}:             api.NotDirectory,
		{Path: "/home/ann/fifo"}:                 api.Validation,
		{Path: "/home/ann/loop"}:                 api.Validation,
		{Path: "/dev/zero"}:                      api.Validation,
		{Path: "relative"}:                       api.Validation,
		{Path: "/etc/passwd", User: "no-such-u"}: api.Validation,
	} {
		t.Run(f.Path, func(t *testing.T) {
			_, err := c.ReadFile(t.Context(), f)
			wantCause(t, err, want)
			_, err = c.WriteFile(t.Context(), f, guest.WriteOptions{}, rand.NewChaCha8([32]byte{})) // endless
			wantCause(t, err, want)
		})
	}
	_, err := c.ReadFile(t.Context(), guest.File{Path: "/none"})
	wantCause(t, err, api.FileNotFound)
	_, err = c.ReadTar(t.Context(), guest.File{Path: "/none"})
	wantCause(t, err, api.FileNotFound)

	_, err = c.WriteFile(t.Context(), guest.File{Path: "/full/f"}, guest.WriteOptions{}, io.LimitReader(rand.NewChaCha8([32]byte{}), 4*diskSize))
	wantCause(t, err, api.UserDiskFull)
	sh(t, c, "[ ! -e /full ] && cat /home/ann/secret >/room")
}

func TestTarRoundTrip(t *testing.T) {
	c, _ := boot(t)
	sh(t, c, addUser)
	sh(t, c, `mkdir -p /src/empty /src/locked; cd /src
		seq 100000 >locked/big; ln locked/big hard; : >nothing; echo odd >"$(printf 'a b\n\377')"; echo long >$(printf %0200d 0)
		ln -s /nowhere dangling; ln -s locked link; mkfifo fifo; chmod 4755 nothing; chmod 555 locked; chmod 664 hard; : >shut; chmod 440 shut
		touch -h -d '2001-02-03 04:05:06.789' dangling hard locked`)
	archive, err := slurp(c.ReadTar(t.Context(), guest.File{Path: "/src"}))
	if err != nil {
		t.Fatal(err)
	}
	const list = `find . -mindepth 1 -printf '%p %y %m %T@ %l\n' -type f -printf '%n\n' -exec cksum {} + | sort`
	want := sh(t, c, "cd /src; "+list)
	for _, to := range []guest.File{{Path: "/home/ann/copy", User: "ann"}, {Path: "/copy"}, {Path: "/copy"}} {
		if err := c.WriteTar(t.Context(), to, bytes.NewReader(archive)); err != nil {
			t.Fatal(err)
		}
		wantOutput(t, c, "cd "+to.Path+"; "+list, want)
	}
	wantOutput(t, c, "find /home/ann ! -user ann", "")

	one, err := slurp(c.ReadTar(t.Context(), guest.File{Path: "/src/dangling"}))
	if err != nil {
		t.Fatal(err)
	}
	if h, err := tar.NewReader(bytes.NewReader(one)).Next(); err != nil || h.Name != "dangling" || h.Linkname != "/nowhere" {
		t.Errorf("a symlink alone: %+v, %v", h, err)
	}
}

func TestBadTar(t *testing.T) {
	c, _ := boot(t)
	entry := func(name string, size int64) string {
		var b strings.Builder
		if err := tar.NewWriter(&b).WriteHeader(&tar.Header{Name: name, Size: size}); err != nil {
			t.Fatal(err)
		}
		return b.String()
	}
	for _, archive := range []string{strings.Repeat("not a tar", 100), entry("../outside", 0), entry("cut", 100) + "short"} {
		wantCause(t, c.WriteTar(t.Context(), guest.File{Path: "/d/in"}, strings.NewReader(archive)), api.Validation)
	}
	wantOutput(t, c, "find /d -type f", "")
}

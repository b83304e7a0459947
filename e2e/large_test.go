package e2e

import (
	"archive/tar"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// maxServerMiB is far below the sizes that these tests move.
const maxServerMiB = 512

// pattern repeats a random block of prime length, so a misplaced page shows.
type pattern struct {
	block []byte
	at    int
}

func newPattern(size int64) io.Reader {
	p := &pattern{block: make([]byte, 1_000_003)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.block) // it never fails
	return io.LimitReader(p, size)
}

func (p *pattern) Read(b []byte) (int, error) {
	n := copy(b, p.block[p.at:])
	p.at = (p.at + n) % len(p.block)
	return n, nil
}

// sum returns the length and checksum of a stream.
func sum(t *testing.T, r io.Reader) [2]int64 {
	t.Helper()
	hash := crc32.NewIEEE()
	return [2]int64{must(io.Copy(hash, r))(t), int64(hash.Sum32())}
}

func checkMemory(t *testing.T, s *harness.Server) {
	t.Helper()
	if peak := peakMiB(t, s); peak > maxServerMiB {
		t.Errorf("the server held %d MiB", peak)
	}
}

func TestFiveGiBFile(t *testing.T) {
	t.Parallel()
	const size = 5 << 30
	s := ownServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image, MemGiB: 1})
	want, file := sum(t, newPattern(size)), api.FileQuery{Path: "/data/large"}

	written := must(b.c.Upload(t.Context(), b.ID, api.UploadQuery{FileQuery: file}, newPattern(size)))(t)
	equal(t, "bytes written", written.SizeBytes, size)
	download := must(b.c.Download(t.Context(), b.ID, file))(t)
	defer download.Close()
	equal(t, "download", sum(t, download), want)

	b.destroy()
	export := must(b.c.CreateExport(t.Context(), b.ID, api.CreateExport{Path: file.Path}))(t)
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(b.c.DownloadExport(t.Context(), export, w)) }()
	archive := tar.NewReader(r)
	must(archive.Next())(t)
	equal(t, "export", sum(t, archive), want)
	must(io.Copy(io.Discard, r))(t) // to the verdict on the digest
	checkMemory(t, s)
}

func TestGigabytesOfOutput(t *testing.T) {
	t.Parallel()
	const size = 2 << 30
	s := ownServer(t)
	b := create(t, s, api.CreateSandbox{Image: harness.Image, MemGiB: 0.5, DiskGiB: 0.5})
	e := b.exec(api.RunCommand{Command: "dd if=/dev/zero bs=1M count=2048 status=none; printf end", TimeoutSec: 3600})
	equal(t, "result", []any{e.ExitCode, e.Truncated, e.StdoutBytes}, []any{0, true, int64(size + 3)})
	equal(t, "bytes fetched", must(b.c.Output(t.Context(), b.ID, e.ID, api.OutputQuery{}, io.Discard))(t), size+3)
	tail := call(t, s, s.Key, "GET /v1/sandboxes/"+b.ID+"/execs/"+e.ID+"/output?offset=2147483647", "")
	equal(t, "tail", string(tail.body), "\x00end")
	checkMemory(t, s)
}

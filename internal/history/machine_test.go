package history_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

const block = pack.BlockSize

// contents is what a machine should hold. Its checkpoints carry the hashes of that
// in place of their statistics, so each can be checked with nothing else to go by.
type contents struct {
	files  map[string][]byte
	memory []byte
}

func (c contents) diskHash() (sum int64) {
	for name, b := range c.files {
		sum += int64(xxh3.HashSeed(b, xxh3.HashString(name)))
	}
	return sum
}

func (c contents) memoryHash() time.Duration { return time.Duration(xxh3.Hash(c.memory)) }

// load reads a checkpoint, and fails with errWrong if that gives other bytes than were saved.
func load(packs *pack.Reader, m *history.Manifest, memorySize int) (c contents, err error) {
	if c.files, err = readFiles(disk.Open(disk.Options{Root: m.Disk, Packs: packs})); err != nil {
		return c, err
	}
	if c.memory = make([]byte, memorySize); m.Memory != nil {
		if _, err := packs.Read(m.Memory.State); err != nil {
			return c, err
		}
		if err := pages.Open(packs, m.Memory.Pages).ReadAt(c.memory, 0); err != nil {
			return c, err
		}
	}
	if c.diskHash() != m.Stored || m.Memory != nil && c.memoryHash() != m.Pause {
		return c, fmt.Errorf("%w: %s", errWrong, m.ID)
	}
	return c, nil
}

var errWrong = errors.New("a checkpoint reads back wrong")

func readFiles(fs *disk.FS) (map[string][]byte, error) {
	entries, err := fs.ReadDir(disk.RootIno, "", 1<<20)
	files := map[string][]byte{}
	for _, e := range entries {
		a, statErr := fs.Stat(e.Ino)
		files[e.Name] = make([]byte, a.Size)
		err = cmp.Or(err, statErr, fs.ReadAt(e.Ino, files[e.Name], 0))
	}
	return files, err
}

// machine uses a store as a plane does, with a real disk and page index but no kernel.
type machine struct {
	contents
	t                *testing.T
	store            *history.Store
	from             *history.Manifest
	diskLog, pageLog *pack.Writer
	reader           *pack.Reader
	fs               *disk.FS
	recorder         *pages.Recorder
	changed          pages.Set
	windows          map[window]uint64
	releases         [3]func() // of from, the latest checkpoint, and the latest with memory
}

type window struct {
	id pack.ID
	n  int64
}

func blank(org string) *history.Manifest { return history.FromDisk(org, disk.Snapshot{}) }

func start(t *testing.T, s *history.Store, from *history.Manifest, memorySize int) *machine {
	t.Helper()
	m := &machine{t: t, store: s, from: from, windows: map[window]uint64{}, releases: [3]func(){s.Hold(from), func() {}, func() {}}}
	check(t, s.Packs.Verify(from.Packs...))
	var err error
	m.diskLog, err = s.Packs.Create()
	check(t, err)
	m.pageLog, err = s.Packs.Create()
	check(t, err)
	m.reader = s.Packs.Reader(append(slices.Clone(from.Packs), m.diskLog.Sealed(), m.pageLog.Sealed()))
	m.contents, err = load(m.reader, from, memorySize)
	check(t, err)
	var root pack.Ref
	if from.Memory != nil {
		root = from.Memory.Pages
	}
	m.fs = disk.Open(disk.Options{Root: from.Disk, Packs: m.reader, Log: m.diskLog.File, LogID: m.diskLog.ID})
	m.recorder = pages.NewRecorder(bytes.NewReader(m.memory), pages.Open(m.reader, root), m.pageLog)
	return m
}

func (m *machine) end() {
	check(m.t, errors.Join(m.reader.Close(), m.diskLog.Close(), m.pageLog.Close()))
	for _, release := range m.releases {
		release()
	}
}

func (m *machine) poke(page int, b []byte) {
	n := copy(m.memory[page*block:], b)
	m.changed.Add(pages.Range{Off: int64(page) * block, Len: pack.Align(int64(n))})
}

func (m *machine) write(name string, off int, b []byte) error {
	a, err := m.fs.Lookup(disk.RootIno, name)
	if errors.Is(err, syscall.ENOENT) {
		a, err = m.fs.Create(disk.RootIno, name, disk.Attr{Mode: syscall.S_IFREG}, "")
	}
	if err != nil {
		return err
	}
	n, err := m.fs.WriteAt(a.Ino, b, int64(off))
	file := m.files[name]
	if n > 0 {
		file = append(file, make([]byte, max(off+n-len(file), 0))...)
		copy(file[off:], b[:n])
	}
	m.files[name] = file
	return err
}

func (m *machine) remove(name string) {
	if _, ok := m.files[name]; ok {
		check(m.t, m.fs.RemoveAll(disk.RootIno, name))
		delete(m.files, name)
	}
}

func (m *machine) trySave(withMemory bool) (*history.Manifest, error) {
	root, size, err := m.fs.Commit()
	if err != nil {
		return nil, err
	}
	saved := &history.Manifest{Org: m.from.Org, Disk: root, Packs: slices.Clone(m.from.Packs), Stored: m.diskHash(), Pause: m.memoryHash()}
	span, err := m.diskLog.Seal(size)
	if size > 0 {
		saved.Packs = append(saved.Packs, span)
	}
	if withMemory && err == nil {
		saved.Memory = &history.Memory{}
		changed := slices.Collect(m.changed.In(pages.Everything))
		m.changed = pages.Set{}
		if err = m.recorder.Store(changed); err == nil {
			saved.Memory.State, saved.Memory.Pages, size, err = m.recorder.Freeze([]byte("state"))
		}
		if err == nil {
			span, err = m.pageLog.Seal(size)
			saved.Packs = append(saved.Packs, span)
		}
	}
	if err == nil {
		err = m.store.Put(saved)
	}
	if err != nil {
		return nil, err
	}
	i := 1
	if withMemory {
		i = 2
	}
	defer m.releases[i]()
	m.releases[i] = m.store.Hold(saved)
	if withMemory {
		m.releases[1]()
	}
	return saved, nil
}

func (m *machine) save() *history.Manifest {
	m.t.Helper()
	saved, err := m.trySave(true)
	check(m.t, err)
	return saved
}

// check compares the machine's disk and its stored pages with what they should be.
func (m *machine) check() {
	m.t.Helper()
	files, err := readFiles(m.fs)
	check(m.t, err)
	stale, err := m.recorder.Stale(slices.Collect(m.changed.NotIn(pages.Range{Len: int64(len(m.memory))})))
	check(m.t, err)
	if (contents{files: files}).diskHash() != m.diskHash() || len(stale) > 0 {
		m.t.Fatalf("a running machine reads back wrong; stale pages: %v", stale)
	}
}

func tryLoad(s *history.Store, id string, memorySize int) error {
	m, release, err := s.Acquire(id)
	if err != nil {
		return err
	}
	defer release()
	reader := s.Packs.Reader(m.Packs)
	defer reader.Close()
	_, err = load(reader, m, memorySize)
	return err
}

// checkAll reads back every stored checkpoint.
func checkAll(t *testing.T, s *history.Store, memorySize int) {
	t.Helper()
	check(t, s.VerifyAll(t.Context(), func(id string, err error) {
		t.Helper()
		check(t, cmp.Or(err, tryLoad(s, id, memorySize)))
	}))
}

// noise does not compress. The same seed gives the same bytes.
func noise(seed uint64, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte([]byte(fmt.Sprintf("%032d", seed)))).Read(b)
	return b
}

// text compresses, and has no two blocks alike.
func text(seed uint64, size int) (b []byte) {
	for line := 0; len(b) < size; line++ {
		b = fmt.Appendf(b, "%d: line %d of a text that says much the same each time\n", seed, line)
	}
	return b[:size]
}

// used returns what the packs take on the host.
func used(t *testing.T, dir string) (size int64) {
	files, err := os.ReadDir(filepath.Join(dir, "packs"))
	check(t, err)
	for _, f := range files {
		info, err := f.Info()
		check(t, err)
		size += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	return size
}

func collect(t *testing.T, s *history.Store) history.Stats {
	t.Helper()
	stats, err := s.Collect(t.Context())
	check(t, err)
	return stats
}

// fastDir is in memory, where thousands of syncs cost nothing.
func fastDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "history")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

package history_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/tree"
)

const mib = 1 << 20

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if t.Logf("%s: %d", what, got); got > limit {
		t.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

func TestRunningMachineGivesBackItsHistory(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	s.CoolAfter = time.Hour
	m := start(t, s, blank("a"), mib)
	defer m.end()
	var ids []string
	for i := range uint64(30) {
		m.poke(0, noise(i, mib))
		check(t, m.write("f", 0, noise(100+i, mib)))
		ids = append(ids, m.save().ID)
	}
	if stats := collect(t, s); stats != (history.Stats{}) || used(t, dir) < 60*mib {
		t.Fatalf("with nothing deleted: %+v", stats)
	}
	for _, id := range ids[2:] { // even the latest
		check(t, s.Delete(id))
	}
	check(t, s.DropMemory(ids[1]))
	collect(t, s)
	atMost(t, "three disks and two memories", used(t, dir), 5*mib+mib/4)
	m.check()
	m.save()
	checkAll(t, s, mib)
	if got, err := s.Get(ids[1]); err != nil || got.Memory != nil || got.NoMemory == "" {
		t.Errorf("after its memory was dropped: %+v, %v", got, err)
	}
}

// Between storing a checkpoint and holding it, a machine still has its blocks mapped.
func TestRunningMachineKeepsWhatItDoesNotHoldYet(t *testing.T) {
	s := open(t, t.TempDir())
	m := start(t, s, blank("a"), mib)
	defer m.end()
	check(t, m.write("f", 0, text(1, mib)))
	m.save()
	m.checkMapped()
	m.releases[2]()
	collect(t, s)
	m.checkMapped()
}

// leave stores a checkpoint of a machine that has ended.
func leave(t *testing.T, s *history.Store, org string, file, memory []byte) *history.Manifest {
	m := start(t, s, blank(org), mib)
	defer m.end()
	m.poke(0, memory)
	check(t, m.write("f", 0, file))
	return m.save()
}

func TestOnlyUnusedDataIsCompressed(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	saved := leave(t, s, "a", text(1, 4*mib), text(2, mib))
	release := s.Hold(saved)
	if stats := collect(t, s); stats.Cooled > 0 {
		t.Errorf("a held checkpoint was cooled: %+v", stats)
	}
	release()
	collect(t, s)
	atMost(t, "5 MiB of text", used(t, dir), mib)
	checkAll(t, s, mib)

	defer s.Hold(saved)()
	if stats := collect(t, s); stats.Warmed < 5*mib {
		t.Errorf("a checkpoint that is used again stayed cold: %+v", stats)
	}
	atMost(t, "the same, warm", used(t, dir), 5*mib+mib/8)
	checkAll(t, open(t, dir), mib)
}

func TestDeduplicationStaysWithinAnOrg(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	data := noise(1, mib)
	first := leave(t, s, "a", data, data)
	collect(t, s)
	second := leave(t, s, "a", slices.Concat(data, data), data)
	collect(t, s)
	atMost(t, "five copies", used(t, dir), mib+mib/4)

	other := leave(t, s, "b", data, data)
	if stats := collect(t, s); stats.Compressed < mib {
		t.Errorf("another org's copy took %d bytes", stats.Compressed)
	}
	files := func(m *history.Manifest) (names []string) {
		for part := range pack.Part(255) {
			for _, sp := range slices.Concat(second.Packs, other.Packs) {
				if f, err := s.Packs.OpenPart(sp.ID, part, m.Packs); err == nil {
					names = append(names, f.Name())
					f.Close()
				}
			}
		}
		return names
	}
	for ours, theirs := files(second), files(other); len(ours) > 0; ours = ours[1:] {
		if slices.Contains(theirs, ours[0]) {
			t.Fatalf("both orgs can open %s", ours[0])
		}
	}

	check(t, errors.Join(s.Delete(first.ID), s.Delete(other.ID)))
	collect(t, s)
	atMost(t, "the copy that is left", used(t, dir), mib+mib/4)
	checkAll(t, s, mib)
}

// Each file of a store is damaged in turn, under a server that has trusted it and under a new one.
func TestDamageIsNeverRead(t *testing.T) {
	dir := fastDir(t)
	s := open(t, dir)
	m := start(t, s, blank("a"), 8*block)
	defer m.end()
	var ids []string
	for i := range uint64(3) {
		m.poke(0, slices.Concat(noise(i, block), text(i, 2*block)))
		check(t, m.write("f", 0, slices.Concat(noise(10+i, block), text(10+i, 2*block))))
		if ids = append(ids, m.save().ID); i == 1 {
			collect(t, s) // leaves one cold, one settled and one that is neither
		}
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	check(t, err)
	for _, path := range paths {
		whole, err := os.ReadFile(path)
		check(t, err)
		refusals := 0
		for off := 0; off < len(whole); off += max(len(whole)/61, 1) {
			flipped := slices.Clone(whole)
			flipped[off] ^= 1 << (off % 8)
			for _, harmed := range [][]byte{flipped, whole[:off]} {
				check(t, os.WriteFile(path, harmed, 0))
				for _, id := range ids {
					for _, s := range []*history.Store{s, history.OpenReadOnly(filepath.Join(dir, "checkpoints"), filepath.Join(dir, "packs"))} {
						if err := tryLoad(s, id, 8*block); errors.Is(err, pack.ErrDamaged) {
							refusals++
						} else if err != nil {
							t.Fatalf("%s harmed at %d: %v", path, off, err)
						}
					}
				}
			}
		}
		check(t, os.WriteFile(path, flipMiddle(whole), 0))
		if errs := []error{s.Verify(ids[0]), s.Verify(ids[1]), s.Verify(ids[2])}; refusals == 0 || filepath.Ext(path) == ".vault" && errors.Join(errs...) == nil {
			t.Errorf("damage to %s went unnoticed", path)
		}
		check(t, os.WriteFile(path, whole, 0))
	}
	checkAll(t, s, 8*block)
}

func flipMiddle(b []byte) []byte {
	b = slices.Clone(b)
	b[len(b)/2] ^= 1
	return b
}

func TestRowsLostInAPowerCutAreMadeAgain(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	m := start(t, s, blank("a"), mib)
	for i := range uint64(2) {
		check(t, m.write("f", 0, noise(i, mib)))
		m.save()
	}
	collect(t, s)
	path := filepath.Join(dir, "packs", m.diskLog.ID.String()+".map")
	synced, err := os.ReadFile(path)
	check(t, err)
	check(t, m.write("f", 0, noise(2, mib)))
	last := m.save()
	m.end()
	check(t, os.WriteFile(path, synced, 0))

	s = open(t, dir)
	collect(t, s)
	checkAll(t, s, mib)
	if stats := collect(t, s); stats.Cooled > 0 || used(t, dir) > 4*mib {
		t.Errorf("%s was not cooled at once: %+v", last.ID, stats)
	}
}

func TestHostileTreeHarmsNobodyElse(t *testing.T) {
	extent := func(i int, id pack.ID, size, off int64) (key, val string) {
		var b []byte
		for _, field := range []int64{size, int64(id), off} {
			b = binary.AppendVarint(b, field)
		}
		return fmt.Sprintf("00000002e%08d", i), string(b)
	}
	dir := t.TempDir()
	s := open(t, dir)
	honest := leave(t, s, "a", text(1, mib), nil)
	for name, fill := range map[string]func(own pack.ID, put func(key, val string)){
		"another's pack": func(_ pack.ID, put func(key, val string)) { put(extent(0, honest.Packs[0].ID, block, 0)) },
		"a huge extent":  func(own pack.ID, put func(key, val string)) { put(extent(0, own, disk.MaxFileSize, 1<<60)) },
		"nonsense":       func(_ pack.ID, put func(key, val string)) { put("00000002e", "\xff") },
		"the same blocks over and over": func(own pack.ID, put func(key, val string)) {
			for i := range 1000 {
				put(extent(i, own, 4*block, 0))
			}
		},
	} {
		w, err := s.Packs.Create()
		check(t, err)
		entries, size := tree.Open(nil, pack.Ref{}), int64(0)
		fill(w.ID, entries.Put)
		root, err := entries.Flush(w.ID, 0, func(b []byte) error {
			size = pack.Align(int64(len(b)))
			_, err := w.File.Write(append(b, make([]byte, int(size)-len(b))...))
			return err
		})
		check(t, err)
		span, err := w.Seal(size)
		check(t, err)
		hostile := &history.Manifest{Org: "b", Disk: disk.Root{Tree: root}, Packs: []pack.Span{span}}
		check(t, errors.Join(s.Put(hostile), w.Close()))
		collect(t, s)
		if err := s.Verify(hostile.ID); !errors.Is(err, pack.ErrDamaged) {
			t.Errorf("%s: got %v, want it damaged", name, err)
		}
	}
	atMost(t, "the honest checkpoint, cooled", used(t, dir), mib/2)
	check(t, tryLoad(s, honest.ID, mib))
}

// Each machine of the lineage leaves a file and a page that all later ones still have.
func TestLongLineageNamesFewPacks(t *testing.T) {
	dir := fastDir(t)
	s := open(t, dir)
	at := leave(t, s, "a", text(0, block), text(1, mib))
	for i := range uint64(*seeds * 60) {
		m := start(t, s, at, mib)
		m.poke(0, noise(i, block))
		check(t, m.write(fmt.Sprint(i), 0, noise(i, block)))
		check(t, s.Delete(at.ID))
		check(t, s.Delete(m.save().ID))
		m.poke(int(i%(mib/block)), noise(i, block))
		at = m.save()
		if i%16 == 0 {
			collect(t, s)
			m.check()
			m.checkMapped()
		}
		m.end()
		if len(at.Packs) > 2*(tree.ManyPacks+2) {
			t.Fatalf("after %d rewinds a manifest names %d packs", i, len(at.Packs))
		}
	}
	checkAll(t, s, mib)
}

func TestFoldingIsNoChange(t *testing.T) {
	s := open(t, fastDir(t))
	at := leave(t, s, "a", nil, nil)
	for i := range uint64(2 * tree.ManyPacks) {
		m := start(t, s, at, mib)
		check(t, m.write(fmt.Sprint(i), 0, noise(i, block)))
		next := m.save()
		var paths []string
		check(t, disk.Diff(disk.Open(disk.Options{Root: at.Disk, Packs: m.reader}), m.fs, 100, func(c disk.Change) { paths = append(paths, c.Path) }))
		if m.end(); !slices.Equal(paths, []string{fmt.Sprint("/", i)}) {
			t.Fatalf("machine %d changed %v", i, paths)
		}
		at = next
	}
}

func TestFullDisk(t *testing.T) {
	dir := t.TempDir()
	check(t, unix.Mount("none", dir, "tmpfs", 0, "size=48m"))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	s := open(t, dir)
	m := start(t, s, blank("a"), mib)
	defer m.end()
	change := func(i uint64) error {
		m.poke(0, noise(i, mib))
		return m.write("f", 0, noise(1000+i, mib/4))
	}
	var ids []string
	for s.Room() == nil {
		check(t, change(uint64(len(ids))))
		ids = append(ids, m.save().ID)
	}
	if err := s.Room(); !errors.Is(err, pack.ErrFull) {
		t.Fatal(err)
	}
	check(t, change(99)) // what runs still has room

	// The disk runs out at each point of a checkpoint in turn.
	filler, err := os.Create(filepath.Join(dir, "filler"))
	check(t, err)
	defer filler.Close()
	fill := func() (size int64) {
		_, err := filler.WriteAt(make([]byte, 48*mib), 0)
		info, statErr := filler.Stat()
		if !errors.Is(err, syscall.ENOSPC) || statErr != nil {
			t.Fatal(err, statErr)
		}
		return info.Size()
	}
	m.poke(0, noise(98, mib))
	failures := 0
	for size := fill(); ; size -= 2 * block { // a try may keep one
		check(t, filler.Truncate(size))
		if _, err := m.trySave(true); err == nil {
			break
		} else if failures++; !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
	}
	if failures < mib/block/2 {
		t.Errorf("only %d checkpoints failed", failures)
	}
	m.check()
	checkAll(t, s, mib)

	fill()
	collect(t, s) // has no room to cool anything
	fill()
	for _, id := range ids[1:] {
		check(t, s.Delete(id))
	}
	fill()
	collect(t, s)
	check(t, s.Room())
	check(t, change(97))
	m.save()
	checkAll(t, s, mib)
}

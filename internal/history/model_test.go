package history_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

var seeds = flag.Int("seeds", 4, "how many random histories each test makes")

const modelMemory = 96 * block

// world makes random use of a store.
type world struct {
	*rand.Rand
	t        *testing.T
	store    *history.Store
	machines []*machine
	ids      []string
	report   func(event, id string)
}

func newWorld(t *testing.T, s *history.Store, seed uint64) *world {
	ids, err := s.List()
	check(t, err)
	return &world{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, store: s, ids: ids, report: func(string, string) {}}
}

func (w *world) bytes() []byte {
	size := 1 + w.IntN(6*block)
	if w.IntN(40) == 0 {
		size *= 64 // enough to free rows of the map
	}
	return [](func(uint64, int) []byte){noise, text, func(_ uint64, n int) []byte { return make([]byte, n) }}[w.IntN(3)](w.Uint64N(20), size)
}

func (w *world) step() {
	if len(w.machines) == 0 {
		w.machines = append(w.machines, start(w.t, w.store, blank(fmt.Sprint("org", w.IntN(2))), modelMemory))
	}
	i := w.IntN(len(w.machines))
	m, name := w.machines[i], fmt.Sprint(strings.Repeat("file", 20), w.IntN(12))
	switch n := w.IntN(100); {
	case n < 25:
		check(w.t, m.write(name, w.IntN(4)*block+w.IntN(2)*w.IntN(block), w.bytes()))
	case n < 40:
		m.poke(w.IntN(modelMemory/block), w.bytes())
	case n < 50:
		m.remove(name)
	case n < 70:
		saved, err := m.trySave(w.IntN(5) > 0)
		check(w.t, err)
		w.ids = append(w.ids, saved.ID)
		w.report("saved", saved.ID)
	case n < 74:
		m.check()
		m.checkMapped()
	case n < 78 || len(w.machines) > 4:
		m.check()
		m.end()
		w.machines = slices.Delete(w.machines, i, i+1)
	case len(w.ids) > 0:
		w.useCheckpoint(w.IntN(len(w.ids)), n)
	}
}

func (w *world) useCheckpoint(i, n int) {
	switch id := w.ids[i]; {
	case n < 83:
		from, release, err := w.store.Acquire(id)
		check(w.t, err)
		defer release()
		if w.IntN(2) == 0 {
			w.delete(i)
		}
		m := start(w.t, w.store, from, modelMemory)
		m.checkMapped()
		w.machines = append(w.machines, m)
	case n < 85:
		check(w.t, w.store.DropMemory(id))
	case len(w.ids) > 12:
		w.delete(i)
	}
}

func (w *world) delete(i int) {
	w.report("deleting", w.ids[i])
	check(w.t, w.store.Delete(w.ids[i]))
	w.ids = slices.Delete(w.ids, i, i+1)
}

func (w *world) end() {
	for _, m := range w.machines {
		m.check()
		m.checkMapped()
		m.end()
	}
	w.machines = nil
}

// checkMapped reads the machine's files as a kernel maps them: straight from a
// pack's file, wherever it was once told that it may.
func (m *machine) checkMapped() {
	for name, want := range m.files {
		a, err := m.fs.Lookup(disk.RootIno, name)
		check(m.t, err)
		for off := int64(0); off < int64(len(want)); off += block {
			e, err := m.fs.ExtentAt(a.Ino, off)
			if check(m.t, err); e.Pack == 0 {
				continue
			}
			at := e.PackOff + off - e.Off
			key := window{e.Pack, at / pack.Window}
			if _, ok := m.windows[key]; !ok {
				m.windows[key], err = m.reader.Mappable(key.id, key.n)
				check(m.t, err)
			}
			if m.windows[key]>>(at%pack.Window/block)&1 == 0 {
				continue
			}
			f, err := m.reader.File(e.Pack)
			check(m.t, err)
			got := make([]byte, min(block, int64(len(want))-off))
			if _, err := f.ReadAt(got, at); err != nil || string(got) != string(want[off:][:len(got)]) {
				m.t.Fatalf("a mapped block has changed (%v)", err)
			}
		}
	}
}

// keepCollecting collects without a pause until the returned function is called.
func keepCollecting(t *testing.T, s *history.Store) (stop func() history.Stats) {
	ctx, cancel := context.WithCancel(t.Context())
	var (
		wg    sync.WaitGroup
		total history.Stats
	)
	wg.Go(func() {
		for ctx.Err() == nil {
			stats, err := s.Collect(ctx)
			if err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
			total.Freed, total.Cooled = total.Freed+stats.Freed, total.Cooled+stats.Cooled
			time.Sleep(100 * time.Microsecond)
		}
	})
	stop = func() history.Stats {
		cancel()
		wg.Wait()
		return total
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir := fastDir(t)
			for round := range uint64(3) {
				s := open(t, dir)
				w := newWorld(t, s, seed*3+round)
				for range 300 {
					if w.step(); w.IntN(12) == 0 {
						collect(t, s)
					}
				}
				checkAll(t, s, modelMemory)
				w.end()
			}
			s := open(t, dir)
			collect(t, s)
			checkAll(t, s, modelMemory)
			for w := newWorld(t, s, 0); len(w.ids) > 0; {
				w.delete(0)
			}
			collect(t, s)
			if left, err := os.ReadDir(filepath.Join(dir, "packs")); len(left) > 0 || err != nil {
				t.Errorf("files are left: %v, %v", left, err)
			}
		})
	}
}

func TestCollectionBesideEverythingElse(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir := fastDir(t)
			s := open(t, dir)
			stop := keepCollecting(t, s)
			w := newWorld(t, s, seed)
			for i := range 800 {
				if w.step(); i%200 == 199 { // as numinousd verify does
					checkAll(t, history.OpenReadOnly(filepath.Join(dir, "checkpoints"), filepath.Join(dir, "packs")), modelMemory)
				}
			}
			w.end()
			if total := stop(); total.Freed == 0 || total.Cooled == 0 {
				t.Errorf("the collections did too little to show anything: %+v", total)
			}
			checkAll(t, s, modelMemory)
		})
	}
}

// TestKilled runs itself as the process to kill.
func TestKilled(t *testing.T) {
	const victim = "HISTORY_TEST_VICTIM"
	if dir := os.Getenv(victim); dir != "" {
		s := open(t, dir)
		keepCollecting(t, s)
		w := newWorld(t, s, uint64(*seeds))
		for w.report = func(event, id string) { fmt.Println(event, id) }; ; {
			w.step()
		}
	}
	dir, kept, r := fastDir(t), map[string]bool{}, rand.New(rand.NewPCG(1, 1))
	for seed := range 4 * *seeds {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilled$", fmt.Sprint("-seeds=", seed))
		cmd.Env = append(os.Environ(), victim+"="+dir)
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		for lines, left := bufio.NewScanner(out), 1+r.IntN(40); lines.Scan(); left-- {
			event, id, _ := strings.Cut(lines.Text(), " ")
			if kept[id] = event == "saved"; !kept[id] && event != "deleting" {
				t.Error(lines.Text())
			}
			if left == 0 {
				time.AfterFunc(time.Duration(r.IntN(5000))*time.Microsecond, func() { _ = cmd.Process.Kill() })
			}
		}
		if err := cmd.Wait(); err == nil || cmd.ProcessState.Exited() {
			t.Fatalf("the process was not killed: %v", err)
		}
		s := open(t, dir)
		ids, err := s.List()
		check(t, err)
		for _, id := range ids {
			if _, err := s.Get(id); errors.Is(err, pack.ErrDamaged) && !kept[id] {
				check(t, s.Delete(id)) // torn, and never acknowledged
			}
		}
		for id, want := range kept {
			if want && !slices.Contains(ids, id) {
				t.Fatalf("%s is lost", id)
			}
		}
		checkAll(t, s, modelMemory)
	}
}

package disk

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// machine makes each change to an FS and to a model.
type machine struct {
	*host
	fs      *FS
	model   model
	limit   int64
	random  *rand.ChaCha8
	history []committed
}

type committed struct {
	root  Root
	model model
	log   pack.ID
	bytes []byte // of the log, up to the commit
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{host: newHost(t), model: model{RootIno: newFile(syscall.S_IFDIR | 0o755)}, random: rand.NewChaCha8([32]byte{})}
		m.limit = rapid.SampledFrom([]int64{1 << 30, 100_000, 30_000}).Draw(t, "limit")
		m.open(Root{})
		actions := map[string]func(*rapid.T){
			"create": m.create, "create more": m.create, "link": m.link, "unlink": m.unlink, "remove all": m.removeAll,
			"rename": m.rename, "forget": m.forget, "write": m.write, "write more": m.write, "truncate": m.truncate,
			"reserve": m.reserve, "xattr": m.xattr, "chmod": m.chmod, "commit": m.commit, "fork": m.fork,
		}
		for range 5 { // Repeat takes about 30 steps
			t.Repeat(actions)
			m.model.compare(t, m.fs)
		}
		m.commit(t)
		for _, c := range m.history {
			c.model.compare(t, m.view(c.root))
			m.compareDiff(t, rapid.SampledFrom(m.history).Draw(t, "from"), c)
			if !bytes.Equal(m.prefix(c.log, int64(len(c.bytes))), c.bytes) {
				t.Fatalf("frozen blocks changed")
			}
		}
	})
}

func (m *machine) open(root Root) {
	m.fs = m.host.fork(root)
	m.fs.SetLimit(m.limit)
}

func (m *machine) prefix(id pack.ID, size int64) []byte {
	b := make([]byte, size)
	_, err := io.ReadFull(io.NewSectionReader(m.files[id], 0, size), b)
	check(m.t, err)
	return b
}

func (m *machine) room() int64 { return entryCost + m.limit - m.model.used() }

// orFull returns err, or else ENOSPC if there is no room for cost.
func (m *machine) orFull(err error, cost int64) error {
	if err == nil && cost > m.room() {
		return syscall.ENOSPC
	}
	return err
}

// expect reports whether a call succeeded, having checked that it should have.
func expect(t *rapid.T, got, want error) bool {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	return got == nil
}

// pick draws an inode of a kind, or of any if that is zero. It may have no name.
func (m *machine) pick(t *rapid.T, kind uint32) (Ino, *file) {
	inos := slices.DeleteFunc(slices.Sorted(maps.Keys(m.model)), func(ino Ino) bool { return kind != 0 && !m.model[ino].is(kind) })
	if len(inos) == 0 {
		t.Skip("rapid draws another action")
	}
	ino := rapid.SampledFrom(inos).Draw(t, "inode")
	return ino, m.model[ino]
}

func (m *machine) place(t *rapid.T) (Ino, string) {
	dir, _ := m.pick(t, syscall.S_IFDIR)
	return dir, rapid.SampledFrom([]string{"a", "ab", "\xff", strings.Repeat("n", MaxName)}).Draw(t, "name")
}

// offset favours the edges of blocks.
func offset(t *rapid.T, blocks int64) int64 {
	within := rapid.SampledFrom([]int64{0, 1, 1000, pack.BlockSize - 1}).Draw(t, "within")
	return rapid.Int64Range(0, blocks).Draw(t, "block")*pack.BlockSize + within
}

func (m *machine) create(t *rapid.T) {
	dir, name := m.place(t)
	f := newFile(rapid.SampledFrom([]uint32{syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK, syscall.S_IFIFO}).Draw(t, "kind") | 0o640)
	if f.is(syscall.S_IFLNK) {
		f.data = []byte("../target")
	}
	want := m.orFull(m.model.vacant(dir, name), int64(2*entryCost+len(f.data)))
	if rapid.IntRange(0, 9).Draw(t, "unnamed") == 9 {
		dir, want = 0, m.orFull(nil, int64(entryCost+len(f.data)))
	}
	if a, err := m.fs.Create(dir, name, Attr{Mode: f.mode}, "../target"); expect(t, err, want) {
		if m.model[a.Ino] = f; dir != 0 {
			m.model[dir].entries[name] = a.Ino
		}
	}
}

func (m *machine) link(t *rapid.T) {
	dir, name := m.place(t)
	ino, f := m.pick(t, 0)
	want := m.model.vacant(dir, name)
	if want == nil && f.is(syscall.S_IFDIR) {
		want = syscall.EPERM
	}
	if expect(t, m.fs.Link(dir, name, ino), m.orFull(want, entryCost)) {
		m.model[dir].entries[name] = ino
	}
}

func (m *machine) unlink(t *rapid.T) {
	dir, name := m.place(t)
	var want error
	if f := m.model[m.model[dir].entries[name]]; f == nil {
		want = syscall.ENOENT
	} else if len(f.entries) > 0 {
		want = syscall.ENOTEMPTY
	}
	if expect(t, m.fs.Unlink(dir, name), want) {
		delete(m.model[dir].entries, name)
	}
}

func (m *machine) removeAll(t *rapid.T) {
	dir, name := m.place(t)
	check(t, m.fs.RemoveAll(dir, name))
	m.model.removeAll(dir, name)
}

func (m *machine) rename(t *rapid.T) {
	oldDir, oldName := m.place(t)
	newDir, newName := m.place(t)
	exchange := rapid.Bool().Draw(t, "exchange")
	moved, other := m.model[oldDir].entries[oldName], m.model[newDir].entries[newName]
	if moved != 0 && m.model.holds(moved, newDir) || exchange && other != 0 && m.model.holds(other, oldDir) {
		return // the caller's to refuse
	}
	expect(t, m.fs.Rename(oldDir, oldName, newDir, newName, exchange), m.model.rename(oldDir, oldName, newDir, newName, exchange))
}

func (m *machine) forget(t *rapid.T) {
	one, _ := m.pick(t, 0)
	all := rapid.IntRange(0, 3).Draw(t, "all") == 3
	if all {
		check(t, m.fs.ForgetAll())
	} else {
		check(t, m.fs.Forget(one))
	}
	maps.DeleteFunc(m.model, func(ino Ino, _ *file) bool { return (all || ino == one) && m.model.orphan(ino) })
}

func (m *machine) write(t *rapid.T) {
	ino, f := m.pick(t, syscall.S_IFREG)
	off, b := offset(t, 12), make([]byte, max(offset(t, 6), 1))
	_, _ = m.random.Read(b)
	n, err := m.fs.WriteAt(ino, b, off)

	var want error
	fresh := f.missing(off, off+int64(len(b)))
	if fit := m.room() / pack.BlockSize; int64(len(fresh)) > fit {
		want, b, fresh = syscall.ENOSPC, b[:max(fresh[fit]-off, 0)], fresh[:fit]
	}
	if expect(t, err, want); n != len(b) {
		t.Fatalf("wrote %d bytes, want %d", n, len(b))
	}
	for _, block := range fresh {
		f.blocks[block] = true
	}
	if n > 0 {
		f.resize(max(int64(len(f.data)), off+int64(n)))
		copy(f.data[off:], b)
	}
}

func (m *machine) truncate(t *rapid.T) {
	ino, f := m.pick(t, syscall.S_IFREG)
	size := offset(t, 16)
	check(t, m.fs.Truncate(ino, size))
	f.resize(size)
	maps.DeleteFunc(f.blocks, func(block int64, _ bool) bool { return block >= size })
}

func (m *machine) reserve(t *rapid.T) {
	ino, f := m.pick(t, syscall.S_IFREG)
	off := offset(t, 12)
	end := off + max(offset(t, 6), 1)
	fresh := f.missing(off, end)
	if expect(t, m.fs.Reserve(ino, off, end), m.orFull(nil, int64(len(fresh))*pack.BlockSize)) {
		for _, block := range fresh {
			f.blocks[block] = true
		}
	}
}

func (m *machine) xattr(t *rapid.T) {
	ino, f := m.pick(t, 0)
	name := rapid.SampledFrom([]string{"user.a", "user.b"}).Draw(t, "name")
	size := rapid.SampledFrom([]int{-1, 0, 5, 5000, maxXattrValue}).Draw(t, "size")
	old, present := f.xattrs[name]
	cost := int64(size - len(old))
	if !present {
		cost += entryCost
	}
	switch val := strings.Repeat("\x00", max(size, 0)); {
	case size < 0 && !present:
		expect(t, m.fs.RemoveXattr(ino, name), syscall.ENODATA)
	case size < 0:
		check(t, m.fs.RemoveXattr(ino, name))
		delete(f.xattrs, name)
	case expect(t, m.fs.SetXattr(ino, name, val), m.orFull(nil, cost)):
		f.xattrs[name] = val
	}
}

func (m *machine) chmod(t *rapid.T) {
	ino, f := m.pick(t, 0)
	perm := rapid.Uint32Range(0, 0o7777).Draw(t, "mode")
	check(t, m.fs.Update(ino, func(a *Attr) error {
		*a = Attr{Mode: perm} // the type, size and links must survive this
		return nil
	}))
	f.mode = f.mode&syscall.S_IFMT | perm
}

func (m *machine) commit(*rapid.T) {
	root, size := m.host.commit(m.fs)
	m.history = append(m.history, committed{root, m.model.clone(), m.fs.log.id, m.prefix(m.fs.log.id, size)})
}

// fork carries on from the present state, or from an earlier one.
func (m *machine) fork(t *rapid.T) {
	m.commit(t)
	c := m.history[len(m.history)-1-rapid.IntRange(0, min(2, len(m.history)-1)).Draw(t, "back")]
	m.open(c.root)
	m.model = c.model.clone()
}

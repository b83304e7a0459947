package disk

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/tree"
)

// ErrTooManyChanges ends a Diff that has spent its budget.
var ErrTooManyChanges = errors.New("too many changes to compare")

// keysPerName is how many changed keys cost as much as looking at one name.
const keysPerName = 8

// Change is a path that differs between two file systems. An Attr whose Ino is
// zero means that the path is not there.
type Change struct {
	Path     string
	Old, New Attr
}

// Diff visits the paths that differ between two file systems, each directory
// before what it holds and names in order. A file differs if it was written or
// replaced, or has another mode, owner, modification time or extended attribute;
// a directory, only if it has another mode, owner or extended attribute.
//
// Its cost follows the size of the change if the two share history. It looks at
// about budget names at most, and then gives ErrTooManyChanges, having visited
// some of the changes. Nothing else may use either file system meanwhile.
func Diff(from, to *FS, budget int, visit func(Change)) error {
	d := differ{from: from, to: to, visit: visit, edited: map[Ino]bool{}, touched: map[Ino]map[string]bool{}}
	d.budget = budget * keysPerName
	d.findChanges()
	d.partial, d.budget = d.budget < 0, budget
	old, errOld := from.Stat(RootIno)
	top, errNew := to.Stat(RootIno)
	if err := errors.Join(errOld, errNew); err != nil {
		return err
	}
	err := d.compare("", old, top)
	if err == nil && d.partial {
		return ErrTooManyChanges
	}
	return err
}

type differ struct {
	from, to *FS
	visit    func(Change)
	budget   int
	partial  bool // some changes were passed over

	edited map[Ino]bool
	// touched holds, by directory, the names that changed or that lead to a change.
	touched map[Ino]map[string]bool
}

// findChanges fills in edited and touched for the inodes that both sides have.
// Those that only one has are found by listing their directories.
func (d *differ) findChanges() {
	shared := min(d.from.root.LastIno, d.to.root.LastIno)
	var oneSided Ino
	for c := range tree.Diff(d.from.tree, d.to.tree) {
		ino := Ino(parseOrdinal(c.Key))
		if d.budget--; d.budget < 0 || ino > shared {
			return
		}
		if len(c.Key) < keyPrefix || ino == oneSided {
			continue
		}
		switch c.Key[keyPrefix-1] {
		case kindAttr: // it sorts first
			if c.InOld != c.InNew {
				oneSided = ino
				continue
			}
			old, _ := decodeAttr(ino, c.Old) // compare finds the damage
			if a, _ := decodeAttr(ino, c.New); !alike(old, a) {
				d.edit(ino)
			}
		case kindEntry:
			d.touch(link{ino, c.Key[keyPrefix:]})
		case kindExtent, kindTarget, kindXattr:
			if !d.onlyMoved(c) {
				d.edit(ino)
			}
		}
	}
}

// alike leaves out what reading, linking and adding names change.
func alike(a, b Attr) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID &&
		(a.IsDir() || a.Size == b.Size && a.Mtime == b.Mtime && a.Major == b.Major && a.Minor == b.Minor)
}

// A link is one name of an inode.
type link struct {
	dir  Ino
	name string
}

func (d *differ) edit(ino Ino) {
	if !d.edited[ino] {
		d.edited[ino] = true
		d.touch(d.links(ino)...)
	}
}

// touch marks links, and the way to each from the top.
func (d *differ) touch(links ...link) {
	for len(links) > 0 {
		l := links[len(links)-1]
		links = links[:len(links)-1]
		if len(l.name) > MaxName || !validName(l.name) {
			_ = d.to.damaged(l.dir, "holds a bad name") // its next call reports it
			return
		}
		if d.touched[l.dir] == nil {
			d.touched[l.dir] = map[string]bool{}
			links = append(links, d.links(l.dir)...)
		}
		d.touched[l.dir][strings.Clone(l.name)] = true
	}
}

func (d *differ) links(ino Ino) (links []link) {
	for suffix := range d.to.scan(ino, kindName, "") {
		if d.budget--; d.budget < 0 {
			break
		}
		links = append(links, link{Ino(parseOrdinal(suffix)), suffix[min(len(suffix), ordinalSize):]})
	}
	return links
}

// compare visits a path if it differs, and then all that differs beneath it.
func (d *differ) compare(path string, old, a Attr) error {
	if len(path) > maxPath {
		d.partial = true
		return nil
	}
	same := old.Ino == a.Ino
	if same && d.edited[a.Ino] || !same && (!old.IsDir() || !alike(old, a)) {
		d.visit(Change{Path: "/" + strings.TrimPrefix(path, "/"), Old: old, New: a})
	}
	names, err := d.candidates(old, a)
	if err != nil {
		return err
	}
	for _, name := range names {
		before, errOld := d.from.child(old, name)
		after, errNew := d.to.child(a, name)
		if err := errors.Join(errOld, errNew); err != nil {
			return err
		}
		if err := d.compare(path+"/"+name, before, after); err != nil {
			return err
		}
	}
	if d.budget < 0 {
		return ErrTooManyChanges
	}
	return nil
}

// candidates returns the sorted names in two directories that may differ, and
// charges the budget for them.
func (d *differ) candidates(old, a Attr) ([]string, error) {
	var names []string
	if old.Ino == a.Ino && old.IsDir() && a.IsDir() {
		names = slices.Collect(maps.Keys(d.touched[a.Ino]))
	} else {
		for _, side := range []struct {
			fs  *FS
			dir Attr
		}{{d.from, old}, {d.to, a}} {
			if !side.dir.IsDir() {
				continue
			}
			entries, err := side.fs.ReadDir(side.dir.Ino, "", d.budget+1)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				names = append(names, e.Name)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > d.budget {
		names, d.budget = names[:max(d.budget, 0)], -1
		return names, nil
	}
	d.budget -= len(names)
	return names, nil
}

// child is Lookup, but gives a zero Attr for what is not there.
func (fs *FS) child(dir Attr, name string) (Attr, error) {
	if !dir.IsDir() {
		return Attr{}, nil
	}
	a, err := fs.Lookup(dir.Ino, name)
	if errors.Is(err, syscall.ENOENT) {
		err = nil
	}
	return a, err
}

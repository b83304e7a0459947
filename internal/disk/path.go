package disk

import (
	"strings"
	"syscall"
)

const maxSymlinks = 40

// Resolve returns the inode at a path, which is taken from the top whether or
// not it starts with a slash. Neither ".." nor a symbolic link leads outside.
// A link in the last position is followed only if follow is set.
func (fs *FS) Resolve(path string, follow bool) (Attr, error) {
	top, err := fs.Stat(RootIno)
	if err != nil {
		return Attr{}, err
	}
	trail, links := []Attr{top}, 0
	for more := true; more; {
		var name string
		name, path, more = strings.Cut(path, "/")
		dir := trail[len(trail)-1]
		if !dir.IsDir() {
			return Attr{}, syscall.ENOTDIR
		}
		if name == ".." && len(trail) > 1 {
			trail = trail[:len(trail)-1]
		}
		if name == "" || name == "." || name == ".." {
			continue
		}
		a, err := fs.Lookup(dir.Ino, name)
		if err != nil {
			return Attr{}, err
		}
		if a.Type() != syscall.S_IFLNK || !more && !follow {
			trail = append(trail, a)
			continue
		}
		if links++; links > maxSymlinks {
			return Attr{}, syscall.ELOOP
		}
		target, err := fs.Readlink(a.Ino)
		if err != nil {
			return Attr{}, err
		}
		if target == "" {
			return Attr{}, syscall.ENOENT
		}
		if strings.HasPrefix(target, "/") {
			trail = trail[:1]
		}
		if more {
			target += "/" + path
		}
		path, more = target, true
	}
	return trail[len(trail)-1], nil
}

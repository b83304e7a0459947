package client

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/numinous-sandbox/numinous/api"
)

const (
	// A context is worth keeping from this size, with each file counted as fileCost more.
	minKeptContext = 4 << 20
	fileCost       = 1 << 10
	// File times move in ticks: of the kernel's clock, or on some file systems of whole seconds.
	fineTick, coarseTick = 20 * time.Millisecond, 2 * time.Second
	// maxRemoved bounds the bytes of removed paths, which JSON may make six times as many.
	maxRemoved = 256 << 10
)

// A listing has a path and a stamp for each file of a context, each before a NUL.
// A directory's path ends with a slash. The hash of a listing is its context's
// version, so one that is stale or damaged names no version that a server has.
type listing []byte

func (l listing) version() string { return fmt.Sprintf("%x", sha256.Sum256(l)) }

// nameContext returns nil for a small context. Like Git, it knows a file by its inode,
// size and times, of which the time of its last change cannot be set back.
func nameContext(dir string, files []contextFile) (*api.KeptContext, listing, error) {
	host, _ := os.Hostname() // it only tells the names of two machines apart
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	var (
		l      listing
		cost   int64
		settle time.Duration
	)
	for _, f := range files {
		info, err := os.Lstat(f.path)
		if err != nil {
			return nil, nil, err
		}
		if cost += fileCost; info.IsDir() {
			l = fmt.Appendf(l, "%s/\x00%o\x00", f.name, info.Mode()) // its times also follow the files that are left out
			continue
		}
		h, err := tar.FileInfoHeader(info, "") // which knows each system's ctime
		if err != nil {
			return nil, nil, err
		}
		changed, tick := cmp.Or(h.ChangeTime, h.ModTime), fineTick
		if changed.Nanosecond() == 0 {
			tick = coarseTick
		}
		cost, settle = cost+info.Size(), max(settle, min(tick-time.Since(changed), tick))
		l = fmt.Appendf(l, "%s\x00%o %d %d %d %d\x00", f.name, info.Mode(), inode(info), info.Size(), h.ModTime.UnixNano(), changed.UnixNano())
	}
	if cost < minKeptContext {
		return nil, nil, nil
	}
	time.Sleep(settle) // so that a change after the files are read has another time
	return &api.KeptContext{Name: host + ":" + abs, Version: l.version()}, l, nil
}

// remember saves l in one of 256 files, and returns what that had. If it fails, or
// two contexts share a file, all of a context is sent.
func (l listing) remember(cacheDir, name string) (last listing) {
	if cacheDir == "" {
		if cacheDir, _ = os.UserCacheDir(); cacheDir == "" {
			return nil
		}
	}
	file := filepath.Join(cacheDir, "numinous", fmt.Sprintf("context-go-%02x", sha256.Sum256([]byte(name))[0]))
	if last, _ = os.ReadFile(file); !bytes.Equal(last, l) && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = os.WriteFile(file, l, 0o600)
	}
	return last
}

// since returns the files of l that an earlier listing lacks, with every directory,
// and the paths that l has lost. It reports whether that is a way to send l.
func (l listing) since(last listing, files []contextFile) (changed []contextFile, removed []string, ok bool) {
	was := map[string]string{}
	for fields := strings.Split(string(last), "\x00"); len(fields) > 1; fields = fields[2:] {
		was[fields[0]] = fields[1]
	}
	lost, fields := maps.Clone(was), strings.Split(string(l), "\x00")
	for i, f := range files {
		name, stamp := fields[2*i], fields[2*i+1]
		if delete(lost, name); was[name] != stamp || strings.HasSuffix(name, "/") {
			changed = append(changed, f)
		}
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		name = strings.TrimSuffix(name, "/")
		// A directory that .dockerignore leaves out is there for a file's sake, and would stay behind.
		dir := path.Dir(name)
		if size += len(name) + 1; size > maxRemoved || !utf8.ValidString(name) || dir != "." && was[dir+"/"] == "" {
			return nil, nil, false
		}
		removed = append(removed, name)
	}
	return changed, removed, len(changed) < len(files) && !bytes.Equal(last, l)
}

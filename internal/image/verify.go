package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Verify reports on each image in the directory of a Store, which a running server may have open.
func Verify(ctx context.Context, dir string, packs *pack.Store, report func(name string, err error)) error {
	files, err := fs.Glob(os.DirFS(dir), "*.json")
	for _, name := range files {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		path, rec := filepath.Join(dir, name), new(record)
		b, err := os.ReadFile(path)
		if err == nil {
			err = rec.decode(b)
		}
		if err == nil {
			name = rec.Name + " of " + rec.Org
			packs.Retain(rec.Disk.Packs...)
			err = packs.Verify(rec.Disk.Packs...)
			packs.Release(rec.Disk.Packs...)
		}
		// The server may have removed or replaced it meanwhile.
		if now, gone := os.ReadFile(path); !errors.Is(gone, fs.ErrNotExist) && string(now) == string(b) {
			report(name, err)
		}
	}
	return err
}

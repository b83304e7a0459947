// Package planetest holds every plane to the contract of package plane, and
// starts real machines for other packages' tests. It needs root, and the
// binaries and test image that "make test" builds first.
package planetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/pack"
)

// shared is imported once for all the tests of a package.
var shared struct {
	dir   string
	once  sync.Once
	store *history.Store
	image *history.Manifest
	err   error
}

// Main is the TestMain of any package that uses this one.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "numinous-planetest-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	shared.dir = dir
	m.Run()
}

// Image returns the test image, and the store that it is in.
func Image(tb testing.TB) (*history.Store, *history.Manifest) {
	tb.Helper()
	shared.once.Do(func() { shared.err = importImage() })
	Check(tb, shared.err)
	return shared.store, shared.image
}

func importImage() error {
	if shared.dir == "" {
		return errors.New("TestMain must call planetest.Main")
	}
	packs, err := pack.Open(filepath.Join(shared.dir, "packs"))
	if err != nil {
		return err
	}
	if shared.store, err = history.Open(filepath.Join(shared.dir, "checkpoints"), packs); err != nil {
		return err
	}
	nothing, err := guard.New(nil)
	if err != nil {
		return err
	}
	images, err := image.Open(image.Options{Dir: filepath.Join(shared.dir, "images"), Packs: packs, Guard: nothing})
	if err != nil {
		return err
	}
	defer images.Close()
	path, err := harness.ImageTar()
	if err != nil {
		return err
	}
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	if _, err := images.Import(context.Background(), "test", harness.Image, archive); err != nil {
		return err
	}
	imported, err := images.Resolve(context.Background(), "test", harness.Image)
	if err == nil {
		shared.image = history.FromDisk("test", imported.Disk)
	}
	return err
}

// Check ends the test if there is an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

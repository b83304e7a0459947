// Package programs is the image of real programs that scripts/programs-image.sh
// builds, and the jobs in it that the benchmark times. Its tests run those jobs
// and others with history on, and carry each on in forks taken midway.
package programs

import (
	"context"
	"os"

	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

// Image is the name that Import gives the image.
const Image = "programs"

// Each job is a script for "sh -e" that needs no network and can be repeated.
const (
	// TestSuite runs Click's tests under pytest.
	TestSuite = `cd /opt/click
PYTHONPATH=src:/opt/python python3 -m pytest -p no:cacheprovider -k 'not pager'`

	// Build compiles Lua on every core, with $CFLAGS.
	Build = `cd /opt/lua
rm -f ./*.o liblua.a lua
make -j"$(nproc)" CFLAGS="$CFLAGS -DLUA_USE_LINUX" MYLIBS=-ldl lua`

	// Install unpacks ESLint, Express and Lodash from npm's cache.
	Install = `cd /opt/app
rm -rf node_modules
npm install --offline --cache /opt/npm-cache --no-audit --no-fund --no-update-notifier`
)

// Import adds the image to a server.
func Import(ctx context.Context, c *client.Client) error {
	path, err := harness.Path(".cache/programs-image.tar")
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = c.ImportImage(ctx, Image, f)
	return err
}

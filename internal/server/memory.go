package server

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/numinous-sandbox/numinous/internal/cgroup"
	"github.com/numinous-sandbox/numinous/internal/wake"
)

// followMemoryLimit tells Go's collector of the cgroup's limit, which may change while
// the server runs. Otherwise the garbage of a few large requests could pass it.
func followMemoryLimit(ctx context.Context) {
	const every, unlimited = 10 * time.Second, 1 << 60
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	for {
		limit := cgroup.OwnMemoryLimit() / 4 * 3 // the rest is for SQLite, sockets and the page cache
		if debug.SetMemoryLimit(limit) != limit && limit < unlimited {
			slog.Info("the server's heap is held within its cgroup's limit", "bytes", limit)
		}
		if !wake.Sleep(ctx, every) {
			return
		}
	}
}

// Package server assembles a whole numinousd, control plane and node, over one
// data directory, and holds the operator's commands that work on it.
//
// Invariant: one server at a time uses a data directory. It answers no request
// until it has settled what the last one left.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/numinous-sandbox/numinous/internal/control"
	"github.com/numinous-sandbox/numinous/internal/control/retention"
	"github.com/numinous-sandbox/numinous/internal/control/sandboxes"
	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/gateway/modelproxy"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/meter"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/driver"
	"github.com/numinous-sandbox/numinous/internal/sysmon"
)

// grace is how long requests in progress may go on once the server is told to stop.
const grace = 2 * time.Second

// Config is the operator's choices. The flags of "numinousd serve" describe them.
type Config struct {
	DataDir, Database, Blobs string
	Listen, MetricsListen    string
	Version                  string
	FirstKey                 string // of the first org; generated if empty

	OvercommitCPU, OvercommitMemory float64
	PoolSize, Parked                int
	DefaultTTL, StallAfter          time.Duration

	MaxCreditWait, ExportTTL time.Duration

	ModelProxy string // the path of its settings
	SealingKey string // the path of the key of stored secrets
	Prices     string // the path of the table

	MicroVM MicroVM

	TLSCert, TLSKey string // paths
	Cluster         ClusterConfig

	Retention    retention.Limits
	CollectEvery time.Duration

	BlobsCache int64 // bytes
	BlobsGrace time.Duration

	ImageCache   int64  // bytes
	BuildCache   int64  // bytes for each org
	DockerROM    string // the path of its tarball
	Mirrors      []string
	AllowPrivate []string
	Resolvers    []string

	// WrapPlane, unless nil, stands between the node and gVisor. Tests give a host cards with it.
	WrapPlane func(plane.Plane) plane.Plane

	modelSettings modelproxy.Settings // as read from ModelProxy
}

// Serve runs a server until ctx ends, and then suspends its sandboxes. It calls
// ready with the server's URL once that answers.
func Serve(ctx context.Context, cfg Config, ready func(url string)) (err error) {
	var undo closers
	defer func() { err = errors.Join(err, undo.close()) }()

	// What can be refused is, before anything is written.
	addresses, err := guard.New(cfg.AllowPrivate)
	if err != nil {
		return fmt.Errorf("--allow-private: %w", err)
	}
	if cfg.Resolvers, err = gateway.ParseResolvers(cfg.Resolvers); err != nil {
		return fmt.Errorf("--resolver: %w", err)
	}
	asked, layoutErr := parseLayout(cfg.Database, cfg.Blobs)
	if asked.SealingKey, err = checkSealingKey(cfg.SealingKey); err != nil {
		return err
	}
	if cfg.modelSettings, err = loadModelSettings(cfg.ModelProxy); err != nil {
		return err
	}
	r, listen, roleErr := roleOf(cfg, addresses)
	bins, hostErr := r.checkHost()
	prices, pricesErr := loadPrices(cfg.Prices)
	if err := errors.Join(layoutErr, checkBucket(cfg.Blobs), roleErr, pricesErr, hostErr); err != nil {
		return err
	}
	if err := sysmon.Slow(); err != nil {
		slog.Warn("commands will start more slowly", "error", err)
	}
	background(&undo, followMemoryLimit)
	listener, err := net.Listen("tcp", listen.address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with %s", err, listen.flag)
	}
	defer listener.Close()
	addresses.Forbid(listener.Addr().(*net.TCPAddr).AddrPort().Port())
	serveMetrics, err := listenForMetrics(cfg.MetricsListen, addresses, &undo)
	if err != nil {
		return err
	}

	c, err := open(ctx, cfg, r, asked, bins, prices, addresses, &undo)
	if err != nil {
		return err
	}
	s, err := r.start(c, listener, &undo)
	if err != nil {
		return err
	}
	serveMetrics(s.gauges)
	defer context.AfterFunc(ctx, c.Admission.CloseGate)()
	ready(s.url)
	return serveHTTP(ctx, s.listener, s.handler)
}

// open builds the control plane from the bottom up, and adds to undo as it goes.
func open(ctx context.Context, cfg Config, r role, asked layout, bins binaries, prices meter.Prices, addresses *guard.Guard, undo *closers) (*opened, error) {
	dir, err := createDataDir(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	lock, err := dir.lock()
	if err != nil {
		return nil, err
	}
	undo.add(lock.Close)
	if dir.moved() {
		return nil, fmt.Errorf("%s has been moved into a cluster; give a new --data-dir", dir)
	}
	places, err := dir.pin(asked)
	if err != nil {
		return nil, err
	}
	blobs := DataDir(cmp.Or(places.Blobs, string(dir)))
	st, err := r.enter(ctx, dir, prices, undo)
	if err != nil {
		return nil, err
	}

	// Each holder of packs retains its own, and then the rest are swept.
	held, err := openStorage(ctx, cfg, blobs, st, addresses, undo)
	if err != nil {
		return nil, err
	}
	checkpoints, shared, imageStore := held.history, held.bucket, held.images
	machines, err := r.openPlanes(cfg, bins, driver.Config{
		Runtime: bins.runtime, History: checkpoints, Name: dir.name(), Dir: dir.join(machinesDir),
		Salvaged: func(name string, last *history.Manifest) error { return sandboxes.RecordSalvage(st, name, last) },
	}, undo)
	if err != nil {
		return nil, fmt.Errorf("%w; \"numinousd doctor\" says what this host lacks", err)
	}
	if err := checkpoints.Packs.Sweep(); err != nil {
		return nil, err
	}

	poolSize := cfg.PoolSize
	if poolSize == 0 {
		poolSize = -1 // to the node, 0 is its default
	}
	first := machines.first()
	if cfg.WrapPlane != nil {
		first = cfg.WrapPlane(first)
	}
	buckets := addresses.SecureTransport()
	undo.add(func() error { buckets.CloseIdleConnections(); return nil })
	downloads := addresses.Transport()
	undo.add(func() error { downloads.CloseIdleConnections(); return nil })
	c, err := control.Open(ctx, control.Config{
		Store: st, Images: imageStore, ExportDir: blobs.join(exportsDir), Buckets: buckets, DefaultTTL: cfg.DefaultTTL,
		Retention: cfg.Retention, CollectEvery: cfg.CollectEvery, Guard: addresses, Resolvers: cfg.Resolvers,
		Downloads: downloads, BuildCache: cfg.BuildCache, Blobs: shared, MaxCreditWait: cfg.MaxCreditWait, ExportTTL: cfg.ExportTTL,
		DockerROM: dockerROMPaths(cfg.DockerROM, string(dir), bins), ModelProxy: cfg.modelSettings, Cluster: r.peers(),
		Node: node.Config{
			Plane: first, MicroVM: machines.microVM, History: checkpoints, Dir: dir.join(outputDir),
			OvercommitCPU: cfg.OvercommitCPU, OvercommitMemory: cfg.OvercommitMemory, PoolSize: poolSize, StallAfter: cfg.StallAfter,
		},
	})
	if err != nil {
		return nil, err
	}
	undo.add(c.Close)
	shared.Start(imageStore, cfg.CollectEvery)
	return &opened{c, checkpoints, shared, machines}, nil
}

// serveHTTP serves until ctx ends, and returns when no handler is running.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	requests, cancelRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRequests()
	var connections sync.WaitGroup
	srv := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    128 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				connections.Done()
			}
		},
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	err := srv.Serve(listener)
	if ctx.Err() != nil {
		slog.Info("stopping: running sandboxes are suspended, and resume at the next start")
		err = nil
	}

	// Requests get time to finish, then to say that they were cut short, and then
	// lose their connections.
	defer time.AfterFunc(grace, cancelRequests).Stop()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*grace)
	defer cancel()
	if srv.Shutdown(deadline) != nil {
		srv.Close()
	}
	connections.Wait()
	return err
}

// closers undoes a series of steps, last first.
type closers []func() error

func (c *closers) add(undo func() error) { *c = append(closers{undo}, *c...) }

func (c *closers) close() (err error) {
	for _, undo := range *c {
		err = errors.Join(err, undo())
	}
	return err
}

// binaries are the programs that are installed beside numinousd.
type binaries struct{ runtime, guest string }

func findBinaries() (binaries, error) {
	self, err := os.Executable()
	if err != nil {
		return binaries{}, err
	}
	dir := filepath.Dir(self)
	b := binaries{runtime: filepath.Join(dir, "numinous-runtime"), guest: filepath.Join(dir, "numinous-guest")}
	for _, path := range []string{b.runtime, b.guest} {
		if _, err := os.Stat(path); err != nil {
			return b, fmt.Errorf("%w; install it beside numinousd, as \"make build\" does", err)
		}
	}
	return b, nil
}

func checkRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("numinousd needs root, to make cgroups and namespaces; run it with sudo")
	}
	return nil
}

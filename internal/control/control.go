// Package control holds the business rules: it decides what should exist, and
// records it in the store. Each noun has a package, and this one assembles them.
//
// Invariant: every operation takes the caller's org, and treats what belongs to
// another as absent. A failure that the caller can act on is an *api.Error.
package control

import (
	"context"
	"errors"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/blobs"
	"github.com/numinous-sandbox/numinous/internal/control/admission"
	"github.com/numinous-sandbox/numinous/internal/control/batches"
	"github.com/numinous-sandbox/numinous/internal/control/billing"
	"github.com/numinous-sandbox/numinous/internal/control/execs"
	"github.com/numinous-sandbox/numinous/internal/control/exports"
	"github.com/numinous-sandbox/numinous/internal/control/files"
	"github.com/numinous-sandbox/numinous/internal/control/images"
	"github.com/numinous-sandbox/numinous/internal/control/models"
	"github.com/numinous-sandbox/numinous/internal/control/network"
	"github.com/numinous-sandbox/numinous/internal/control/orgs"
	"github.com/numinous-sandbox/numinous/internal/control/ports"
	"github.com/numinous-sandbox/numinous/internal/control/retention"
	"github.com/numinous-sandbox/numinous/internal/control/roms"
	"github.com/numinous-sandbox/numinous/internal/control/sandboxes"
	"github.com/numinous-sandbox/numinous/internal/control/shares"
	"github.com/numinous-sandbox/numinous/internal/control/spend"
	"github.com/numinous-sandbox/numinous/internal/control/stats"
	"github.com/numinous-sandbox/numinous/internal/control/steps"
	"github.com/numinous-sandbox/numinous/internal/control/templates"
	"github.com/numinous-sandbox/numinous/internal/control/trajectory"
	"github.com/numinous-sandbox/numinous/internal/control/trials"
	"github.com/numinous-sandbox/numinous/internal/control/volumes"
	"github.com/numinous-sandbox/numinous/internal/control/webhooks"
	"github.com/numinous-sandbox/numinous/internal/docker"
	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/gateway/guard"
	"github.com/numinous-sandbox/numinous/internal/gateway/modelproxy"
	"github.com/numinous-sandbox/numinous/internal/gateway/upstream"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/image/mirror"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// Config is what the control plane stands on.
type Config struct {
	Store      *store.Store
	Images     *image.Store
	Blobs      *blobs.Store // nil without a bucket
	DockerROM  []string     // the paths at which it may be
	Node       node.Config  // without its Observer and its Gateway
	Guard      *guard.Guard // of the addresses that a tenant names
	Resolvers  []string     // of sandboxes' lookups
	ModelProxy modelproxy.Settings
	ExportDir  string
	ExportTTL  time.Duration
	Buckets    *guard.Transport // of exports to S3
	DefaultTTL time.Duration
	Cluster    Cluster

	MaxCreditWait time.Duration

	Retention    retention.Limits // of the sandboxes that set none
	CollectEvery time.Duration

	Downloads  *guard.Transport // for a Dockerfile's ADD
	BuildCache int64            // bytes for each org
}

// Control is the control plane, with the node that it directs.
type Control struct {
	Orgs      *orgs.Service
	Images    *images.Service
	Templates *templates.Service
	Sandboxes *sandboxes.Service
	Admission *admission.Service
	Billing   *billing.Service
	Batches   *batches.Service
	GPU       *batches.GPU
	GPUHost   *batches.GPUHost
	Retention *retention.Service
	Execs     *execs.Service
	Files     *files.Service
	Ports     *ports.Service
	Exports   *exports.Service
	ROMs      *roms.Service
	Steps     *steps.Service
	Network   *network.Service
	Models    *models.Service
	Volumes   *volumes.Service
	Webhooks  *webhooks.Service
	Trials    *trials.Service
	Stats     *stats.Service
	Shares    *shares.Service

	Spend      *spend.Service
	Trajectory *trajectory.Service

	store    *store.Store
	node     *node.Node
	blobs    *blobs.Store
	recorder *steps.Recorder
	traffic  *network.Recorder
	budgets  *billing.Watcher
}

// Open starts the node and settles whatever the last server left unfinished.
func Open(ctx context.Context, cfg Config) (*Control, error) {
	c := &Control{store: cfg.Store, recorder: steps.NewRecorder(cfg.Store), traffic: network.NewRecorder(cfg.Store)}
	c.Trajectory = trajectory.New(cfg.Store, func(org, id string) { c.Sandboxes.Spent(org, id) })
	c.Orgs = orgs.New(cfg.Store)
	c.connect(&cfg)
	n, err := node.New(cfg.Node)
	if err != nil {
		return nil, err
	}
	c.node, c.blobs = n, cfg.Blobs
	n.MirrorOutput(cfg.Blobs.Mirror)
	c.addActors(&cfg)
	c.addFollowers(&cfg)
	c.Exports, err = exports.Open(cfg.ExportDir, cfg.ExportTTL, cfg.Blobs, cfg.Store, n, c.Sandboxes, upstream.Web{Transport: cfg.Buckets, Route: c.Orgs.Route})
	if err == nil {
		c.ROMs, err = roms.Open(roms.Config{Store: cfg.Store, Blobs: cfg.Blobs, History: cfg.Node.History, Room: c.Sandboxes.Room, Drop: c.Retention.Drop})
	}
	if err == nil {
		err = c.recoverAll(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	if cfg.Store.Node() == "" { // in a cluster, see Lead
		c.budgets = billing.Watch(cfg.Store, c.Sandboxes)
	}
	return c, nil
}

// connect gives the node its gateway, and has it report to services that are yet to be made.
func (c *Control) connect(cfg *Config) {
	cfg.Node.Observer = observer{c}
	cfg.Node.OnCheckpoint = func(id string, at node.Checkpoint) error { return c.Sandboxes.Checkpointed(id, at) }
	cfg.Node.OnRewound = func(id string, to *history.Manifest) { c.Sandboxes.Rewound(id, to) }
	cfg.Node.OnStall = func(id string, stall *node.Stall) { c.Sandboxes.Stalled(id, stall) }
	cfg.Node.OnStep, cfg.Node.OnSamples = c.recorder.Step, c.recorder.Samples
	cfg.Node.OnGPUHeld = func(id string, held bool, at time.Time) { c.Sandboxes.GPUHeld(id, held, at) }
	cfg.Node.StartGPUJob = func(job plane.GPUJob) error { return c.GPUHost.Start(job) }
	cfg.Node.OnTraffic = c.traffic.Changed
	route := c.Orgs.Route
	if cfg.Store.Node() != "" {
		known := orgs.NewRoutes(c.Orgs)
		route, cfg.Cluster.Sandboxes.Hosting = known.Route, known.Learn
	}
	cfg.Node.Gateway = gateway.New(gateway.Config{Guard: cfg.Guard, Resolvers: cfg.Resolvers, Route: route, Archive: c.traffic, Mirror: mirror.Mirror{Images: cfg.Images, Room: cfg.Node.History.Room}})
}

// addActors makes the services that start sandboxes and act on them.
func (c *Control) addActors(cfg *Config) {
	n := c.node
	c.Webhooks = webhooks.Start(webhooks.Config{Store: cfg.Store, Transport: cfg.Guard.Transport(), Check: cfg.Guard.Check})
	c.Retention = retention.New(retention.Config{
		Store: cfg.Store, Node: n, History: cfg.Node.History, Defaults: cfg.Retention, CollectEvery: cfg.CollectEvery, Due: cfg.Cluster.ReviewDue,
	})
	c.Execs = execs.New(cfg.Store, n, func(ctx context.Context, org, id string) (*store.Sandbox, func(), error) {
		return c.Sandboxes.Use(ctx, org, id)
	})
	c.Admission = admission.New(admission.Config{Store: cfg.Store, Node: cfg.Cluster.host(n), Room: func() error { return c.Sandboxes.Room() }})
	c.Sandboxes = sandboxes.New(sandboxes.Config{
		Store: cfg.Store, Node: n, History: cfg.Node.History, Images: cfg.Images, Execs: c.Execs, DefaultTTL: cfg.DefaultTTL,
		Retention: c.Retention, Admission: c.Admission, MaxCreditWait: cfg.MaxCreditWait, OnForked: c.Trajectory.Restored,
		ModelProxy: func(sb *store.Sandbox) node.ModelProxy { return c.Models.Proxy(sb) },
		Docker:     &docker.ROM{Images: cfg.Images, Paths: cfg.DockerROM},
		OnRestored: func(id string, to *history.Manifest) {
			c.recorder.Restored(id, to)
			c.Trajectory.Restored(id, to)
		},
		Cluster: cfg.Cluster.Sandboxes, Blobs: cfg.Blobs,
	})
	c.Batches = batches.New(batches.Config{Store: cfg.Store, Admission: c.Admission, Sandboxes: c.Sandboxes, Execs: c.Execs, Nodes: cfg.Cluster.Batches})
	c.GPUHost = batches.NewGPUHost(c.Batches, n)
	c.GPU = batches.NewGPU(c.Batches, c.GPUHost)
	c.Images = images.New(cfg.Store, cfg.Images, c.Sandboxes.Room)
	c.Volumes = volumes.New(cfg.Store, c.Sandboxes.Drop)
	c.Files = files.New(cfg.Store, n, c.Sandboxes)
	c.Ports = ports.New(cfg.Store, n, c.Sandboxes)
	c.Templates = templates.New(templates.Config{
		Store: cfg.Store, Node: n, History: cfg.Node.History, Images: cfg.Images, Sandboxes: c.Sandboxes, Admission: c.Admission,
		Web: upstream.Web{Transport: cfg.Downloads, Route: c.Orgs.Route}, CacheSize: cfg.BuildCache, Drop: c.Retention.Drop,
	})
}

// addFollowers makes the services that follow what sandboxes do.
func (c *Control) addFollowers(cfg *Config) {
	c.Steps = steps.New(steps.Config{
		Store: cfg.Store, History: cfg.Node.History, Recorder: c.recorder, Sandboxes: c.Sandboxes, Execs: c.Execs, Trajectory: c.Trajectory,
	})
	c.Billing = billing.New(cfg.Store, c.Steps)
	c.Network = network.New(network.Config{Store: cfg.Store, Sandboxes: c.Sandboxes, Recorder: c.traffic, FlushSteps: c.Steps.Flush})
	c.Trials = trials.Start(trials.Config{
		Store: cfg.Store, Sandboxes: c.Sandboxes, Retention: c.Retention, Steps: c.Steps, Billing: c.Billing, Network: c.Network,
	})
	c.Spend = spend.New(spend.Config{Store: cfg.Store, AtOwner: cfg.Cluster.Spend, Sandboxes: c.Sandboxes, Trials: c.Trials, Flush: c.Trajectory.FlushOrg})
	c.Stats = stats.New(cfg.Store, c.Trials)
	c.Shares = shares.New(cfg.Store, c.Trials)
	c.Models = models.New(models.Config{
		Store: cfg.Store, Sandboxes: c.Sandboxes, Settings: cfg.ModelProxy, Dial: cfg.Node.Gateway.DialName, Record: c.Trajectory.Record,
	})
}

// recoverAll settles what the last server left unfinished. The order matters.
func (c *Control) recoverAll(ctx context.Context) error {
	for _, step := range []func() error{
		func() error { return c.node.SweepOutput(c.store.HasSandbox) },
		c.recorder.Recover,
		func() error { return c.store.FreeBuildSlot("") }, // no build outlives its server
		c.Admission.Recover,
		func() error { return c.Sandboxes.Recover(ctx) },
		c.store.SweepModelWaits,
		c.Batches.Recover,
		c.GPUHost.Recover,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Close suspends the running sandboxes, for the next Open to resume, and stops
// the node. No request may be in progress.
func (c *Control) Close() error {
	defer c.Webhooks.Close()
	c.Models.Close()
	c.Trials.Close()
	defer c.recorder.Flush()
	defer c.Trajectory.Flush()
	c.GPUHost.Close()
	c.Batches.Close()
	defer c.traffic.Flush()
	c.budgets.Close()
	if c.ROMs != nil {
		c.ROMs.Close()
	}
	return errors.Join(c.Sandboxes.Close(), c.node.Close())
}

// observer hands the node's reports to the services that they concern.
type observer struct{ *Control }

func (o observer) Died(sandbox string, why *api.Error) {
	o.Sandboxes.Died(sandbox, why)
	o.Templates.Died(sandbox, why)
}

func (o observer) OOMKilled(sandbox, process string) { o.Sandboxes.OOMKilled(sandbox, process) }

func (o observer) ExecEnded(sandbox, exec string, r node.Result) {
	o.Execs.Ended(sandbox, exec, r)
	o.Batches.ExecEnded(sandbox)
}

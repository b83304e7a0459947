package sentry

import (
	"context"

	"gvisor.dev/gvisor/pkg/state"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/savable"
)

// The types in a checkpoint. Their names here are part of its format.
func init() {
	state.Register(&channel{})
	state.Register(&network{})
	state.Register(&epollRest{})
	state.Register(&transferRest{})
	state.Register(&laned{})
	state.Register(&diskOverlay{})
}

// restored gathers the loaded objects that must be tied to this process.
type restored struct {
	listener *channel
	network  *network
}

// restoredKey finds a *restored in the context of a load.
type restoredKey struct{}

func (*channel) StateTypeName() string     { return "sentry.channel" }
func (*channel) StateFields() []string     { return savable.Fields[channel]() }
func (c *channel) StateSave(to state.Sink) { savable.Save(to, c) }

func (c *channel) StateLoad(ctx context.Context, from state.Source) {
	savable.Load(from, c)
	from.AfterLoad(func() {
		if c.listener {
			ctx.Value(restoredKey{}).(*restored).listener = c
		}
	})
}

func (*network) StateTypeName() string     { return "sentry.network" }
func (*network) StateFields() []string     { return savable.Fields[network]() }
func (n *network) StateSave(to state.Sink) { savable.Save(to, n) }

func (n *network) StateLoad(ctx context.Context, from state.Source) {
	savable.Load(from, n)
	ctx.Value(restoredKey{}).(*restored).network = n
}

func (*epollRest) StateTypeName() string                            { return "sentry.epollRest" }
func (*epollRest) StateFields() []string                            { return savable.Fields[epollRest]() }
func (r *epollRest) StateSave(to state.Sink)                        { savable.Save(to, r) }
func (r *epollRest) StateLoad(_ context.Context, from state.Source) { savable.Load(from, r) }

func (*transferRest) StateTypeName() string                            { return "sentry.transferRest" }
func (*transferRest) StateFields() []string                            { return savable.Fields[transferRest]() }
func (r *transferRest) StateSave(to state.Sink)                        { savable.Save(to, r) }
func (r *transferRest) StateLoad(_ context.Context, from state.Source) { savable.Load(from, r) }

func (*laned) StateTypeName() string                            { return "sentry.laned" }
func (*laned) StateFields() []string                            { return savable.Fields[laned]() }
func (e *laned) StateSave(to state.Sink)                        { savable.Save(to, e) }
func (e *laned) StateLoad(_ context.Context, from state.Source) { savable.Load(from, e) }

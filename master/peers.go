package master

import (
	"context"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
)

// Peers is what joins masters that share their stores. It is safe for concurrent
// use. While the others cannot be reached, its errors wrap job.ErrUnavailable.
type Peers interface {
	// Sync returns once this master's stores show all that any master had stored before the call.
	Sync(ctx context.Context) error
	// Publish hands a job to every master, this one included, in one order for all.
	Publish(ctx context.Context, p channel.Publication) error
	// Fire hands an event to every master, this one included.
	Fire(ctx context.Context, e event.Event) error
	// FireLocal is Fire for an event from a command on this host, such as salt-key.
	FireLocal(ctx context.Context, e event.Event) error
	// Run passes on what the masters hand over, until ctx ends. It also fires the event of
	// each stored return, so that a master that dies between the two steps loses none.
	// A return whose load has "runner" is a runner's result, and has no such event.
	Run(ctx context.Context, bus *event.Bus, send func(context.Context, channel.Publication) error) error
}

func (m *Master) catchUp(ctx context.Context) error {
	if m.cfg.Peers == nil {
		return nil
	}
	return m.cfg.Peers.Sync(ctx)
}

func (m *Master) send(ctx context.Context, p channel.Publication) error {
	if m.cfg.Peers == nil {
		return m.publisher.Publish(ctx, p)
	}
	return m.cfg.Peers.Publish(ctx, p)
}

package master

import (
	"context"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
)

// Peers is what joins masters that share their stores. A single master is a cluster of one. It is
// safe for concurrent use. While the others cannot be reached, its errors wrap job.ErrUnavailable.
type Peers interface {
	// Sync returns once this master's stores show all that any master had stored before the call.
	Sync(ctx context.Context) error
	// Publish hands a job to every master, this one included, in one order for all.
	Publish(ctx context.Context, p channel.Publication) error
	// Fire hands an event to every master, this one included.
	Fire(ctx context.Context, e event.Event) error
	// FireLocal is Fire for an event from a command on this host, such as salt-key.
	FireLocal(ctx context.Context, e event.Event) error
	// Relay is Fire for what a minion has sent, which may be held back for slow readers. If the
	// event is that of a return in the job store, stored is true. Masters that follow their store
	// fire those from there, so that one that dies between the two steps loses none.
	Relay(ctx context.Context, e event.Event, stored bool) error
	// Run passes on what the masters hand over, until ctx ends. A stored return whose
	// load has "runner" is a runner's result, and has no event.
	Run(ctx context.Context, bus *event.Bus, send func(context.Context, channel.Publication) error) error
}

// alone is the Peers of a single master.
type alone struct{ m *Master }

func (alone) Sync(context.Context) error { return nil }

func (a alone) Publish(ctx context.Context, p channel.Publication) error {
	return a.m.publisher.Publish(mortal{ctx, a.m.life}, p)
}

// mortal is a lane's context, which ends a moment after the master, with an Err that waits that moment out.
// Otherwise a job could take the subscribers that a stop has closed for absent, and count as sent.
type mortal struct {
	context.Context
	life context.Context
}

func (c mortal) Err() error {
	if c.life.Err() != nil {
		<-c.Done()
	}
	return c.Context.Err()
}

func (a alone) Fire(ctx context.Context, e event.Event) error { return orClosed(a.m.bus.Fire(ctx, e)) }

func (a alone) FireLocal(ctx context.Context, e event.Event) error { return a.Relay(ctx, e, false) }

func (a alone) Relay(_ context.Context, e event.Event, _ bool) error {
	return orClosed(a.m.bus.Deliver(a.m.life, e))
}

func (alone) Run(context.Context, *event.Bus, func(context.Context, channel.Publication) error) error {
	return nil
}

// noting is the Peers of a cluster's member. It puts what that member hands over on a bus of its own too.
type noting struct {
	Peers
	own *event.Bus
}

func (n noting) Fire(ctx context.Context, e event.Event) error {
	return n.note(ctx, e, n.Peers.Fire(ctx, e), n.own.Fire)
}

func (n noting) FireLocal(ctx context.Context, e event.Event) error {
	return n.note(ctx, e, n.Peers.FireLocal(ctx, e), n.own.Deliver)
}

func (n noting) Relay(ctx context.Context, e event.Event, stored bool) error {
	return n.note(ctx, e, n.Peers.Relay(ctx, e, stored), n.own.Deliver)
}

func (n noting) note(ctx context.Context, e event.Event, err error, fire func(context.Context, event.Event) error) error {
	if err != nil || n.own.Stats().Subscriptions == 0 {
		return err
	}
	return orClosed(fire(ctx, e))
}

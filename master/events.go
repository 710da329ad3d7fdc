package master

import (
	"context"
	"errors"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/payload"
)

// Subscribe returns the master's events from now on whose tag matches one of the
// globs, or all if there are none. Close the subscription after use.
func (m *Master) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	sub, err := m.bus.Subscribe(ctx, globs...)
	return sub, orClosed(err)
}

// SubscribeOwn is [Master.Subscribe] for work that must be done once for each event. In a cluster it
// leaves out the events that came in through another member.
func (m *Master) SubscribeOwn(ctx context.Context, globs ...string) (*event.Subscription, error) {
	sub, err := m.own.Subscribe(ctx, globs...)
	return sub, orClosed(err)
}

// orClosed names the end of the bus, which is the master's.
func orClosed(err error) error {
	if errors.Is(err, event.ErrClosed) {
		return ErrClosed
	}
	return err
}

// Fire puts an event on the master's bus.
func (m *Master) Fire(ctx context.Context, e event.Event) error {
	e.Data = message.Traced(ctx, e.Data)
	type next = func(context.Context, event.Event) (struct{}, error)
	wraps := layers(m.cfg.Middleware, func(w Middleware) (func(context.Context, event.Event, next) (struct{}, error), bool) {
		return valueless(w.Fire), w.Fire != nil
	})
	_, err := through(ctx, m.lanes.events, wraps, e, func(ctx context.Context, e event.Event) (struct{}, error) { return struct{}{}, m.peers.Fire(ctx, e) })
	return err
}

// fire is for the master's own events, whose loss must not fail the work that they report.
func (m *Master) fire(ctx context.Context, e event.Event) {
	if err := m.Fire(context.WithoutCancel(ctx), e); err != nil && m.life.Err() == nil {
		m.log.WarnContext(ctx, "event dropped", "error", err)
	}
}

// hookPatience is how long a sign-in or a publish waits for its hook, which may then go on.
const hookPatience = time.Second

func (m *Master) notify(ctx context.Context, lane *guest.Lane, hook func(context.Context)) {
	done, err := guest.Go(ctx, lane, hook)
	if err != nil {
		m.log.ErrorContext(ctx, "a hook was not called", "error", err)
		return
	}
	select {
	case <-done:
	case <-time.After(hookPatience):
	case <-ctx.Done():
	}
}

func (m *Master) signedIn(ctx context.Context, who auth.Applicant, outcome auth.Outcome) {
	if outcome == auth.OutcomeAccept && m.cfg.Minions.Max > 0 {
		m.presence.Hear(who.ID) // holds its place
	}
	if !m.cfg.Events.NoAuth {
		m.fire(ctx, event.Build(event.Auth{Minion: who.ID, Action: event.Action(outcome), Accepted: outcome == auth.OutcomeAccept, PublicKey: who.Key.PEM()}))
	}
	if hook := m.cfg.Hooks.OnSignIn; hook != nil {
		m.notify(ctx, m.lanes.onSignIn, func(ctx context.Context) { hook(ctx, who, outcome) })
	}
}

// preserveData is in the context of a key removal that is to leave the minion's data.
type preserveData struct{}

func (m *Master) keyChanged(ctx context.Context, c auth.KeyChange) {
	e := event.Key{Minion: c.ID, Action: map[auth.KeyState]event.Action{auth.Accepted: event.ActionAccept, auth.Rejected: event.ActionReject, "": event.ActionDelete}[c.State]}
	if c.Key != nil {
		e.PublicKey = c.Key.PEM()
	}
	if c.State != auth.Accepted && ctx.Value(preserveData{}) == nil {
		m.forget(ctx, c.ID)
	}
	m.fire(ctx, event.Build(e))
}

func (m *Master) rotated(ctx context.Context) {
	m.log.InfoContext(ctx, "keys rotated")
	m.fire(ctx, event.Event{Tag: "key", Data: new(payload.Builder).Bool("rotate_aes_key", true).Build()})
}

func (m *Master) refreshed(ctx context.Context, minion string) {
	if !m.cfg.Events.NoRefresh {
		m.fire(ctx, event.Event{Tag: "minion/refresh/" + minion, Data: new(payload.Builder).Text("Minion data cache refresh", minion).Build()})
	}
}

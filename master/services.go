package master

import (
	"context"
	"errors"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/files"
	"github.com/saltwire/saltwire/master/internal/forward"
	"github.com/saltwire/saltwire/master/internal/keywheel"
	"github.com/saltwire/saltwire/master/internal/mine"
	"github.com/saltwire/saltwire/master/internal/peer"
	"github.com/saltwire/saltwire/master/internal/pillars"
	"github.com/saltwire/saltwire/master/internal/runners"
	"github.com/saltwire/saltwire/payload"
)

// addServices puts in place all that a master does besides jobs and returns.
func (m *Master) addServices() error {
	cfg, routes := &m.cfg, m.routes
	channel.Serve(routes, m.serveReturn)
	channel.Serve(routes, m.serveRevoke)
	channel.Serve(routes, func(context.Context, string, message.Tops) (payload.Raw, error) {
		return new(payload.Builder).Build(), nil
	})
	channel.Serve(routes, func(context.Context, string, message.Resources) (bool, error) { return true, nil })
	forward.Serve(routes, forward.Config{
		Syndics: cfg.Syndics, Keys: m.Keys(), Jobs: m.jobs, CacheDir: cfg.CacheDir, TakeReturn: m.takeReturn, Log: m.log,
		Fire: func(ctx context.Context, e event.Event) error { return m.peers.Relay(ctx, e, false) },
	})
	pillars.Serve(routes, pillars.Config{
		Source: cfg.Pillar, Lane: m.host.Lane("the pillar source", pillars.AtOnce, cfg.Timeouts.Pillar), Data: m.fleet.Data, Refreshed: m.refreshed, Log: m.log,
	})
	runners.Add(&m.commands.runners, runners.Config{Master: m, Jobs: m.jobs, Fleet: m.fleet, Syndics: cfg.Syndics, Gather: m.presence.Gather, EndTime: m.endTime, Log: m.log})
	keywheel.Add(&m.commands.wheel, m, cfg.Stores.HashType)
	groups := func() target.Nodegroups { return m.rules.Load().nodegroups }
	mine.Serve(routes, mine.Config{
		Store: cfg.Stores.Minions, Discard: cfg.Stores.NoMine, Rules: func() mine.Rules { return m.rules.Load().mine },
		Fleet: m.fleet, Nodegroups: groups, Sync: m.peers.Sync, Log: m.log,
	})
	peer.Serve(routes, peer.Config{
		Rules: func() peer.Rules { return m.rules.Load().peers }, Run: m.commands.runForMinion, Jobs: m.jobs, Log: m.log,
		Publish: func(ctx context.Context, acl eauth.ACL, j message.Job) (job.Receipt, error) {
			return m.publish(ctx, Publish{eauth.Operator{Name: m.rules.Load().operators.Owner().User, ACL: acl}, j})
		},
	})
	return files.Serve(routes, files.Config{
		Source: cfg.Files, Lane: m.host.Lane("the file source", 256, cfg.Timeouts.Pillar), StateOptions: cfg.StateOptions,
		Nodegroups: groups, MaxUpload: cfg.Minions.MaxUpload, CacheDir: cfg.CacheDir, Log: m.log,
	})
}

// Handle serves a command of your own to signed-in minions, who call it with
// channel.Call or minion.Call. The id that f gets is proven. Handle panics after
// Run has been called, or if the command exists.
func Handle[In, Out any](m *Master, cmd string, f func(ctx context.Context, minion string, in In) (Out, error)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.routes[cmd]; taken || m.started {
		panic("master: cannot add the command " + cmd + ": it exists, or Run has been called")
	}
	route := channel.Handle(f)
	handler, lane := route.Handler, m.host.Lane("the command "+cmd, 256, m.cfg.Timeouts.Pillar)
	route.Handler = func(ctx context.Context, r *channel.Request) (payload.Raw, error) {
		return guest.Call(ctx, lane, func(ctx context.Context) (payload.Raw, error) { return handler(ctx, r) })
	}
	m.routes[cmd] = route
}

// Present returns the accepted minions that are connected, sorted. On zeromq and
// ws, and in a cluster, it has to ping them, and waits up to five seconds for those that are not.
func (m *Master) Present(ctx context.Context) ([]string, error) {
	if m.life.Err() != nil {
		return nil, ErrClosed
	}
	return m.presence.Present(ctx)
}

func (m *Master) serveRevoke(ctx context.Context, minion string, q message.Revoke) (bool, error) {
	if m.cfg.Minions.NoRevoke {
		m.log.WarnContext(ctx, "a minion may not delete its key (see allow_minion_key_revoke)", "minion", minion)
		return false, nil
	}
	if q.KeepData {
		ctx = context.WithValue(ctx, preserveData{}, true)
	}
	if err := m.Keys().Delete(ctx, minion); err != nil && !errors.Is(err, auth.ErrNoKey) {
		return false, err
	}
	return true, nil
}

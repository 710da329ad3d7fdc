package minion

import (
	"context"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/values"
)

func (m *Minion) connect(ctx context.Context, client *channel.Client) error {
	l := m.parts.Masters.Of(client)
	session := m.parts.Masters.Begin(function.Scope{Minion: m, Link: l}.In(m.host.Life), l)
	err := m.parts.Pillars.Prepare(ctx, l)
	if err == nil {
		err = m.announce(session, l)
	}
	if err != nil {
		m.parts.Masters.Down(l)
		return err
	}
	m.parts.Masters.Up(l)
	m.parts.Pillars.Notify()
	if m.cfg.Startup.Fun != "" {
		m.startup.Do(func() { m.runStartupStates(l) })
	}
	repeat := func(name string, first, interval time.Duration, f func(context.Context) error) {
		if interval <= 0 {
			return
		}
		m.host.Crew.Every(session, first, interval, func() {
			if err := f(session); err != nil && session.Err() == nil {
				m.host.Log.WarnContext(session, name+" failed", "error", err)
			}
		})
	}
	repeat("mine.update", 0, m.cfg.Mine.Interval, m.parts.Mine.Update)
	repeat("minion_ping", m.cfg.Announce.Ping, m.cfg.Announce.Ping, func(ctx context.Context) error { return m.Fire(ctx, "minion_ping", "ping") })
	if f := m.cfg.Hooks.OnConnect; f != nil {
		m.onLink.Post("Hooks.OnConnect", 0, func(ctx context.Context) { f(ctx, l.Addr()) }).Await()
	}
	return nil
}

// announce fires the start events. If the master is slow to take them, jobs go ahead.
func (m *Minion) announce(session context.Context, l *uplink.Link) error {
	var err error
	if m.host.Crew.Go(func() {
		err = l.Announce(session, "Minion", m.cfg.ID, values.Pick(m.Grains(), m.cfg.Announce.Grains), m.cfg.Announce.Legacy)
		if err != nil && l.Up() && session.Err() == nil {
			m.host.Log.WarnContext(session, "the start event is lost", "master", l.Addr(), "error", err)
		}
	}).Within(masters.Patience) {
		return err
	}
	return nil
}

func (m *Minion) disconnect(_ context.Context, client *channel.Client, err error) {
	l := m.parts.Masters.Of(client)
	m.parts.Masters.Down(l)
	if f := m.cfg.Hooks.OnDisconnect; f != nil {
		m.onLink.Post("Hooks.OnDisconnect", 0, func(ctx context.Context) { f(ctx, l.Addr(), err) }).Await()
	}
}

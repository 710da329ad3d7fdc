package minion

import (
	"context"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
)

func (m *Minion) linkOf(client *channel.Client) *uplink.Link {
	return m.links[uplink.Find(m.links, client)]
}

func (m *Minion) firstUp() *uplink.Link {
	for _, l := range m.links {
		if l.Up() {
			return l
		}
	}
	return nil
}

// master returns the link for a request: to the master of the running job, else to the first that is up.
func (m *Minion) master(ctx context.Context) (*uplink.Link, error) {
	if s := scopeOf(ctx); s.minion == m && (s.link.Up() || !m.cfg.Failover) {
		return s.link, nil
	}
	return m.awaitLink(ctx)
}

func (m *Minion) connect(ctx context.Context, client *channel.Client) error {
	l := m.linkOf(client)
	m.mu.Lock()
	old, known := m.pillars[l]
	moved := m.cfg.Failover && m.latest != l
	m.mu.Unlock()
	// A master that still honours the last sign-in has the grains too, and is spared a whole fleet's pillars.
	if !known || moved || old.stale || old.signIns != l.Stats().SignIns {
		if err := m.loadPillar(ctx, l, false); err != nil && !known {
			return err
		} else if err != nil {
			m.log.WarnContext(ctx, "the last pillar stays in use", "master", l.Addr(), "error", err)
		}
	}
	if err := l.Announce(ctx, "Minion", m.cfg.ID, pick(m.Grains(), m.cfg.Announce.Grains), m.cfg.Announce.Legacy); err != nil {
		return err
	}
	m.startTimers(l)
	l.SetUp(true)
	m.mu.Lock()
	close(m.connected)
	m.latest, m.connected = l, make(chan struct{})
	m.mu.Unlock()
	if m.cfg.Hooks.OnConnect != nil {
		m.cfg.Hooks.OnConnect(ctx, l.Addr())
	}
	return nil
}

func (m *Minion) disconnect(ctx context.Context, client *channel.Client, err error) {
	l := m.linkOf(client)
	l.SetUp(false)
	m.mu.Lock()
	stop := m.timers[l]
	m.mu.Unlock()
	stop()
	if m.cfg.Hooks.OnDisconnect != nil {
		m.cfg.Hooks.OnDisconnect(ctx, l.Addr(), err)
	}
}

// startTimers starts the work that recurs while a link is up.
func (m *Minion) startTimers(l *uplink.Link) {
	ctx, stop := context.WithCancel(context.WithValue(m.running, scopeKey{}, scope{minion: m, link: l}))
	m.mu.Lock()
	m.timers[l] = stop
	m.mu.Unlock()
	if interval := m.cfg.Mine.Interval; interval > 0 {
		m.repeat(ctx, 0, interval, "mine.update", func() error {
			_, err := m.updateMine(ctx, mineUpdateArgs{})
			return err
		})
	}
	if interval := m.cfg.Announce.Ping; interval > 0 {
		m.repeat(ctx, interval, interval, "minion_ping", func() error { return m.Fire(ctx, "minion_ping", payload.Text("ping")) })
	}
}

// repeat calls f until ctx ends. It keeps no goroutine between the calls, which counts with thousands of minions.
func (m *Minion) repeat(ctx context.Context, first, interval time.Duration, name string, f func() error) {
	m.work.Add(1)
	armed := make(chan func() bool, 1)
	timer := time.AfterFunc(first, func() {
		defer m.work.Done()
		(<-armed)()
		if ctx.Err() != nil {
			return
		}
		if err := f(); err != nil && ctx.Err() == nil {
			m.log.WarnContext(ctx, name+" failed", "error", err)
		}
		m.repeat(ctx, interval, interval, name, f)
	})
	armed <- context.AfterFunc(ctx, func() {
		if timer.Stop() {
			m.work.Done()
		}
	})
}

// Call sends a command that the master serves with master.Handle. It tries again
// only while the command cannot have run.
func Call[Out any](ctx context.Context, m *Minion, cmd string, in any) (out Out, err error) {
	l, err := m.master(ctx)
	if err != nil {
		return out, err
	}
	return channel.Call[Out](ctx, l.Client, cmd, in)
}

// ask sends a command that is harmless to repeat.
func (m *Minion) ask(ctx context.Context, cmd string, fields *payload.Builder) (payload.Raw, error) {
	l, err := m.master(ctx)
	if err != nil {
		return nil, err
	}
	return l.Ask(ctx, cmd, fields)
}

// tell sends a command that must not take effect twice.
func (m *Minion) tell(ctx context.Context, cmd string, fields *payload.Builder) (payload.Raw, error) {
	l, err := m.master(ctx)
	if err != nil {
		return nil, err
	}
	return l.Tell(ctx, cmd, fields)
}

package minion

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
)

// patience is how long jobs wait for a request that they can do without.
const patience = 10 * time.Second

// A session is the time for which a link is up. Its context ends with it.
type session struct {
	ctx  context.Context
	stop context.CancelFunc
	// renewing says that the pillar is being asked for, and again that a later refresh has failed since. The minion's mutex guards them.
	renewing, again bool
}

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

// withEachMaster calls f for that master and for the others that are up, all at once.
func (m *Minion) withEachMaster(ctx context.Context, f func(*uplink.Link) error) error {
	first, err := m.master(ctx)
	if err != nil {
		return err
	}
	errs := make([]error, len(m.links))
	var all sync.WaitGroup
	for i, l := range m.links {
		if l == first || l.Up() {
			all.Go(func() { errs[i] = f(l) })
		}
	}
	all.Wait()
	return errors.Join(errs...)
}

func (m *Minion) connect(ctx context.Context, client *channel.Client) error {
	l, s := m.linkOf(client), new(session)
	s.ctx, s.stop = context.WithCancel(context.WithValue(m.running, scopeKey{}, scope{minion: m, link: l}))
	m.mu.Lock()
	m.sessions[l] = s
	m.mu.Unlock()
	err := m.preparePillar(ctx, l)
	if err == nil {
		err = m.announce(s, l)
	}
	if err != nil {
		s.stop()
		return err
	}
	l.SetUp(true)
	m.startTimers(s.ctx)
	m.mu.Lock()
	close(m.connected)
	m.latest, m.connected = l, make(chan struct{})
	m.mu.Unlock()
	if f := m.cfg.Hooks.OnConnect; f != nil {
		m.onLink.post("Hooks.OnConnect", 0, func(ctx context.Context) { f(ctx, l.Addr()) }).wait()
	}
	return nil
}

// preparePillar insists on the first pillar. Later the last one serves, while a master is slow to give another.
func (m *Minion) preparePillar(ctx context.Context, l *uplink.Link) error {
	m.mu.Lock()
	old, moved := *m.pillars[l], m.cfg.Failover && m.latest != l
	m.pillars[l].stale = old.stale || moved
	m.mu.Unlock()
	switch {
	case old.data == nil:
		if err := m.loadPillar(ctx, l, false); !errors.Is(err, ErrPillar) {
			return err
		}
	// A master that still honours the last sign-in has the grains too, and is spared a whole fleet's pillars.
	case moved || old.stale || old.signIns != l.Stats().SignIns:
		if done := m.renewPillar(l); done != nil {
			awaitFor(done, patience)
		}
	}
	return nil
}

// announce fires the start events. If the master is slow to take them, jobs go ahead.
func (m *Minion) announce(s *session, l *uplink.Link) error {
	var err error
	done := make(told)
	m.work.run(func() {
		defer close(done)
		err = l.Announce(s.ctx, "Minion", m.cfg.ID, pick(m.Grains(), m.cfg.Announce.Grains), m.cfg.Announce.Legacy)
		if err != nil && l.Up() && s.ctx.Err() == nil {
			m.log.WarnContext(s.ctx, "the start event is lost", "master", l.Addr(), "error", err)
		}
	})
	if awaitFor(done, patience) {
		return err
	}
	return nil
}

func (m *Minion) disconnect(_ context.Context, client *channel.Client, err error) {
	l := m.linkOf(client)
	l.SetUp(false)
	m.mu.Lock()
	s := m.sessions[l]
	m.mu.Unlock()
	s.stop()
	if f := m.cfg.Hooks.OnDisconnect; f != nil {
		m.onLink.post("Hooks.OnDisconnect", 0, func(ctx context.Context) { f(ctx, l.Addr(), err) }).wait()
	}
}

// startTimers starts the work that recurs during a session.
func (m *Minion) startTimers(ctx context.Context) {
	if interval := m.cfg.Mine.Interval; interval > 0 {
		m.repeat(ctx, 0, interval, "mine.update", func() error {
			if err := m.checkBlackout(ctx, "mine.update"); err != nil {
				return err
			}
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
	m.work.add(1)
	armed := make(chan func() bool, 1)
	timer := time.AfterFunc(first, func() {
		defer m.work.add(-1)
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
			m.work.add(-1)
		}
	})
}

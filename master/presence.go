package master

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// probeSuffix ends the jid of a ping that only asks who is there. Its returns are neither stored nor fired.
const probeSuffix = "_presence"

func isProbe(jid string) bool { return strings.HasSuffix(jid, probeSuffix) }

// presence follows proven ids, never addresses. A tcp subscriber names itself; on
// the other transports a minion shows only by its requests.
type presence struct {
	anonymous bool // whether any endpoint is such a transport
	changed   chan struct{}

	mu        sync.Mutex
	connected map[string]int
	heard     map[string]time.Time
}

func newPresence(endpoints []Endpoint) *presence {
	return &presence{
		anonymous: slices.ContainsFunc(endpoints, func(e Endpoint) bool { return !e.Protocol.Traits().Hello }),
		changed:   make(chan struct{}, 1), connected: map[string]int{}, heard: map[string]time.Time{},
	}
}

func (p *presence) signal() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *presence) connect(id string, present bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.heard, id)
	if present {
		p.connected[id]++
	} else if p.connected[id]--; p.connected[id] <= 0 {
		delete(p.connected, id)
	}
	p.signal()
}

func (p *presence) hear(id string) {
	if !p.anonymous {
		return
	}
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connected[id] > 0 {
		return
	}
	if _, known := p.heard[id]; !known {
		p.signal()
	}
	p.heard[id] = now
}

// split sorts ids into those that are connected or have been heard since a time, and the rest.
func (p *presence) split(ids []string, since time.Time) (present, quiet []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range ids {
		if last, heard := p.heard[id]; p.connected[id] > 0 || heard && !last.Before(since) {
			present = append(present, id)
		} else {
			quiet = append(quiet, id)
		}
	}
	return present, quiet
}

func (p *presence) forget(before time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.heard, func(_ string, last time.Time) bool { return last.Before(before) })
	p.signal()
}

func (m *Master) full(id string) bool {
	p := m.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	_, heard := p.heard[id]
	return m.cfg.Minions.Max > 0 && !heard && p.connected[id] == 0 && len(p.heard)+len(p.connected) >= m.cfg.Minions.Max
}

// Present returns the accepted minions that are connected, sorted. On zeromq and
// ws, and in a cluster, it has to ping them, and waits up to five seconds for those that are not.
func (m *Master) Present(ctx context.Context) ([]string, error) {
	if m.cfg.Peers != nil { // the others have connections too
		_, returns, err := m.gather(ctx, job.Request{Target: target.Glob("*"), Fun: "test.ping"})
		return slices.Sorted(maps.Keys(returns)), err
	}
	return m.probe(ctx, time.Now(), job.DefaultTimeout)
}

// probe pings the minions that have been quiet since a time, and returns all that no longer are.
func (m *Master) probe(ctx context.Context, since time.Time, patience time.Duration) ([]string, error) {
	fleet, err := m.currentFleet(ctx)
	if err != nil {
		return nil, err
	}
	present, quiet := m.presence.split(fleet.ids, since)
	if len(quiet) == 0 || !m.presence.anonymous {
		return present, nil
	}
	ping := new(payload.Builder).Text("fun", "test.ping").Raw("arg", payload.List()).Text("ret", "").
		Text("jid", m.jids.Next()+probeSuffix).Text("user", m.operators.Owner().User).Int("to", 5)
	if len(quiet) <= 100 {
		ping.Raw("tgt", payload.Texts(quiet)).Text("tgt_type", "list")
	} else { // every subscriber would get the whole list
		ping.Text("tgt", "*").Text("tgt_type", "glob")
	}
	if err := m.publisher.Publish(ctx, channel.Publication{Load: ping.Build(), Readers: quiet, Targeted: true}); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); len(quiet) > 0 && time.Now().Before(deadline); {
		select {
		case <-time.After(patience / 100):
			_, quiet = m.presence.split(quiet, since)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	present, _ = m.presence.split(fleet.ids, since)
	return present, nil
}

func (m *Master) watchPresence(ctx context.Context) {
	interval := m.cfg.Presence.Interval
	var reporter sync.WaitGroup
	defer reporter.Wait()
	rounds := make(chan struct{}, 1)
	if m.cfg.Presence.Events {
		reporter.Go(func() { m.reportPresence(ctx, rounds) })
	}
	every(ctx, interval, func() {
		since := time.Now().Add(-interval)
		if m.cfg.Presence.Events || m.cfg.Minions.Max > 0 {
			if _, err := m.probe(ctx, since, interval/2); err != nil {
				if ctx.Err() == nil {
					m.log.ErrorContext(ctx, "cannot ask who is present", "error", err)
				}
				return
			}
		}
		m.presence.forget(since)
		select {
		case rounds <- struct{}{}:
		default:
		}
	})
}

// reportPresence fires each change once, and the whole list after a change or a round.
func (m *Master) reportPresence(ctx context.Context, rounds <-chan struct{}) {
	var before []string
	// The pause gathers a storm of arrivals into a few events.
	every(ctx, min(time.Second, m.cfg.Presence.Interval/4), func() {
		round := false
		select {
		case <-m.presence.changed:
		case <-rounds:
			round = true
		default:
			return
		}
		fleet, err := m.currentFleet(ctx)
		if err != nil {
			return
		}
		now, _ := m.presence.split(fleet.ids, time.Time{})
		if changed := !slices.Equal(now, before); changed {
			m.fire(ctx, "salt/presence/change", new(payload.Builder).
				Raw("new", payload.Texts(without(now, before))).Raw("lost", payload.Texts(without(before, now))).Build())
		} else if !round {
			return
		}
		before = now
		m.fire(ctx, "salt/presence/present", new(payload.Builder).Raw("present", payload.Texts(now)).Build())
	})
}

// without returns the ids that are not in a sorted list.
func without(ids, sorted []string) []string {
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool {
		_, found := slices.BinarySearch(sorted, id)
		return found
	})
}

package minion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
)

// ErrPillar reports a pillar that a master sent with errors. The minion keeps the last whole one.
var ErrPillar = errors.New("the pillar has errors")

// pillar is what the minion holds of one master's pillar, or with failover of all. The minion's mutex guards it.
type pillar struct {
	master string
	// data is the last pillar that had no errors. Until there is one, it is the last that had.
	data payload.Raw
	// rules are the restrictions of the last whole pillar, and of each since. Only a whole one lifts any.
	rules       []payload.Raw
	unsupported payload.Raw
	// asked numbers the request, so that a slow answer cannot replace a newer one.
	asked uint64
	// signIns had succeeded with that master by then.
	signIns uint64
	// stale says that the master has missed a refresh.
	stale bool
}

// problemsIn returns an error for a pillar that is not whole.
func problemsIn(data payload.Raw) error {
	if problems := data.Get("_errors"); problems.Truthy() {
		return fmt.Errorf("%w: %s", ErrPillar, strings.Join(problems.Strings(), "; "))
	}
	return nil
}

// take keeps what is worth keeping of a master's answer, and reports whether the rules have changed.
func (p *pillar) take(data payload.Raw) bool {
	whole, old := problemsIn(data) == nil, p.rules
	if whole || p.data == nil || problemsIn(p.data) != nil {
		p.data = data
	}
	if p.stale = !whole; whole {
		p.rules = nil
	}
	if rules := rulesIn(data); rules.Truthy() && !slices.ContainsFunc(p.rules, func(r payload.Raw) bool { return sameValue(r, rules) }) {
		p.rules = append(slices.Clip(p.rules), rules)
	}
	return !slices.EqualFunc(old, p.rules, sameValue)
}

// Pillar returns the pillar as it was last loaded, or nil before that. One with errors, which
// has the key _errors, never replaces a whole one. Each master has its own: in a function
// it is that of the job's master, elsewhere of the last to connect.
func (m *Minion) Pillar(ctx context.Context) payload.Raw {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pillarOf(ctx).data
}

// pillarOf needs m.mu.
func (m *Minion) pillarOf(ctx context.Context) *pillar {
	if s := scopeOf(ctx); s.minion == m {
		return m.pillars[s.link]
	}
	return m.pillars[m.latest]
}

// Refresh reads the grains again, reports them to each connected master, and loads its pillar.
// After an error the last pillar stays in use. If a master did not answer, the minion goes on asking it.
func (m *Minion) Refresh(ctx context.Context) error {
	if err := m.readGrains(ctx); err != nil {
		return err
	}
	return m.refreshPillars(ctx, true)
}

func (m *Minion) refreshPillars(ctx context.Context, cleanCache bool) error {
	m.mu.Lock()
	for _, p := range m.pillars {
		p.stale = true
	}
	m.mu.Unlock()
	return m.withEachMaster(ctx, func(l *uplink.Link) error {
		err := m.loadPillar(ctx, l, cleanCache)
		if err != nil && !errors.Is(err, ErrPillar) {
			m.renewPillar(l)
		}
		return err
	})
}

// renewPillar asks for the pillar in the background, for as long as the link is up and the retry policy allows.
func (m *Minion) renewPillar(l *uplink.Link) told {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[l]
	if s.again = s.renewing; s.renewing || s.ctx.Err() != nil {
		return nil
	}
	s.renewing = true
	done := make(told)
	m.work.run(func() {
		defer close(done)
		for loop := m.cfg.Retry.Loop(); ; {
			err := m.loadPillar(s.ctx, l, false)
			if err == nil || errors.Is(err, ErrPillar) || s.ctx.Err() != nil {
				break
			}
			m.log.WarnContext(s.ctx, "the last pillar stays in use", "master", l.Addr(), "error", err)
			if loop.Next(s.ctx, err) != nil {
				break
			}
		}
		m.mu.Lock()
		again := s.again
		s.renewing = false
		m.mu.Unlock()
		if again { // the request that has just ended may have had older grains
			m.renewPillar(l)
		}
	})
	return done
}

func (m *Minion) loadPillar(ctx context.Context, l *uplink.Link, cleanCache bool) error {
	m.mu.Lock()
	m.pillarsAsked++
	asked, grains := m.pillarsAsked, m.grains
	m.mu.Unlock()
	fields := new(payload.Builder).Raw("pillarenv", textOrNil(m.cfg.PillarEnv)).Raw("saltenv", textOrNil(m.cfg.SaltEnv))
	if cleanCache {
		fields.Bool("clean_cache", true)
	}
	data, err := l.Pillar(ctx, grains, fields.Build())
	if err != nil {
		return err
	}
	signIns, newRules := l.Stats().SignIns, false
	m.mu.Lock()
	if p := m.pillars[l]; p.asked < asked {
		p.asked, p.signIns, newRules = asked, signIns, p.take(data)
	}
	m.mu.Unlock()
	if newRules {
		m.saveRules(ctx)
	}
	m.reportUnsupported(ctx, l)
	if err = problemsIn(data); err != nil {
		m.log.WarnContext(ctx, "the pillar is incomplete; the last whole one stays in use, if there is one", "master", l.Addr(), "error", err)
	}
	return err
}

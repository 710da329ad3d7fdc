package pillar

import (
	"context"
	"sync"

	"github.com/saltwire/saltwire/internal/gate"
)

// places shares out something scarce, so that minions whose templates hang cannot take all of it.
type places struct {
	// all has an element for each request that holds a place, and suspects for each of a minion whose last run failed.
	all, suspects gate.Gate

	mu      sync.Mutex
	minions map[string]*turn
}

// turn lets one request of a minion in at a time.
type turn struct {
	gate.Gate
	users int
	// suspect belongs to whoever is in the gate, or else to places.mu.
	suspect bool
}

func newPlaces(n int) *places {
	return &places{all: make(gate.Gate, n), suspects: make(gate.Gate, max(1, n/2)), minions: map[string]*turn{}}
}

// enter waits for a place. Call leave once, and tell it whether the run has hung or crashed.
func (p *places) enter(ctx context.Context, minion string) (leave func(failed bool), err error) {
	p.mu.Lock()
	t := p.minions[minion]
	if t == nil {
		t = &turn{Gate: make(gate.Gate, 1)}
		p.minions[minion] = t
	}
	t.users++
	p.mu.Unlock()
	var held []gate.Gate
	release := func() {
		for _, g := range held {
			g.Leave()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if t.users--; t.users == 0 && !t.suspect {
			delete(p.minions, minion)
		}
	}
	take := func(g gate.Gate) bool {
		if err = g.Enter(ctx); err == nil {
			held = append(held, g)
		}
		return err == nil
	}
	if !take(t.Gate) || t.suspect && !take(p.suspects) || !take(p.all) {
		release()
		return nil, err
	}
	return func(failed bool) {
		t.suspect = failed
		release()
	}, nil
}

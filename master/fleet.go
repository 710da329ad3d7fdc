package master

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// fleetCache keeps the accepted ids until the key store changes.
type fleetCache struct {
	mu       sync.Mutex
	known    bool
	revision uint64
	ids      []string
}

// fleet is the accepted minions, as one request sees them.
type fleet struct {
	ctx context.Context
	m   *Master
	ids []string
}

func (m *Master) currentFleet(ctx context.Context) (fleet, error) {
	c, keys := &m.fleet, m.cfg.Stores.Keys
	revision, err := keys.Revision(ctx)
	if err != nil {
		return fleet{}, fmt.Errorf("list the accepted keys: %w", err)
	}
	c.mu.Lock()
	ids, current := c.ids, c.known && c.revision == revision
	c.mu.Unlock()
	if !current {
		if ids, err = keys.List(ctx, auth.Accepted); err != nil {
			return fleet{}, fmt.Errorf("list the accepted keys: %w", err)
		}
		c.mu.Lock()
		c.known, c.revision, c.ids = true, revision, ids
		c.mu.Unlock()
	}
	return fleet{ctx, m, ids}, nil
}

func (f fleet) IDs() []string { return f.ids }

func (f fleet) Has(id string) bool {
	_, found := slices.BinarySearch(f.ids, id)
	return found
}

func (f fleet) Grains(id string) payload.Raw { return f.data(id, f.m.cfg.Stores.Minions.Grains) }

func (f fleet) Pillar(id string) payload.Raw { return f.data(id, f.m.cfg.Stores.Minions.Pillar) }

// data treats a damaged file as none, so that one minion's file cannot stop every job.
func (f fleet) data(id string, read func(context.Context, string) (payload.Raw, error)) payload.Raw {
	if f.m.cfg.Stores.NoMinionData {
		return nil
	}
	value, err := read(f.ctx, id)
	if err != nil {
		f.m.log.WarnContext(f.ctx, "cannot read a minion's data", "minion", id, "error", err)
	}
	return value
}

// expect returns the minions that should answer a target, and the listed ids that have no key.
func (f fleet) expect(matcher *target.Matcher) (minions, missing []string) {
	if f.m.cfg.Stores.NoMinionData && matcher.NeedsData() {
		return slices.Clone(f.ids), nil
	}
	return matcher.Expect(f)
}

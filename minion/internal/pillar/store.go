// Package pillar keeps a minion's pillars and the restrictions in them, and has the functions of the module pillar.
package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/grains"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// ErrIncomplete is minion.ErrPillar.
var ErrIncomplete = errors.New("the pillar has errors")

// Config is from the minion's.
type Config struct {
	ID, SaltEnv, PillarEnv, CacheDir string
	Options
	Masters *masters.Set
	Grains  *grains.Store
	Retry   retry.Policy
	Host    *guest.Host
}

// Options are those of Salt's file.
type Options struct {
	EnvFromSaltEnv, MergeLists, RaiseOnMissing bool
	// Filters is a map with the lists that filter commands.
	Filters payload.Raw
	// Excused are the options that a module has claimed, or that the operator can do without.
	Excused []string
}

// Store has the pillar of each master. Its methods are safe for concurrent use.
type Store struct {
	Config
	saving sync.Mutex // the turn to write the restrictions

	mu      sync.Mutex
	pillars map[*uplink.Link]*pillar
	links   map[*uplink.Link]*link
	asked   uint64
	changed chan struct{} // nil unless someone waits
	// objections say, by module, which entries it cannot obey and why.
	objections map[string]payload.Raw
	noted      []string // what the grain lists as unsupported
}

// link is what the store knows of one master, also with failover.
type link struct {
	// renewing is the session in which the pillar is being asked for. again says that a later refresh has failed since.
	renewing context.Context
	again    bool
	// reported is what the master was last told of unsupported options.
	reported payload.Raw
}

// New reads the saved restrictions.
func New(cfg Config) *Store {
	s, shared := &Store{Config: cfg, pillars: map[*uplink.Link]*pillar{}, links: map[*uplink.Link]*link{}}, new(pillar)
	for _, l := range cfg.Masters.Links {
		if s.pillars[l], s.links[l] = shared, new(link); !cfg.Masters.Failover {
			s.pillars[l] = &pillar{master: l.Addr()}
		}
	}
	s.restoreRules()
	return s
}

// pillar is what the minion holds of one master's pillar, or with failover of all. The store's mutex guards it.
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

// Problems returns an error for a pillar that is not whole.
func Problems(data payload.Raw) error {
	if problems := data.Get("_errors"); problems.Truthy() {
		return fmt.Errorf("%w: %s", ErrIncomplete, strings.Join(problems.Strings(), "; "))
	}
	return nil
}

// take keeps what is worth keeping of a master's answer, and reports whether the rules have changed.
func (p *pillar) take(data payload.Raw) bool {
	whole, old := Problems(data) == nil, p.rules
	if whole || p.data == nil || Problems(p.data) != nil {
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

// Get is minion.Minion.Pillar.
func (s *Store) Get(ctx context.Context) payload.Raw {
	if data, ok := ctx.Value(ownKey{s}).(payload.Raw); ok {
		return data
	}
	return s.held(ctx).data
}

type ownKey struct{ *Store }

// With returns a context in which [Store.Get] gives another pillar. The restrictions stay those of the loaded one.
func (s *Store) With(ctx context.Context, data payload.Raw) context.Context {
	return context.WithValue(ctx, ownKey{s}, data)
}

// Changed is minion.Minion.PillarChanged.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Notify says that [Store.Get] may give another pillar.
func (s *Store) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Of returns the pillar of one master.
func (s *Store) Of(l *uplink.Link) payload.Raw { return s.heldBy(l).data }

func (s *Store) held(ctx context.Context) pillar {
	return s.heldBy(cmp.Or(s.Masters.Own(ctx), s.Masters.Latest()))
}

func (s *Store) heldBy(l *uplink.Link) pillar {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.pillars[l]
}

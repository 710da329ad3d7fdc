package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// pillar is what one master last sent.
type pillar struct {
	data payload.Raw
	// asked numbers the request, so that a slow answer cannot replace a newer one.
	asked uint64
	// signIns had succeeded with that master by then.
	signIns uint64
	// stale says that the master has missed a refresh.
	stale bool
}

// Pillar returns the pillar as it was last loaded, or nil before that. Each master has
// its own: in a function it is that of the job's master, elsewhere of the last to connect.
func (m *Minion) Pillar(ctx context.Context) payload.Raw {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := scopeOf(ctx); s.minion == m {
		return m.pillars[s.link].data
	}
	return m.pillars[m.latest].data
}

// Refresh reads the grains again, reports them to each connected master, and loads its pillar.
func (m *Minion) Refresh(ctx context.Context) error {
	if err := m.changeGrains(ctx, nil); err != nil {
		return err
	}
	return m.refreshPillars(ctx, true)
}

func (m *Minion) refreshPillars(ctx context.Context, cleanCache bool) error {
	first, err := m.master(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	for l, p := range m.pillars {
		p.stale = true
		m.pillars[l] = p
	}
	m.mu.Unlock()
	errs := make([]error, len(m.links))
	var all sync.WaitGroup
	for i, l := range m.links {
		if l == first || l.Up() {
			all.Go(func() { errs[i] = m.loadPillar(ctx, l, cleanCache) })
		}
	}
	all.Wait()
	return errors.Join(errs...)
}

func (m *Minion) loadPillar(ctx context.Context, l *uplink.Link, cleanCache bool) error {
	m.mu.Lock()
	m.pillarsAsked++
	asked, grains := m.pillarsAsked, m.grains
	m.mu.Unlock()
	fields := m.environments(environments{})
	if cleanCache {
		fields.Bool("clean_cache", true)
	}
	data, err := l.Pillar(ctx, grains, fields.Build())
	if err != nil {
		return err
	}
	if problems := data.Get("_errors"); problems != nil {
		m.log.WarnContext(ctx, "the pillar is incomplete", "master", l.Addr(), "errors", problems)
	}
	fresh := pillar{data: data, asked: asked, signIns: l.Stats().SignIns}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pillars[l].asked < asked {
		m.pillars[l] = fresh
	}
	return nil
}

type environments struct{ PillarEnv, SaltEnv string }

func (m *Minion) environments(asked environments) *payload.Builder {
	fields := new(payload.Builder)
	if env := cmp.Or(asked.PillarEnv, m.cfg.PillarEnv); env != "" {
		fields.Text("pillarenv", env)
	}
	if env := cmp.Or(asked.SaltEnv, m.cfg.SaltEnv); env != "" {
		fields.Text("saltenv", env)
	}
	return fields
}

// compilePillar asks the master, and keeps nothing.
func (m *Minion) compilePillar(ctx context.Context, envs environments, override payload.Raw) (payload.Raw, error) {
	l, err := m.master(ctx)
	if err != nil {
		return nil, err
	}
	return l.Pillar(ctx, m.Grains(), m.environments(envs).Raw("pillar_override", overlay(override)).Bool("snapshot", false).Build())
}

// pillarIn returns the loaded pillar, unless an environment is named.
func (m *Minion) pillarIn(ctx context.Context, envs environments) (payload.Raw, error) {
	if envs == (environments{}) {
		return m.Pillar(ctx), nil
	}
	return m.compilePillar(ctx, envs, nil)
}

type (
	pillarGetArgs struct {
		Key              string `salt:"required"`
		Default          payload.Raw
		Merge            bool
		MergeNestedLists bool
		Delimiter        string `default:":"`
		environments
	}
	pillarItemsArgs struct {
		Args   []string `salt:"args"`
		Pillar payload.Raw
		environments
	}
	pillarItemArgs struct {
		itemArgs
		environments
	}
	pillarKeysArgs struct {
		Key       string `salt:"required"`
		Delimiter string `default:":"`
	}
)

func pillarModule() map[string]*function {
	type rawArgs struct{ Key string }
	return map[string]*function{
		"pillar.get":   define("Returns the value at a path such as a:b in the loaded pillar, or a default.", (*Minion).pillarGet),
		"pillar.items": define("Asks the master for the pillar, and returns it.", (*Minion).pillarItems),
		"pillar.item":  define("Returns the values at some paths in the loaded pillar.", (*Minion).pillarItem),
		"pillar.ls": define("Asks the master for the pillar, and lists its keys.", func(m *Minion, ctx context.Context, a pillarItemsArgs) (payload.Raw, error) {
			data, err := m.pillarItems(ctx, a)
			return keys(data), err
		}),
		"pillar.raw": simple("Returns the loaded pillar, or one of its entries.", func(m *Minion, ctx context.Context, a rawArgs) payload.Raw {
			if a.Key == "" {
				return m.Pillar(ctx)
			}
			if value := m.Pillar(ctx).Get(a.Key); value != nil {
				return value
			}
			return overlay()
		}),
		"pillar.keys": define("Lists the keys of the map at a path.", func(m *Minion, ctx context.Context, a pillarKeysArgs) (payload.Raw, error) {
			value := target.Lookup(m.Pillar(ctx), a.Key, a.Delimiter)
			if value.Kind() != payload.KindMap {
				return nil, fmt.Errorf("the pillar has no map at %s", a.Key)
			}
			return keys(value), nil
		}),
	}
}

func (m *Minion) pillarGet(ctx context.Context, a pillarGetArgs) (payload.Raw, error) {
	data, err := m.pillarIn(ctx, a.environments)
	value := target.Lookup(data, a.Key, a.Delimiter)
	switch kind := value.Kind(); {
	case value == nil:
		return orText(a.Default, ""), err
	case !a.Merge || kind != a.Default.Kind() || kind != payload.KindMap && kind != payload.KindList:
		return value, err
	}
	inMap := func(v payload.Raw) *saltyaml.Node { return saltyaml.FromRaw(new(payload.Builder).Raw("", v).Build()) }
	merged := inMap(a.Default)
	merged.Merge(inMap(value), a.MergeNestedLists || value.Kind() == payload.KindList)
	return merged.Get("").Raw(), err
}

func (m *Minion) pillarItems(ctx context.Context, a pillarItemsArgs) (payload.Raw, error) {
	if len(a.Args) > 0 {
		return m.pillarItem(ctx, pillarItemArgs{itemArgs{Args: a.Args, Delimiter: target.DefaultDelimiter}, a.environments})
	}
	return m.compilePillar(ctx, a.environments, a.Pillar)
}

func (m *Minion) pillarItem(ctx context.Context, a pillarItemArgs) (payload.Raw, error) {
	data, err := m.pillarIn(ctx, a.environments)
	return a.from(data), err
}

package cluster

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// minions is the cluster's store.Minions. A record minion.<id>.<kind> has the grains, the pillar or the mine, or nil.
type minions struct {
	*Member
	copy  *store.MemoryMinions
	parts sync.Map // subject to the name of its parts, for the few large values
}

func (m *minions) apply(ctx context.Context, subject string, r record) error {
	if r.parts != "" {
		m.parts.Store(r.subject, r.parts)
	} else {
		m.parts.Delete(r.subject)
	}
	part, kind, _ := strings.Cut(subject, ".")
	switch id := untoken(part); {
	case kind == "mine" && r.value.IsNil():
		return m.copy.SaveMine(ctx, id, nil)
	case kind == "mine":
		return m.copy.SaveMine(ctx, id, r.value)
	case r.value.IsNil(): // only Delete writes nil for these
		return m.copy.Delete(ctx, id)
	case kind == "grains":
		return m.copy.SaveData(ctx, id, r.value, nil)
	default:
		return m.copy.SaveData(ctx, id, nil, r.value)
	}
}

// keepOnly drops those of a minion's values from the copy whose subjects are not among seen.
func (m *minions) keepOnly(ctx context.Context, id string, seen map[string]bool) error {
	kept := func(kind string, read func(context.Context, string) (payload.Raw, error)) (value payload.Raw) {
		if seen["minion."+token(id)+"."+kind] {
			value, _ = read(ctx, id)
		}
		return value
	}
	grains, pillar, mine := kept("grains", m.Grains), kept("pillar", m.Pillar), kept("mine", m.Mine)
	return errors.Join(m.copy.Delete(ctx, id), m.copy.SaveData(ctx, id, grains, pillar), m.copy.SaveMine(ctx, id, mine))
}

func (m *minions) save(ctx context.Context, id, kind string, value payload.Raw) error {
	subject := "minion." + token(id) + "." + kind
	if value == nil {
		value = payload.Nil()
	}
	replaced, large := m.parts.Load(subject)
	err := m.commit(ctx, subject, value)
	if err == nil && large {
		m.state.purge(ctx, "part."+replaced.(string)+".>")
	}
	return err
}

func (m *minions) SaveData(ctx context.Context, id string, grains, pillar payload.Raw) (err error) {
	// A minion sends its grains with every request for its pillar, and neither changes often.
	oldGrains, _ := m.Grains(ctx, id)
	oldPillar, _ := m.Pillar(ctx, id)
	if !grains.IsNil() && !bytes.Equal(grains, oldGrains) {
		err = m.save(ctx, id, "grains", grains)
	}
	if err == nil && !pillar.IsNil() && !bytes.Equal(pillar, oldPillar) {
		err = m.save(ctx, id, "pillar", pillar)
	}
	return err
}

func (m *minions) Grains(ctx context.Context, id string) (payload.Raw, error) {
	return m.copy.Grains(ctx, id)
}

func (m *minions) Pillar(ctx context.Context, id string) (payload.Raw, error) {
	return m.copy.Pillar(ctx, id)
}

func (m *minions) SaveMine(ctx context.Context, id string, mine payload.Raw) error {
	return m.save(ctx, id, "mine", mine)
}

func (m *minions) Mine(ctx context.Context, id string) (payload.Raw, error) {
	return m.copy.Mine(ctx, id)
}

func (m *minions) Delete(ctx context.Context, id string) error {
	for _, kind := range []string{"grains", "pillar", "mine"} {
		if err := m.save(ctx, id, kind, nil); err != nil {
			return err
		}
	}
	return nil
}

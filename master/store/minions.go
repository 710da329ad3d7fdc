package store

import (
	"context"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Minions keeps what a master knows of each minion. It is safe for concurrent use.
type Minions interface {
	// SaveData stores grains and pillar. One that is nil keeps its old value.
	SaveData(ctx context.Context, id string, grains, pillar payload.Raw) error
	// Grains and Pillar return nil if none is stored.
	Grains(ctx context.Context, id string) (payload.Raw, error)
	Pillar(ctx context.Context, id string) (payload.Raw, error)
	// SaveMine replaces a minion's mine, a map by function name. Nil removes it.
	SaveMine(ctx context.Context, id string, mine payload.Raw) error
	// Mine returns a minion's mine, or nil.
	Mine(ctx context.Context, id string) (payload.Raw, error)
	// Delete removes a minion's grains, pillar and mine, if there are any.
	Delete(ctx context.Context, id string) error
}

// MemoryMinions keeps minion data until it is deleted. The zero value is ready.
type MemoryMinions struct {
	mu      sync.RWMutex
	minions map[string]minionData
}

type minionData struct{ grains, pillar, mine payload.Raw }

func (s *MemoryMinions) update(id string, change func(*minionData)) error {
	if err := job.CheckMinionID(id); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.minions == nil {
		s.minions = map[string]minionData{}
	}
	data := s.minions[id]
	if change(&data); data.grains == nil && data.pillar == nil && data.mine == nil {
		delete(s.minions, id)
	} else {
		s.minions[id] = data
	}
	return nil
}

func (s *MemoryMinions) get(id string) (minionData, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if data, ok := s.minions[id]; ok {
		return data, nil
	}
	return minionData{}, job.CheckMinionID(id)
}

// SaveData implements [Minions].
func (s *MemoryMinions) SaveData(_ context.Context, id string, grains, pillar payload.Raw) error {
	return s.update(id, func(data *minionData) {
		data.grains, data.pillar = orElse(slices.Clone(grains), data.grains), orElse(slices.Clone(pillar), data.pillar)
	})
}

// Grains implements [Minions].
func (s *MemoryMinions) Grains(_ context.Context, id string) (payload.Raw, error) {
	data, err := s.get(id)
	return data.grains, err
}

// Pillar implements [Minions].
func (s *MemoryMinions) Pillar(_ context.Context, id string) (payload.Raw, error) {
	data, err := s.get(id)
	return data.pillar, err
}

// SaveMine implements [Minions].
func (s *MemoryMinions) SaveMine(_ context.Context, id string, mine payload.Raw) error {
	return s.update(id, func(data *minionData) { data.mine = slices.Clone(mine) })
}

// Mine implements [Minions].
func (s *MemoryMinions) Mine(_ context.Context, id string) (payload.Raw, error) {
	data, err := s.get(id)
	return data.mine, err
}

// Delete implements [Minions].
func (s *MemoryMinions) Delete(_ context.Context, id string) error {
	return s.update(id, func(data *minionData) { *data = minionData{} })
}

func orElse(value, otherwise payload.Raw) payload.Raw {
	if value != nil {
		return value
	}
	return otherwise
}

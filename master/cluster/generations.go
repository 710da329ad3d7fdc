package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/payload"
)

// generations is the cluster's auth.GenerationStore. It has the record "generation",
// which is replaced by compare-and-swap, and holder.<number>.<id>.<fingerprint>.
type generations struct {
	*Member

	mu       sync.RWMutex
	current  auth.Generation
	sequence uint64
	holders  map[auth.Holder]struct{}
}

type grant struct {
	Number uint64      `json:"number"`
	Holder auth.Holder `json:"holder"`
}

func (g *generations) apply(_ context.Context, kind string, r record) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if kind == "holder" {
		var granted grant
		err := r.value.Decode(&granted)
		if err == nil && granted.Number == g.current.Number {
			g.holders[granted.Holder] = struct{}{}
		}
		return err
	}
	var next auth.Generation
	g.sequence = r.sequence
	if err := r.value.Decode(&next); err != nil || next.Number <= g.current.Number {
		return err
	}
	g.current, g.holders = next, map[auth.Holder]struct{}{}
	return nil
}

func (g *generations) Current(context.Context) (auth.Generation, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.current, nil
}

func (g *generations) Replace(ctx context.Context, next auth.Generation) error {
	g.mu.RLock()
	number, sequence := g.current.Number, g.sequence
	g.mu.RUnlock()
	value, err := payload.Marshal(next)
	if err != nil {
		return err
	} else if next.Number != number+1 {
		return auth.ErrRotated
	}
	if err = g.commit(ctx, "generation", value, expect(sequence)); err == nil {
		g.state.purge(ctx, fmt.Sprintf("holder.%d.>", number))
	} else if errors.Is(err, errTaken) {
		if err = g.sync(ctx); err == nil {
			err = auth.ErrRotated
		}
	}
	return err
}

func (g *generations) holds(number uint64, h auth.Holder) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	_, found := g.holders[h]
	return found && number == g.current.Number
}

// Grant counts only if its record comes before the next generation's, which every member judges alike.
func (g *generations) Grant(ctx context.Context, number uint64, h auth.Holder) error {
	if g.holds(number, h) {
		return nil
	}
	value, err := payload.Marshal(grant{number, h})
	if err == nil {
		err = g.commit(ctx, fmt.Sprintf("holder.%d.%s.%s", number, token(h.ID), h.Fingerprint), value)
	}
	if err == nil && !g.holds(number, h) {
		return auth.ErrRotated
	}
	return err
}

func (g *generations) Holders(_ context.Context, number uint64) ([]auth.Holder, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if number != g.current.Number {
		return nil, auth.ErrRotated
	}
	return slices.Collect(maps.Keys(g.holders)), nil
}

// NextSerial is the place in the stream of the publish that is being sent, so a minion
// that moves to another member sees its serials go on rising.
func (g *generations) NextSerial(context.Context) (uint64, error) {
	return g.outbox.sending.Load(), nil
}

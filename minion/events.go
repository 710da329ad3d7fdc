package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Fire puts an event on the master's bus, where data is the event's field "data".
// It is never sent twice, so after an error of the class [retry.Unknown] it may be lost.
func (m *Minion) Fire(ctx context.Context, tag string, data any) error {
	raw, err := payload.Marshal(data)
	if err != nil {
		return err
	}
	reply, err := m.tell(ctx, "_minion_event", uplink.Event(tag, raw))
	if why, refused := reply.Text(); refused {
		return retry.Mark(fmt.Errorf("the master refused the event %q: %s", tag, cmp.Or(why, "see its log")), retry.Permanent)
	}
	return err
}

func eventModule() map[string]*function {
	type sendArgs struct {
		Tag  string `salt:"required"`
		Data payload.Raw
		// Preload takes its place among the positional arguments, and must be empty.
		Preload                         *none
		WithEnv, WithGrains, WithPillar payload.Raw
		Kwargs                          payload.Raw `salt:"kwargs"`
	}
	type fireArgs struct {
		Data payload.Raw `salt:"required"`
		Tag  string      `salt:"required"`
	}
	return map[string]*function{
		"event.send": define("Fires an event on the master, with the job's fields.", func(m *Minion, ctx context.Context, a sendArgs) (bool, error) {
			if a.WithEnv.Truthy() || a.Preload != nil {
				return false, errors.New("with_env and preload are not supported")
			}
			more := new(payload.Builder).Optional("grains", subset(m.Grains(), a.WithGrains)).Optional("pillar", subset(m.Pillar(ctx), a.WithPillar))
			return true, m.Fire(ctx, a.Tag, overlay(more.Build(), withJob(ctx, a.Kwargs), a.Data))
		}),
		"event.fire_master": define("Fires an event on the master.", func(m *Minion, ctx context.Context, a fireArgs) (bool, error) {
			return true, m.Fire(ctx, a.Tag, a.Data)
		}),
	}
}

// subset returns the entries that a list names, all of them for true, and nil for false.
func subset(data, wanted payload.Raw) payload.Raw {
	switch {
	case !wanted.Truthy():
		return nil
	case wanted.Kind() == payload.KindList:
		return pick(data, wanted.Strings())
	}
	return data
}

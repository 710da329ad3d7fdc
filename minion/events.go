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
	l, err := m.master(ctx)
	if err != nil {
		return err
	}
	return fire(ctx, l, tag, raw)
}

func fire(ctx context.Context, l *uplink.Link, tag string, data payload.Raw) error {
	reply, err := l.Tell(ctx, "_minion_event", uplink.Event(tag, data))
	if why, refused := reply.Text(); refused {
		return retry.Mark(fmt.Errorf("the master refused the event %q: %s", tag, cmp.Or(why, "see its log")), retry.Permanent)
	}
	return err
}

// fireOnAll serves Salt's functions, whose events go to every master.
func (m *Minion) fireOnAll(ctx context.Context, tag string, data payload.Raw) error {
	if tag == "" {
		return errors.New("the event's tag is empty")
	}
	return m.withEachMaster(ctx, func(l *uplink.Link) error { return fire(ctx, l, tag, data) })
}

func eventModule() map[string]*function {
	type sendArgs struct {
		Tag                    string `salt:"required"`
		Data                   payload.Raw
		Preload, WithEnv       lacking
		WithGrains, WithPillar payload.Raw
		WithEnvOpts            bool
		Kwargs                 payload.Raw `salt:"kwargs"`
	}
	type fireArgs struct {
		Data    payload.Raw `salt:"required"`
		Tag     string      `salt:"required"`
		Preload lacking
	}
	return map[string]*function{
		"event.send": define("Fires an event on the masters, with the job's fields.", func(m *Minion, ctx context.Context, a sendArgs) (bool, error) {
			more := new(payload.Builder).Optional("grains", subset(m.Grains(), a.WithGrains)).Optional("pillar", subset(m.Pillar(ctx), a.WithPillar))
			if a.WithEnvOpts {
				more.Raw("saltenv", textOrNil(m.cfg.SaltEnv)).Raw("pillarenv", textOrNil(m.cfg.PillarEnv))
			}
			return true, m.fireOnAll(ctx, a.Tag, overlay(more.Build(), withJob(ctx, a.Kwargs), a.Data))
		}),
		"event.fire_master": define("Fires an event on the masters.", func(m *Minion, ctx context.Context, a fireArgs) (bool, error) {
			return true, m.fireOnAll(ctx, a.Tag, a.Data)
		}),
	}
}

// subset returns the entries that a list names, all of them for true, and nil for false.
func subset(data, wanted payload.Raw) payload.Raw {
	switch {
	case !wanted.Truthy():
		return nil
	case wanted.Kind() == payload.KindList:
		return overlay(pick(data, wanted.Strings()))
	}
	return data
}

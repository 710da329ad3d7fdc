package builtin

import (
	"context"
	"errors"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// fireOnAll serves Salt's functions, whose events go to every master.
func (p *Parts) fireOnAll(ctx context.Context, tag string, data payload.Raw) error {
	if tag == "" {
		return errors.New("the event's tag is empty")
	}
	return p.Masters.Each(ctx, func(l *uplink.Link) error { return masters.Fire(ctx, l, message.Event{Tag: tag, Data: data}) })
}

func eventModule() function.Table {
	type sendArgs struct {
		Tag                    string `salt:"required"`
		Data                   payload.Raw
		Preload, WithEnv       function.Lacking
		WithGrains, WithPillar payload.Raw
		WithEnvOpts            bool
		Kwargs                 payload.Raw `salt:"kwargs"`
	}
	type fireArgs struct {
		Data    payload.Raw `salt:"required"`
		Tag     string      `salt:"required"`
		Preload function.Lacking
	}
	return function.Table{
		"event.send": function.Define("Fires an event on the masters, with the job's fields.", func(p *Parts, ctx context.Context, a sendArgs) (bool, error) {
			more := new(payload.Builder).Optional("grains", subset(p.Grains.All(), a.WithGrains)).Optional("pillar", subset(p.Pillars.Get(ctx), a.WithPillar))
			if a.WithEnvOpts {
				more.Raw("saltenv", values.TextOrNil(p.Pillars.SaltEnv)).Raw("pillarenv", values.TextOrNil(p.Pillars.PillarEnv))
			}
			return true, p.fireOnAll(ctx, a.Tag, values.Overlay(more.Build(), function.WithJob(ctx, a.Kwargs), a.Data))
		}),
		"event.fire_master": function.Define("Fires an event on the masters.", func(p *Parts, ctx context.Context, a fireArgs) (bool, error) {
			return true, p.fireOnAll(ctx, a.Tag, a.Data)
		}),
	}
}

// subset returns the entries that a list names, all of them for true, and nil for false.
func subset(data, wanted payload.Raw) payload.Raw {
	switch {
	case !wanted.Truthy():
		return nil
	case wanted.Kind() == payload.KindList:
		return values.Overlay(values.Pick(data, wanted.Strings()))
	}
	return data
}

package plugins

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// A service is an operation that lasts as long as the master.
type service struct {
	name, op string
	request  payload.Raw
}

// background takes the options engines and schedule.
func (p *module) background(options *config.Section) (needs []need) {
	add := func(option, kind, fun string, s service) {
		needs = append(needs, need{options, option, kind, fun, func(func(string) bool) { p.services = append(p.services, s) }})
	}
	if !options.Claimed("engines") {
		options.Claim("engines")
		for name, settings := range engines(options.Raw("engines")) {
			module, _ := settings.Get("engine_module").Text()
			if module = cmp.Or(module, name); module == "reactor" { // it would act a second time, or in vain
				continue
			}
			add("engines", "engines", module+".start", service{"the engine " + name, "engine",
				new(payload.Builder).Text("fun", module+".start").Raw("settings", new(payload.Builder).Copy(settings, "engine_module").Build()).Build()})
		}
	}
	if !options.Claimed("schedule") && slices.ContainsFunc(options.Sub("schedule").Names(), func(name string) bool { return name != "enabled" && !strings.HasPrefix(name, "__") }) {
		options.Claim("schedule")
		add("schedule", "", "", service{name: "the schedule", op: "schedule"})
	}
	return needs
}

// engines yields the names and settings in a map, or in a list of names and maps.
func engines(option payload.Raw) iter.Seq2[string, payload.Raw] {
	return func(yield func(string, payload.Raw) bool) {
		for _, entry := range append(slices.Collect(option.Items()), option) {
			if name, ok := entry.Text(); ok && !yield(name, nil) {
				return
			}
			for key, settings := range entry.Fields() {
				if name, _ := key.Text(); !yield(name, settings) {
					return
				}
			}
		}
	}
}

// keepRunning starts a service again whenever it ends, as Salt does.
func (p *module) keepRunning(ctx context.Context, s service) {
	for loop := p.cfg.Retry.Loop(); ; {
		began := time.Now()
		_, err := p.call(ctx, lane{pool: &p.forks}, s.op, new(payload.Builder).Copy(s.request))
		if ctx.Err() != nil {
			return
		} else if time.Since(began) > time.Minute {
			loop.Reset()
		}
		err = cmp.Or(err, errors.New("it returned"))
		p.log.ErrorContext(ctx, s.name+" has ended, and is started again", "error", err)
		if loop.Next(ctx, retry.Mark(err, retry.Transient)) != nil {
			return
		}
	}
}

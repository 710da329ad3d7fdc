package beacon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// An Event is something that a beacon has seen.
type Event struct {
	// Tag, which may be empty, follows salt/beacon/ID/NAME/.
	Tag string
	// Data is a map or a struct. The minion's id is added as "id".
	Data any
}

// A Check looks once, and returns what is worth telling. It is called each second, or after each
// "interval" of its configuration, and has a minute. An error or a panic becomes an event with the entry "error".
type Check func(context.Context) ([]Event, error)

// A Kind is a beacon that can be configured.
type Kind struct {
	name string
	// start gets the configuration as Salt has it: a list of maps.
	start func(ctx context.Context, m *minion.Minion, items payload.Raw) (Check, error)
	// always, if set, makes the configuration with which it runs unless another is given.
	always func() (payload.Raw, error)
}

// Define makes a kind of beacon, for [Module]. It runs once the option beacons or the pillar
// has an entry of its name, or after [Kind.Always].
//
// Its configuration, a list of maps, is bound to the struct C as the keywords
// of a function are: see [minion.Handle]. Define panics if C is not a struct with valid tags.
//
// Start is called for each configuration, and its error refuses that. Its context ends when the beacon is
// changed or removed, or at once if the configuration is only being checked.
func Define[C any](name string, start func(ctx context.Context, config C) (Check, error)) Kind {
	signature, err := bind.Of(reflect.TypeFor[C]())
	if err != nil {
		panic(fmt.Sprintf("beacon.Define: %v", err))
	}
	return Kind{name: name, start: func(ctx context.Context, _ *minion.Minion, items payload.Raw) (Check, error) {
		var config C
		_, keywords := job.Call{Args: payload.List(values.With(joined(items), job.KeywordMark, payload.Bool(true)))}.Split()
		if err := signature.Bind(&config, nil, keywords); err != nil {
			return nil, err
		}
		return start(ctx, config)
	}}
}

// Always returns a kind that runs with this configuration, a map or a struct, unless the file or the pillar has another.
// An interval of 0 means each second, or each loop_interval if that option is set.
func (k Kind) Always(config any, interval time.Duration) Kind {
	k.always = func() (payload.Raw, error) {
		raw, err := payload.Marshal(config)
		return payload.List(values.Overlay(raw), new(payload.Builder).Float("interval", interval.Seconds()).Build()), err
	}
	return k
}

// joined makes one map of a list of them.
func joined(items payload.Raw) payload.Raw { return values.Overlay(slices.Collect(items.Items())...) }

// common are the keys that any beacon's configuration may have.
var common = []string{"beacon_module", "enabled", "interval", "run_once", "disable_during_state_run"}

// A setup is a beacon's configuration, as far as all kinds share it.
type setup struct {
	kind Kind
	// items are the rest.
	items                     payload.Raw
	interval                  time.Duration
	enabled, once, notInState bool
}

func kindIn(name string, config payload.Raw) string {
	kind, _ := joined(config).Get("beacon_module").Text()
	return cmp.Or(kind, name)
}

func (w *watcher) parse(name string, config payload.Raw) (s setup, err error) {
	all := joined(config)
	var known bool
	if s.kind, known = w.kinds[kindIn(name, config)]; !known {
		return s, fmt.Errorf("this minion has no beacon %s", kindIn(name, config))
	} else if config.Kind() != payload.KindList {
		return s, fmt.Errorf("Configuration for %s beacon must be a list.", s.kind.name) //nolint:revive,staticcheck // Salt's words
	}
	var items []payload.Raw
	for item := range config.Items() {
		if item.Kind() != payload.KindMap {
			return s, errors.New("want a list of maps")
		} else if rest := values.Without(item, common...); rest.Truthy() {
			items = append(items, rest)
		}
	}
	var interval function.Seconds
	if all.Get("interval").Truthy() {
		if interval, err = function.ToSeconds(all.Get("interval")); err != nil {
			return s, fmt.Errorf("interval: %w", err)
		}
	}
	s.items, s.interval = payload.List(items...), max(interval.Duration(), w.tick)
	s.enabled, s.once, s.notInState = all.Get("enabled") == nil || all.Get("enabled").Truthy(), all.Get("run_once").Truthy(), all.Get("disable_during_state_run").Truthy()
	return s, nil
}

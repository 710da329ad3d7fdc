package beacon

import (
	"context"
	"errors"
	"iter"
	"maps"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const option = "beacons"

// Module returns the module for one minion. It has Salt's kinds and these, which replace any of the same name.
func Module(kinds ...Kind) minion.Module {
	w := &watcher{kinds: map[string]Kind{}}
	for _, kind := range append(saltsKinds(), kinds...) {
		w.kinds[kind.name] = kind
	}
	return w
}

// watcher is the module, and owns its functions.
type watcher struct {
	kinds         map[string]Kind
	place         manage.Place
	tick          time.Duration // the least interval
	beforeConnect bool
	// ignored leaves only the program's own beacons.
	ignored bool

	minion   *minion.Minion
	parts    *builtin.Parts
	requests *event.Subscription
	wake     chan struct{}

	mu sync.Mutex
	// program and own map names to configurations. The pillar's stand between them, and later ones replace earlier ones.
	program, own payload.Raw
}

func (w *watcher) Configure(options *config.Section, cfg *minion.Config) (err error) {
	options.Claim(option)
	w.place, w.own = manage.PlaceOf(options, cfg.Dir, "beacons.conf"), options.Raw(option)
	w.tick, w.beforeConnect = max(options.Seconds("loop_interval", time.Second), 100*time.Millisecond), options.Bool("beacons_before_connect", false)
	if w.place.Unread {
		w.own, err = w.place.Load(option)
	}
	if w.ignored = options.Ignored(option); w.ignored {
		w.own = nil
	}
	for name, kind := range w.kinds {
		if kind.always != nil {
			config, alwaysErr := kind.always()
			w.program, err = values.With(w.program, name, config), errors.Join(err, alwaysErr)
		}
	}
	entries, host := options.Sub(option), &guest.Host{Life: context.Background(), Log: logs.OrDiscard(cfg.Logger), Unavailable: errSilent}
	for name, config := range beaconsIn(values.Overlay(w.program, w.own)) {
		if err := w.validate(host, name, config); err != nil {
			entries.Refuse(name, err.Error())
		}
	}
	return err
}

func (w *watcher) Attach(m *minion.Minion) (err error) {
	if w.minion != nil {
		return errors.New("it serves another minion already")
	}
	w.minion, w.parts, w.wake = m, private.Open(m), make(chan struct{}, 1)
	w.parts.Functions.Add(functions(), w)
	w.requests, err = m.Bus().Subscribe(context.Background(), "manage_beacons*")
	return err
}

// beaconsIn yields the entries of a map but for the switch of all.
func beaconsIn(all payload.Raw) iter.Seq2[string, payload.Raw] {
	return func(yield func(string, payload.Raw) bool) {
		for key, config := range all.Fields() {
			if name := pytext.Str(key); name != "enabled" && !yield(name, config) {
				return
			}
		}
	}
}

// configured returns the beacons of the pillar and of the program, the minion's own, or both.
func (w *watcher) configured(others, own bool) payload.Raw {
	var layers []payload.Raw
	if others && w.ignored {
		layers = append(layers, w.program)
	} else if data := w.minion.Pillar(w.parts.Host.Life); others {
		layers = append(layers, w.program, data.Get(option), data.Get("master").Get(option))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if own {
		layers = append(layers, w.own)
	}
	return values.Overlay(layers...)
}

func (w *watcher) Run(ctx context.Context, m *minion.Minion) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w.parts.Host.Crew.Go(func() { manage.Serve(ctx, w.requests, m.Bus(), w.parts.Host.Log, w.answer) })
	if !w.beforeConnect && m.Ready(ctx) != nil {
		return nil
	}
	// As in Salt, a blackout stops no beacon.
	scoped := function.Scope{Minion: m, Nested: true}.In(ctx)
	for running := map[string]*beacon{}; ; {
		changed := m.PillarChanged()
		w.follow(scoped, running)
		select {
		case <-changed:
		case <-w.wake:
		case <-ctx.Done():
			return nil
		}
	}
}

// follow makes the running beacons those that are configured. One whose configuration is the same goes on.
func (w *watcher) follow(ctx context.Context, running map[string]*beacon) {
	all := w.configured(true, true)
	if on := all.Get("enabled"); on != nil && !on.Truthy() {
		all = nil
	}
	wanted := maps.Collect(beaconsIn(all))
	for name, b := range running {
		if wanted[name] == nil || !values.Equal(wanted[name], b.config) {
			b.stop()
			delete(running, name)
		}
	}
	var problems payload.Builder
	for name, config := range beaconsIn(all) {
		if running[name] == nil {
			running[name] = w.launch(ctx, name, config)
		}
		if err := running[name].refusal.Load(); err != nil {
			problems.Text(option+":"+name, "it does not run: "+(*err).Error())
		}
	}
	w.parts.Pillars.Object(ctx, option, problems.Build())
}

// poke has Run look at the beacons again.
func (w *watcher) poke() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

package reactor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Reactor is a [master.Module]. Give it its reactions before the master is made.
type Reactor struct {
	// Timeout ends the context of the reactions to one event. The default is 10 minutes.
	Timeout time.Duration
	// Retry paces the jobs and runners of SLS files while the master cannot take them.
	Retry retry.Policy

	added    []rule
	handlers []handler
	rules    atomic.Pointer[[]rule]
	options  payload.Raw

	master    *master.Master
	log       *slog.Logger
	listening atomic.Bool
	events    chan *event.Subscription
	files     *files
	causes    causes

	ran, failed, lost atomic.Uint64
}

// A rule names SLS files for the events whose tag matches a glob.
type rule struct {
	glob  string
	files []string
}

// A handler is a reaction in Go.
type handler struct {
	glob, name string
	act        func(context.Context, *master.Master, event.Event) error
}

// Stats counts a reactor's work.
type Stats struct {
	// Ran counts the times that a rule has acted on an event, and Failed those among them that had an error.
	Ran, Failed uint64
	// Lost counts the events that a rule missed because it was stuck with a full queue.
	Lost uint64
}

// Module returns a reactor without reactions. Those of Salt's option are added when it is passed to [master.LoadConfig].
func Module() *Reactor { return new(Reactor) }

// Add has SLS files react to the events whose tag matches a glob. Each is a path, which may be a glob, or a salt:// address.
func (r *Reactor) Add(glob string, files ...string) { r.added = append(r.added, rule{glob, files}) }

// On has f react to the events whose tag matches a glob. T is one of the types of package event, and
// then events of other types are passed over; or any other type, into which the event's data is decoded.
// Use f's context for the jobs and events that it starts, so that they cannot set f off again. An error or a panic is logged.
func On[T any](r *Reactor, glob string, f func(ctx context.Context, m *master.Master, e T) error) {
	name := fmt.Sprintf("Go reaction %d to %s", len(r.handlers)+1, glob)
	r.handlers = append(r.handlers, handler{glob, name, func(ctx context.Context, m *master.Master, e event.Event) error {
		value, plain := any(e).(T)
		if _, typed := any(value).(event.Typed); typed && !plain {
			parsed, err := event.Parse(e)
			if value, typed = parsed.(T); !typed {
				return err
			}
		} else if !plain {
			if err := e.Data.Decode(&value); err != nil {
				return err
			}
		}
		return f(ctx, m, value)
	}})
}

// Stats returns the reactor's counters.
func (r *Reactor) Stats() Stats { return Stats{r.ran.Load(), r.failed.Load(), r.lost.Load()} }

// Configure implements [master.Module].
func (r *Reactor) Configure(options *config.Section, cfg *master.Config) error {
	rules := slices.Concat(loadRules(options), r.added)
	r.rules.Store(&rules)
	r.options, r.log = options.All(), logs.Limited(cfg.Logger)
	cfg.Middleware = append(cfg.Middleware, r.causes.middleware(r.reactsTo))
	return nil
}

// Reload implements [master.Reloader].
func (r *Reactor) Reload(options *config.Section) (apply func(), _ error) {
	rules := slices.Concat(loadRules(options), r.added)
	return func() { r.rules.Store(&rules); r.listen() }, nil
}

// listen subscribes once there is a reaction, so that a reactor without any costs the master's events nothing.
func (r *Reactor) listen() {
	if len(*r.rules.Load())+len(r.handlers) > 0 && !r.listening.Swap(true) {
		if events, err := r.master.SubscribeOwn(context.Background()); err == nil { // or else the master has ended
			r.events <- events
		}
	}
}

func loadRules(options *config.Section) (rules []rule) {
	options.Claim("reactor")
	list := options.Raw("reactor")
	if options.Ignored("reactor") || !list.Truthy() {
		return nil
	}
	if path, isFile := list.Text(); isFile {
		text, err := os.ReadFile(path)
		var loaded any
		if err == nil {
			loaded, err = saltyaml.Load(text)
		}
		if err == nil {
			list, err = payload.Marshal(loaded)
		}
		if err != nil {
			options.Errorf("reactor", "%w", err)
			return nil
		}
	}
	if list.Kind() != payload.KindList && !list.IsNil() {
		options.Errorf("reactor", "want a list of rules, found %s", list.Kind())
	}
	for entry := range list.Items() {
		if entry.Kind() != payload.KindMap || entry.Len() != 1 {
			options.Errorf("reactor", "each rule must be one tag with its files, not %.200s", entry)
		}
		for key, files := range entry.Fields() {
			glob, _ := key.Text()
			rules = append(rules, rule{glob, files.Strings()})
		}
	}
	return rules
}

// Attach implements [master.Attacher].
func (r *Reactor) Attach(m *master.Master) error {
	r.master, r.files = m, newFiles(m, r.options)
	r.causes.jobs = m.Config().Stores.Jobs
	master.HandleRunner(m, "reactor.list", func(context.Context, struct{}) (list []map[string][]string, _ error) {
		for _, rule := range *r.rules.Load() {
			list = append(list, map[string][]string{rule.glob: rule.files})
		}
		return list, nil
	})
	for _, name := range []string{"add", "delete", "is_leader", "set_leader"} {
		master.HandleRunner(m, "reactor."+name, func(context.Context, anyArgs) (bool, error) {
			return false, errors.New("this reactor takes its rules from the master's files only")
		})
	}
	r.events = make(chan *event.Subscription, 1)
	r.listen()
	return nil
}

type anyArgs struct {
	Args   []payload.Raw          `salt:"args"`
	Kwargs map[string]payload.Raw `salt:"kwargs"`
}

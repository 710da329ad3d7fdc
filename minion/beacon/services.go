package beacon

import (
	"context"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

func ask(ctx context.Context, m *minion.Minion, fun string, args ...string) (payload.Raw, error) {
	result, err := m.Invoke(ctx, job.Call{Fun: fun, Args: payload.Texts(args)})
	value, _ := result.Value.(payload.Raw)
	return value, err
}

// A service is one that is watched.
type service struct {
	name                           string
	Onchangeonly, IsRunningState   payload.Raw
	Emitatstartup, Uncleanshutdown payload.Raw
	Delay                          float64

	// last is what was last seen, and since when a change has waited for its delay.
	last  payload.Raw
	since time.Time
}

// see reports whether a state is worth telling.
func (s *service) see(running payload.Raw) bool {
	if s.IsRunningState.Kind() == payload.KindBool && !values.Equal(s.IsRunningState, running) {
		s.last = running // so that its return to the wanted state is a change
		return false
	} else if !values.IsTrue(s.Onchangeonly) {
		return true
	}
	changed := s.last != nil && !values.Equal(s.last, running) || s.last == nil && (s.Emitatstartup == nil || s.Emitatstartup.Truthy())
	if s.last = running; changed && s.Delay > 0 {
		s.since = time.Now()
		return false
	} else if !s.since.IsZero() && math.Round(time.Since(s.since).Seconds()) > s.Delay {
		s.since = time.Time{}
		return true
	}
	return changed
}

func startService(_ context.Context, m *minion.Minion, items payload.Raw) (Check, error) {
	all := joined(items).Get("services")
	if all == nil {
		return nil, invalid("Configuration for service beacon requires services.")
	} else if all.Kind() != payload.KindMap {
		return nil, invalid("Services configuration item for service beacon must be a dictionary.")
	}
	var services []*service
	for key, config := range all.Fields() {
		s := &service{name: pytext.Str(key)}
		if config.Kind() != payload.KindMap {
			return nil, invalid("Configuration for service beacon must be a list of dictionaries.")
		} else if err := config.Decode(s); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		services = append(services, s)
	}
	return func(ctx context.Context) (events []Event, err error) {
		states := make([]payload.Raw, len(services))
		for i, s := range services { // all first, so that an error loses no change
			if states[i], err = ask(ctx, m, "service.status", s.name); err != nil {
				return nil, err
			}
		}
		for i, s := range services {
			state := new(payload.Builder).Raw("running", states[i])
			if file, named := s.Uncleanshutdown.Text(); named && !states[i].Truthy() {
				_, err := os.Stat(file)
				state.Bool("uncleanshutdown", err == nil)
			}
			if s.see(states[i]) {
				events = append(events, Event{s.name, values.With(values.With(nil, s.name, state.Build()), "service_name", payload.Text(s.name))})
			}
		}
		return events, nil
	}, nil
}

// startStatus takes the functions of the module status, each with the parts of its result that are wanted.
func startStatus(_ context.Context, m *minion.Minion, items payload.Raw) (Check, error) {
	wanted := joined(items)
	if !wanted.Truthy() {
		for _, name := range []string{"loadavg", "cpustats", "meminfo", "vmstats", "time"} {
			wanted = values.With(wanted, name, payload.Text("all"))
		}
	}
	return func(ctx context.Context) ([]Event, error) {
		var data payload.Builder
		for name, parts := range wanted.Fields() {
			value, err := ask(ctx, m, "status."+pytext.Str(name))
			if err != nil {
				return nil, err
			}
			data.Entry(name, partsOf(value, parts))
		}
		return []Event{{clock.Stamp(time.Now().UTC()), values.With(nil, "data", data.Build())}}, nil
	}, nil
}

// partsOf takes "all", keys of a map, and positions in a list.
func partsOf(value, parts payload.Raw) payload.Raw {
	if parts.Kind() != payload.KindList {
		parts = payload.List(parts)
	}
	var picked payload.Builder
	for part := range parts.Items() {
		name := pytext.Str(part)
		found := target.Lookup(value, name, "\x00")
		if name == "all" {
			return value
		} else if found == nil {
			return payload.Text("Status beacon is incorrectly configured: '" + name + "'")
		}
		picked.Entry(part, found)
	}
	return picked.Build()
}

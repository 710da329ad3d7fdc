package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

var errNotOwn = errors.New("only a job of the minion's file, or one that was added, can be changed")

// look calls f with the entries up to date.
func (s *scheduler) look(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.follow(s.parts.Host.Life)
	f()
}

// change replaces the minion's own entries by what edit makes of them. If they cannot be saved, nothing changes.
func (s *scheduler) change(persist bool, edit func(own payload.Raw) (payload.Raw, error)) (err error) {
	if s.ignored {
		return manage.Ignored(option)
	}
	s.look(func() {
		var own payload.Raw
		if own, err = edit(values.Overlay(s.own)); err == nil && persist {
			err = s.place.Save(option, own)
		}
		if err == nil {
			s.own = own
		}
	})
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return err
}

// put sets an entry that the pillar does not have. It checks that the entry can run.
func (s *scheduler) put(name string, entry payload.Raw, persist bool) error {
	return s.change(persist, func(own payload.Raw) (payload.Raw, error) {
		if own.Get(name) == nil && s.all().Get(name) != nil {
			return nil, errNotOwn
		} else if entry.Get("returner").Truthy() {
			return nil, function.Decline("returner", noReturners)
		}
		_, err := parsePlan(name, entry, s.all(), func(name string) string { text, _ := s.planned[1].Get(name).Text(); return text })
		return values.With(own, name, entry), err
	})
}

// edit changes one of the minion's own entries. A nil result removes it.
func (s *scheduler) edit(name string, persist bool, f func(entry payload.Raw) payload.Raw) error {
	return s.change(persist, func(own payload.Raw) (payload.Raw, error) {
		if own.Get(name) == nil {
			return nil, errNotOwn
		} else if entry := f(own.Get(name)); entry != nil {
			return values.With(own, name, entry), nil
		}
		return values.Without(own, name), nil
	})
}

func (s *scheduler) remove(name string, persist bool) error {
	return s.edit(name, persist, func(payload.Raw) payload.Raw { return nil })
}

func (s *scheduler) switchJob(name string, on, persist bool) error {
	return s.edit(name, persist, func(entry payload.Raw) payload.Raw { return values.With(entry, "enabled", payload.Bool(on)) })
}

func (s *scheduler) switchAll(on, persist bool) error {
	return s.change(persist, func(own payload.Raw) (payload.Raw, error) { return values.With(own, "enabled", payload.Bool(on)), nil })
}

// merge adds entries as they are.
func (s *scheduler) merge(entries payload.Raw, persist bool) error {
	return s.change(persist, func(own payload.Raw) (payload.Raw, error) { return values.Overlay(own, entries), nil })
}

// move leaves out one run of a job, and adds another unless that is empty.
func (s *scheduler) move(name, from, to, format string) error {
	return s.edit(name, false, func(entry payload.Raw) payload.Raw {
		for key, at := range map[string]string{"skip_explicit": from, "run_explicit": to} {
			if item := new(payload.Builder).Text("time", at).Text("time_fmt", format).Build(); at != "" {
				entry = values.With(entry, key, payload.List(append(slices.Collect(entry.Get(key).Items()), item)...))
			}
		}
		return entry
	})
}

// runNow starts a job unless too many of it are running.
func (s *scheduler) runNow(name string) (err error) {
	s.look(func() {
		if t := s.timers[name]; t == nil {
			err = fmt.Errorf("there is no job %s that can run", name)
		} else {
			s.start(t.plan)
		}
	})
	return err
}

// entries returns those of "pillar", of "opts" or of all, with what Salt's daemon adds to them.
func (s *scheduler) entries(where string) payload.Raw {
	var shown payload.Builder
	s.look(func() {
		from := s.all()
		switch where {
		case "pillar":
			from = s.pillar
		case "opts":
			from = s.own
		}
		for key, entry := range from.Fields() {
			if t := s.timers[pytext.Str(key)]; t != nil {
				added := new(payload.Builder).Text("name", t.name)
				if !t.lastRun.IsZero() && t.maxRunning != math.MaxInt {
					added.Bool("jid_include", true).Int("maxrunning", 1)
				}
				entry = values.Overlay(added.Build(), entry)
			}
			shown.Entry(key, entry)
		}
	})
	return shown.Build()
}

// status returns an entry with its times in a format. It is empty if there is no such job.
func (s *scheduler) status(name, format string) (payload.Raw, error) {
	status := new(payload.Builder).Copy(s.entries("").Get(name))
	var err error
	stamp := func(key string, reading time.Time) {
		var text string
		if !reading.IsZero() && err == nil {
			text, err = clock.Format(reading, format)
		}
		status.Raw(key, values.TextOrNil(text))
	}
	s.look(func() {
		if t := s.timers[name]; t != nil {
			if now := s.now(); t.started {
				stamp("_next_fire_time", t.nextRun(now))
			} else { // it has only just been added
				fresh := timer{plan: t.plan}
				fresh.due(now, new([]int64))
				stamp("_next_fire_time", fresh.nextRun(now))
			}
			if !t.lastRun.IsZero() {
				stamp("_last_run", t.lastRun)
			}
			if t.interval > 0 {
				status.Int("_seconds", int64(t.interval.Seconds()))
			}
		}
	})
	if err != nil {
		return nil, function.Decline("time_fmt", err.Error())
	}
	return status.Build(), nil
}

// answer serves a request of Salt's module schedule. That learns from the entries in the reply whether it has worked.
func (s *scheduler) answer(e event.Event) (tag string, data payload.Raw, err error) {
	request := e.Data
	text := func(key string) string { text, _ := request.Get(key).Text(); return text }
	name, persist, entry := text("name"), request.Get("persist").Truthy(), request.Get(option)
	switch verb := text("func"); verb {
	case "list":
		return "schedule_list_complete", values.With(nil, option, s.entries(text("where"))), nil
	case "add":
		tag, err = "add", s.put(name, entry.Get(name), persist)
	case "delete":
		tag, err = "delete", s.remove(name, persist)
	case "enable", "disable":
		tag, err = verb+"d", s.switchAll(verb == "enable", persist)
	case "enable_job", "disable_job":
		tag, err = strings.Replace(verb, "_", "d_", 1), s.switchJob(name, verb == "enable_job", persist)
	case "postpone_job", "skip_job":
		tag, err = verb, s.move(name, text("time"), text("new_time"), cmp.Or(text("time_fmt"), clock.ISO))
	case "modify":
		return "", nil, s.put(name, entry, persist)
	case "run_job":
		return "", nil, s.runNow(name)
	case "reload":
		return "", nil, s.merge(entry.Get(option), false)
	case "save_schedule":
		err = s.merge(nil, true)
		return "schedule_saved", values.With(nil, "complete", payload.Bool(err == nil)), err
	case "get_next_fire_time":
		data, err = s.status(name, clock.ISO)
		return "schedule_next_fire_time_complete", values.With(nil, "next_fire_time", data.Get("_next_fire_time")), err
	case "job_status":
		data, err = s.status(name, clock.ISO)
		return "schedule_job_status_complete", values.With(nil, "data", data), err
	default:
		return "", nil, fmt.Errorf("the request %.80q is unknown", verb)
	}
	return "schedule_" + tag + "_complete", values.With(nil, option, s.entries("")), err
}

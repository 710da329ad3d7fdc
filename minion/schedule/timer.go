package schedule

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const (
	// A clock that is put back by more than holdFor, or forward by more than makeUpFor, was wrong before, and a timer starts afresh.
	holdFor, makeUpFor = 25 * time.Hour, 366 * 24 * time.Hour
	// slack lets an interval end at the tick that is nearest to it.
	slack = time.Second / 2
)

// A timer is the state of a plan.
type timer struct {
	*plan
	started bool
	// ends is when the interval does, and delayed when the splay does. They go by the time that has passed.
	ends, delayed time.Time
	// reached is the latest that the clock has shown. next is the first of the plan's times after it, or zero.
	reached, next time.Time
	// owed says that a run waits for the end of a range that is skipped.
	owed    bool
	lastRun time.Time
	zone    int // the offset of reached
}

// eachHour says that the plan goes on through the hour that comes twice when summer time ends, as cron's jobs do.
func (p *plan) eachHour() bool {
	cron, ok := append(slices.Clip(p.times), nil)[0].(clock.Cron)
	return ok && cron.EachHour()
}

func (t *timer) plot(reading time.Time) {
	t.reached, t.next = reading, time.Time{}
	for _, c := range slices.Concat(t.times, t.extra) {
		if next := c.Next(reading); !next.IsZero() && (t.next.IsZero() || next.Before(t.next)) {
			t.next = next
		}
	}
}

func (t *timer) isSkipped(reading time.Time) bool {
	return slices.ContainsFunc(t.skipped, func(skip time.Time) bool { return reading.Sub(skip).Abs() < time.Second })
}

// passed reports whether the clock has come to one of the plan's times that is not among those done, to which it adds it. Several count as one.
func (t *timer) passed(now time.Time, done *[]int64) bool {
	reading := clock.Reading(now)
	if _, zone := now.Zone(); t.reached.IsZero() || reading.Before(t.reached.Add(-holdFor)) || reading.After(t.reached.Add(makeUpFor)) {
		t.plot(reading.Add(-time.Second))
	} else if zone != t.zone && t.eachHour() {
		t.plot(t.reached.Add(time.Duration(zone-t.zone) * time.Second))
	}
	if _, t.zone = now.Zone(); t.next.IsZero() || reading.Before(t.next) {
		if reading.After(t.reached) {
			t.reached = reading
		}
		return false
	}
	named := t.next
	if t.plot(reading); t.eachHour() {
		return !t.isSkipped(named)
	} else if slices.Contains(*done, named.Unix()) {
		return false
	}
	*done = append((*done)[max(0, len(*done)-remembered+1):], named.Unix())
	return !t.isSkipped(named)
}

// due reports whether the job is to run now.
func (t *timer) due(now time.Time, done *[]int64) bool {
	elapsed, reading, first := time.Now(), clock.Reading(now), !t.started
	come := t.passed(now, done)
	if t.started = true; first {
		t.ends = elapsed.Add(t.interval)
	}
	if first && t.runOnStart { // as in Salt, whatever else the entry says
		return true
	}
	ended := t.interval > 0 && elapsed.Add(slack).After(t.ends)
	if (come || ended) && t.delayed.IsZero() {
		t.delayed = elapsed.Add(time.Duration(t.least+rand.IntN(t.most-t.least+1)) * time.Second)
	}
	skipping := t.except != nil && t.except.has(reading)
	if t.owed && !skipping {
		t.owed, t.delayed = false, elapsed
	}
	if t.delayed.IsZero() || !elapsed.Add(slack).After(t.delayed) {
		return false
	}
	outside := t.within != nil && !t.within.has(reading)
	if outside && ended { // it runs as soon as its range begins
		return false
	}
	if t.delayed, t.owed = (time.Time{}), skipping && t.makeUp; ended {
		t.ends = elapsed.Add(t.interval)
	}
	return !outside && !skipping && !t.isSkipped(reading) &&
		(t.after == nil || reading.After(t.after.On(reading))) && (t.until == nil || reading.Before(t.until.On(reading)))
}

// nextRun returns the reading of the clock at which the job is due, without its splay, or zero.
func (t *timer) nextRun(now time.Time) time.Time {
	if t.interval > 0 && t.started {
		return clock.Reading(now).Add(time.Until(t.ends))
	}
	return t.next
}

// all returns the entries from all sources. It needs s.mu.
func (s *scheduler) all() payload.Raw { return values.Overlay(s.program, s.pillar, s.own) }

// follow reads the pillar, and makes the timers those of the entries. One whose times have not changed goes on. It needs s.mu.
func (s *scheduler) follow(ctx context.Context) {
	data := s.minion.Pillar(ctx)
	if !s.ignored {
		s.pillar = data.Get(option)
	}
	all, whens := s.all(), values.Overlay(s.minion.Grains().Get("whens"), data.Get("whens"))
	if bytes.Equal(all, s.planned[0]) && bytes.Equal(whens, s.planned[1]) {
		return
	}
	timers, problems := map[string]*timer{}, new(payload.Builder)
	essence := func(p *plan) payload.Raw { return values.Without(p.entry, "enabled", "skip_explicit", "run_explicit") }
	for name, entry := range all.Fields() {
		key := pytext.Str(name)
		p, err := parsePlan(key, entry, all, func(name string) string { text, _ := whens.Get(name).Text(); return text })
		switch old := s.timers[key]; {
		case err != nil:
			problems.Text(option+":"+key, "it does not run: "+err.Error())
			continue
		case p == nil:
			continue
		case old != nil && values.Equal(essence(old.plan), essence(p)):
			if timers[key], old.plan = old, p; !old.reached.IsZero() {
				old.plot(old.reached)
			}
		default:
			timers[key] = &timer{plan: p}
		}
		if entry.Get("returner").Truthy() && s.own.Get(key) == nil {
			problems.Text(option+":"+key+":returner", noReturners)
		}
	}
	if s.pillar.Truthy() && s.pillar.Kind() != payload.KindMap {
		problems.Text("pillar:"+option, "want a map")
	}
	s.timers, s.planned = timers, [2]payload.Raw{all, whens}
	s.parts.Pillars.Object(ctx, option, problems.Build())
}

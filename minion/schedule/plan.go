package schedule

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const noReturners = "there are no returners: the result goes to the master alone"

// settings are the keys of a schedule that are no jobs.
var settings = []string{"enabled", "skip_function", "skip_during_range", "splay"}

// A calendar names readings of the clock.
type calendar interface {
	Next(after time.Time) time.Time
}

// A plan is an entry, checked.
type plan struct {
	name  string
	entry payload.Raw
	call  job.Call

	enabled, runOnStart, dryRun bool
	maxRunning                  int
	// A plan has either an interval or times. extra are further times, and skipped are left out.
	interval       time.Duration
	times, extra   []calendar
	skipped        []time.Time
	least, most    int // seconds of splay
	within, except *span
	after, until   *clock.When
	// makeUp runs it when except has ended, if it was due meanwhile.
	makeUp bool
}

// A span is a range of times, both ends included.
type span struct {
	start, end clock.When
	inverted   bool
}

func (s *span) has(reading time.Time) bool {
	return (!reading.Before(s.start.On(reading)) && !reading.After(s.end.On(reading))) != s.inverted
}

// reader reads an entry, and keeps its first fault.
type reader struct {
	payload.Raw
	err error
}

func (r *reader) check(key string, err error) {
	if r.err == nil && err != nil {
		r.err = function.Decline(key, err.Error())
	}
}

func (r *reader) want(key string, holds bool, what string) {
	if !holds {
		r.check(key, errors.New("want "+what))
	}
}

// whole takes what Python's int does.
func (r *reader) whole(key string, value payload.Raw) int {
	n, err := strconv.ParseFloat(strings.TrimSpace(pytext.Str(value)), 64)
	r.want(key, err == nil && n >= 0 && n < 1<<31, "a number that is not negative")
	return int(n)
}

func (r *reader) when(key string, value payload.Raw) *clock.When {
	r.want(key, values.IsText(value), "a time, in quotes")
	w, err := clock.ParseWhen(pytext.Str(value))
	r.check(key, err)
	return &w
}

func (r *reader) span(key string, value payload.Raw) *span {
	if !value.Truthy() {
		return nil
	}
	s := &span{*r.when(key, value.Get("start")), *r.when(key, value.Get("end")), key == "range" && value.Get("invert").Truthy()}
	// With weekdays, which end comes first depends on the day.
	ordered, today := false, clock.Reading(time.Now())
	for day := range 7 {
		ordered = ordered || s.end.On(today.AddDate(0, 0, day)).After(s.start.On(today.AddDate(0, 0, day)))
	}
	r.want(key, ordered, "an end that is after the start")
	return s
}

func (r *reader) exact(key string, text, format payload.Raw) time.Time {
	t, err := clock.Parse(pytext.Str(text), pytext.Str(values.OrText(format, clock.ISO)))
	r.check(key, err)
	return t
}

// parsePlan returns nil for a key that is no job of ours. All is the whole schedule, and named finds a time by its name.
func parsePlan(key string, entry, all payload.Raw, named func(string) string) (*plan, error) {
	if key == "skip_function" && entry.Truthy() {
		return nil, errors.New("no function runs in the place of a job that is skipped")
	} else if slices.Contains(settings, key) || strings.HasPrefix(key, "__") { // the latter are those of Salt's own daemon
		return nil, nil
	} else if entry.Kind() != payload.KindMap {
		return nil, errors.New("want a map")
	}
	r := &reader{Raw: values.Overlay(values.Pick(all, []string{"splay", "skip_during_range"}), entry)}
	isOn := func(value payload.Raw) bool { return value == nil || value.Truthy() }
	p := &plan{
		name: pytext.Str(values.OrText(r.Get("name"), key)), entry: entry, call: r.call(), maxRunning: math.MaxInt,
		enabled: isOn(all.Get("enabled")) && isOn(r.Get("enabled")), dryRun: r.Get("dry_run").Truthy(), makeUp: r.Get("run_after_skip_range").Truthy(),
		within: r.span("range", r.Get("range")), except: r.span("skip_during_range", r.Get("skip_during_range")),
	}
	if isOn(r.Get("jid_include")) {
		p.maxRunning = max(1, r.whole("maxrunning", values.OrText(r.Get("maxrunning"), "1")))
	}
	if splay := r.Get("splay"); splay.Kind() == payload.KindMap {
		p.least, p.most = r.whole("splay", splay.Get("start")), r.whole("splay", splay.Get("end"))
		r.want("splay", p.least <= p.most, "an end that is not before the start")
	} else if splay.Truthy() {
		p.least, p.most = 1, max(1, r.whole("splay", splay))
	}
	for key, into := range map[string]**clock.When{"after": &p.after, "until": &p.until} {
		if r.Get(key) != nil {
			*into = r.when(key, r.Get(key))
		}
	}
	r.times(p, named)
	if p.runOnStart = r.Get("run_on_start").Truthy() || r.Get("run_on_start") == nil && p.interval > 0; p.interval == 0 && p.times == nil {
		p.runOnStart, p.extra = false, nil // as in Salt, only schedule.run_job runs such a job
	}
	return p, r.err
}

func (r *reader) call() job.Call {
	fun := slices.IndexFunc([]string{"function", "func", "fun"}, func(key string) bool { return r.Get(key) != nil })
	name, _ := r.Get([]string{"function", "func", "fun"}[max(fun, 0)]).Text()
	args, kwargs := r.Get("args"), r.Get("kwargs")
	r.want("function", name != "", "the name of a function")
	r.want("args", args == nil || args.Kind() == payload.KindList, "a list")
	r.want("kwargs", kwargs == nil || kwargs.Kind() == payload.KindMap, "a map")
	items := slices.Collect(args.Items())
	if kwargs != nil {
		items = append(items, values.With(kwargs, job.KeywordMark, payload.Bool(true)))
	}
	return job.Call{Fun: name, Args: payload.List(items...)}
}

func (r *reader) times(p *plan, named func(string) string) {
	seconds := -1.0
	for key, unit := range map[string]float64{"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400} {
		if r.Get(key) != nil {
			seconds = max(seconds, 0) + unit*float64(r.whole(key, r.Get(key)))
		}
	}
	kinds := values.Keys(values.Pick(r.Raw, []string{"once", "when", "cron"})).Strings()
	switch {
	case len(kinds) > 1:
		r.want(kinds[1], false, "only one of once, when and cron")
	case seconds >= 0: // which Salt prefers to the others
		p.interval = max(function.Seconds(seconds).Duration(), time.Second)
	case r.Get("once") != nil:
		p.times = []calendar{clock.At(r.exact("once", r.Get("once"), r.Get("once_fmt")))}
	case r.Get("cron") != nil:
		cron, err := clock.ParseCron(pytext.Str(r.Get("cron")))
		r.check("cron", err)
		p.times = []calendar{cron}
	case r.Get("when") != nil:
		whens := r.Get("when")
		if whens.Kind() != payload.KindList {
			whens = payload.List(whens)
		}
		for value := range whens.Items() {
			if text, _ := value.Text(); named != nil && named(text) != "" {
				value = payload.Text(named(text))
			}
			p.times = append(p.times, r.when("when", value))
		}
	}
	for item := range r.Get("run_explicit").Items() {
		p.extra = append(p.extra, clock.At(r.exact("run_explicit", item.Get("time"), item.Get("time_fmt"))))
	}
	for item := range r.Get("skip_explicit").Items() {
		p.skipped = append(p.skipped, r.exact("skip_explicit", item.Get("time"), item.Get("time_fmt")))
	}
}

// submission has the fields that Salt gives a scheduled job.
func (p *plan) submission(now time.Time) minion.Submission {
	fields := new(payload.Builder).Text("schedule", p.name)
	if metadata := p.entry.Get("metadata"); metadata.Kind() == payload.KindMap {
		stamps := new(payload.Builder).Text("_TOS", now.Format("-0700")).Text("_TS", now.Format(time.ANSIC)).Text("_TT", now.UTC().Format("2006 January 02 Mon 15 01"))
		fields.Raw("metadata", values.Overlay(metadata, stamps.Build()))
	}
	returning := p.entry.Get("return_job")
	how, _ := returning.Text()
	return minion.Submission{Call: p.call, Fields: fields.Build(), NoCache: how == message.UnstoredJID, NoReturn: returning != nil && !returning.Truthy()}
}

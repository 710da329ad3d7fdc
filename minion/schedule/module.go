package schedule

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const option = "schedule"

// Job is one that a program schedules itself. An entry of the same name in the pillar or the file replaces it.
type Job struct {
	// Name tells the job from others. Function is the minion's function that it calls, such as "mine.update".
	Name, Function string
	// Args and Kwargs are as for job.NewCall.
	Args   []any
	Kwargs any
	// Set either Every, an interval in whole seconds, or Cron, an expression such as "0 3 * * *".
	// A job with Every also runs at the start.
	Every time.Duration
	Cron  string
	// Splay delays each run by a random time up to this.
	Splay time.Duration
}

func (j Job) entry() (payload.Raw, error) {
	entry := payload.Map{{Key: "function", Value: j.Function}, {Key: "args", Value: append([]any{}, j.Args...)}, {Key: "splay", Value: int(j.Splay.Seconds())}}
	if j.Kwargs != nil {
		entry.Set("kwargs", j.Kwargs)
	}
	if j.Cron != "" {
		entry.Set("cron", j.Cron)
	}
	if j.Every != 0 {
		entry.Set("seconds", int64(math.Ceil(j.Every.Seconds())))
	}
	if (j.Cron == "") == (j.Every <= 0) {
		return nil, errors.New("set either Every or Cron")
	}
	return payload.Marshal(entry)
}

// Module returns the module for one minion.
func Module(jobs ...Job) minion.Module { return &scheduler{jobs: jobs, now: time.Now} }

// scheduler is the module, and owns its functions.
type scheduler struct {
	jobs          []Job
	now           func() time.Time
	place         manage.Place
	beforeConnect bool
	// ignored leaves only the program's own jobs.
	ignored bool

	minion   *minion.Minion
	parts    *builtin.Parts
	requests *event.Subscription

	mu sync.Mutex
	// Each of these maps names to entries, and replaces the entries of those before it.
	program, pillar, own payload.Raw
	planned              [2]payload.Raw // the entries and the named times from which the timers were made
	timers               map[string]*timer
	running              map[string]int // by the name that a job's return has
	history              history
	wake                 chan struct{}
}

func (s *scheduler) Configure(options *config.Section, cfg *minion.Config) (err error) {
	options.Claim(option)
	s.place, s.own = manage.PlaceOf(options, cfg.Dir, "_schedule.conf"), options.Raw(option)
	if s.beforeConnect = options.Bool("scheduler_before_connect", false); s.place.Unread {
		s.own, err = s.place.Load(option)
	}
	if s.ignored = options.Ignored(option); s.ignored {
		s.own = nil
	}
	if options.Raw("schedule_returner").Truthy() {
		options.Refuse("schedule_returner", noReturners)
	}
	entries := options.Sub(option)
	for key, entry := range s.own.Fields() {
		// What a when names may be in the pillar, which is not there yet.
		if _, err := parsePlan(pytext.Str(key), entry, s.own, func(string) string { return "0:00" }); err != nil {
			entries.Refuse(pytext.Str(key), err.Error())
		} else if entry.Get("returner").Truthy() {
			entries.Sub(pytext.Str(key)).Refuse("returner", noReturners)
		}
	}
	for _, j := range s.jobs {
		entry, jobErr := j.entry()
		if jobErr == nil {
			_, jobErr = parsePlan(j.Name, entry, nil, nil)
		}
		if jobErr != nil {
			return fmt.Errorf("the job %q: %w", j.Name, jobErr)
		}
		s.program = values.With(s.program, j.Name, entry)
	}
	return err
}

func (s *scheduler) Attach(m *minion.Minion) (err error) {
	if s.minion != nil {
		return errors.New("it serves another minion already")
	}
	s.minion, s.parts, s.running, s.wake = m, private.Open(m), map[string]int{}, make(chan struct{}, 1)
	if dir := s.parts.Files.CacheDir; dir != "" {
		s.history.read(filepath.Join(dir, "saltwire", "schedule", m.ID()), s.parts.Host.Log)
	}
	s.parts.Functions.Add(functions(), s)
	s.requests, err = m.Bus().Subscribe(context.Background(), "manage_schedule*")
	return err
}

func (s *scheduler) Run(ctx context.Context, m *minion.Minion) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.parts.Host.Crew.Go(func() { manage.Serve(ctx, s.requests, m.Bus(), s.parts.Host.Log, s.answer) })
	if !s.beforeConnect && m.Ready(ctx) != nil {
		return nil
	}
	second := time.NewTimer(0)
	defer second.Stop()
	for {
		changed := m.PillarChanged()
		second.Stop()
		if s.tick(ctx) {
			second.Reset(time.Second - time.Duration(s.now().Nanosecond()))
		}
		select {
		case <-second.C:
		case <-changed:
		case <-s.wake:
		case <-ctx.Done():
			return nil
		}
	}
}

// tick starts what is due, and reports whether there is anything to wait for.
func (s *scheduler) tick(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.follow(ctx)
	now := s.now()
	for key, t := range s.timers {
		if t.due(now, s.history.of(key)) && t.enabled && s.start(t.plan) {
			t.lastRun = clock.Reading(now)
		}
	}
	return len(s.timers) > 0
}

// start runs a job unless too many of it are running. It needs s.mu.
func (s *scheduler) start(p *plan) bool {
	if p.dryRun || s.running[p.name] >= p.maxRunning {
		return p.dryRun
	}
	s.history.save(s.timers) // first, so that no crash lets it run twice
	s.running[p.name]++
	submission := p.submission(s.now())
	s.parts.Host.Crew.Go(func() {
		_, _ = s.minion.Submit(s.parts.Host.Life, submission) // which fails only for a job that has been ended
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.running[p.name]--; s.running[p.name] == 0 {
			delete(s.running, p.name)
		}
	})
	return true
}

package plugins

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/internal/eventlog"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// returners takes master_job_cache, ext_job_cache and event_return.
func (p *module) returners(options *config.Section, cfg *master.Config) (needs []need) {
	if name := options.String("master_job_cache", "local_cache"); name != "local_cache" && !options.Claimed("master_job_cache") {
		options.Claim("master_job_cache")
		needs = append(needs, need{options, "master_job_cache", "returners", name + ".save_load", func(func(string) bool) {
			jobs := &copiedJobs{Jobs: cfg.Stores.Jobs, p: p, returner: name}
			if jobs.Jobs == nil {
				var err error
				if jobs.Jobs, err = store.NewDiskJobs(cmp.Or(cfg.CacheDir, filepath.Join(cfg.Dir, "cache")), cfg.Stores.HashType); err != nil {
					options.Errorf("master_job_cache", "%w", err)
				}
			}
			jobs.copied.Size, cfg.Stores.Jobs, p.ownStore = 1<<16, jobs, true
		}})
	}
	if name := options.String("ext_job_cache", ""); name != "" && !options.Claimed("ext_job_cache") {
		options.Claim("ext_job_cache")
		needs = append(needs, need{options, "ext_job_cache", "returners", name + ".save_load", func(func(string) bool) {
			cfg.Middleware = append(cfg.Middleware, master.Middleware{Publish: p.external(name)})
		}})
	}
	p.events = map[string]*eventlog.Log{}
	for _, name := range eventlog.Unclaimed(options) {
		p.filter = eventlog.Claim(options, name)
		needs = append(needs, need{options, "event_return", "returners", name + ".event_return", func(func(string) bool) { p.events[name] = nil }})
	}
	return needs
}

func (p *module) saveLoad(ctx context.Context, returner string, j job.Job, minions []string) error {
	_, err := p.call(ctx, p.jobs, "save_load", new(payload.Builder).Text("returner", returner).Text("jid", j.JID).Raw("load", j.Raw).Raw("minions", payload.Texts(minions)))
	return err
}

// external has the minions send their returns to a returner too, and tells that of the job.
func (p *module) external(returner string) func(context.Context, master.Publish, func(context.Context, master.Publish) (job.Receipt, error)) (job.Receipt, error) {
	return func(ctx context.Context, pub master.Publish, next func(context.Context, master.Publish) (job.Receipt, error)) (job.Receipt, error) {
		if !slices.Contains(strings.Split(pub.Job.Returner, ","), returner) {
			pub.Job.Returner = strings.TrimPrefix(pub.Job.Returner+","+returner, ",")
		}
		receipt, err := next(ctx, pub)
		if err != nil {
			return receipt, err
		}
		if err := p.saveLoad(ctx, returner, pub.Job.Record(), receipt.Minions); err != nil { // the job is out
			p.log.ErrorContext(ctx, "ext_job_cache lacks a job", "jid", receipt.JID, "error", err)
		}
		return receipt, nil
	}
}

// copiedJobs hands each job and return to a returner before it stores it. Reads are from its own store,
// since a returner cannot tell a return from its repeat.
type copiedJobs struct {
	store.Jobs
	p        *module
	returner string

	mu     sync.Mutex
	copied recent.Map[[2]string, struct{}] // by jid and minion, which is empty for the job itself
}

func (s *copiedJobs) Index(ctx context.Context, jid string) (job.Index, error) {
	return job.IndexOf(ctx, s.Jobs, jid)
}

// once logs an error that will not pass, so that what the returner cannot take is still stored here.
func (s *copiedJobs) once(ctx context.Context, jid, minion string, send func() error) error {
	s.mu.Lock()
	_, done := s.copied.Get([2]string{jid, minion})
	s.mu.Unlock()
	if done {
		return nil
	}
	if err := send(); errors.Is(err, errRaised) && retry.Classify(err) == retry.Permanent {
		s.p.log.ErrorContext(ctx, "master_job_cache lacks a job or a return, which is in the local cache only", "jid", jid, "minion", minion, "error", err)
	} else if err != nil {
		return retry.Mark(err, retry.Transient)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copied.Put([2]string{jid, minion}, struct{}{})
	return nil
}

func (s *copiedJobs) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	if err := s.once(ctx, j.JID, "", func() error { return s.p.saveLoad(ctx, s.returner, j, minions) }); err != nil {
		return job.Job{}, err
	}
	return s.Jobs.Save(ctx, j, minions)
}

func (s *copiedJobs) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	if err := s.once(ctx, r.JID, r.Minion, func() error {
		_, err := s.p.call(ctx, s.p.returns, "save_return", new(payload.Builder).Text("returner", s.returner).Raw("load", r.Raw))
		return err
	}); err != nil {
		return false, err
	}
	return s.Jobs.SaveReturn(ctx, r)
}

func (p *module) eventWriter(returner string) func(context.Context, []event.Event) error {
	return func(ctx context.Context, batch []event.Event) error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		events := make([]payload.Raw, len(batch))
		for i, e := range batch {
			events[i] = new(payload.Builder).Text("tag", e.Tag).Raw("data", e.Data).Build()
		}
		_, err := p.call(ctx, p.eventWrites, "save_events", new(payload.Builder).Text("returner", returner).Raw("events", payload.List(events...)))
		return err
	}
}

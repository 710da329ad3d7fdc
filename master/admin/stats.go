package admin

import (
	"context"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/periodic"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// worker is the name of Salt's first worker process. This master has no others.
const worker = "MWorker-0"

type stats struct {
	mu        sync.Mutex
	byCommand map[string]tally
}

type tally struct {
	Mean float64 // in seconds
	Runs int
}

func (s *stats) observe(cfg *master.Config) {
	s.byCommand = map[string]tally{}
	cfg.Middleware = append(cfg.Middleware, master.Middleware{Request: func(ctx context.Context, r *channel.Request, next channel.Handler) (payload.Raw, error) {
		defer s.count(r.Cmd, time.Now())
		return next(ctx, r)
	}})
}

func (s *stats) count(cmd string, began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.byCommand[cmd]
	t.Runs++
	t.Mean += (time.Since(began).Seconds() - t.Mean) / float64(t.Runs)
	s.byCommand[cmd] = t
}

// report is silent while no requests come, as Salt is.
func (s *stats) report(ctx context.Context, m *master.Master, interval time.Duration) {
	since := time.Now()
	periodic.Every(ctx, interval, func() {
		s.mu.Lock()
		counted := s.byCommand
		s.byCommand = map[string]tally{}
		if s.mu.Unlock(); len(counted) == 0 {
			return
		}
		data, _ := payload.Marshal(struct { // it has only numbers and texts
			Time   float64
			Worker string
			Stats  map[string]tally
		}{time.Since(since).Seconds(), worker, counted})
		since = time.Now()
		_ = m.Fire(ctx, event.Event{Tag: "salt/stats/" + worker, Data: data}) // the next one follows
	})
}

package admin

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// Config has the module's settings. Salt's options, where they are set, take their place.
type Config struct {
	// PingOnRotate sends test.ping to all minions after the keys have rotated, so that they sign in before the next job.
	PingOnRotate bool
	// StatsInterval is how often the event salt/stats/MWorker-0 tells the count and the mean time
	// of each kind of request. Zero means never.
	StatsInterval time.Duration
}

// Module returns the module for [master.LoadConfig].
func Module() master.Module { return Config{}.Module() }

// Module returns a module with these settings.
func (c Config) Module() master.Module { return &module{Config: c} }

type module struct {
	Config
	options   payload.Raw
	stats     stats
	rotations *event.Subscription
}

func (a *module) Configure(options *config.Section, cfg *master.Config) error {
	options.Claim("ping_on_rotate", "master_stats")
	a.options, a.PingOnRotate = options.All(), options.Bool("ping_on_rotate", a.PingOnRotate) && !options.Ignored("ping_on_rotate")
	if options.Bool("master_stats", false) && !options.Ignored("master_stats") {
		a.StatsInterval = max(options.Seconds("master_stats_event_iter", time.Minute), time.Second)
	}
	if a.StatsInterval > 0 {
		a.stats.observe(cfg)
	}
	return nil
}

func (a *module) Attach(m *master.Master) (err error) {
	addFunctions(m, a.options)
	if a.PingOnRotate {
		a.rotations, err = m.SubscribeOwn(context.Background(), "key")
	}
	return err
}

func (a *module) Run(ctx context.Context, m *master.Master) error {
	var group sync.WaitGroup
	defer group.Wait()
	if a.StatsInterval > 0 {
		group.Go(func() { a.stats.report(ctx, m, a.StatsInterval) })
	}
	if a.rotations == nil {
		return nil
	}
	log := logs.Limited(m.Config().Logger)
	for e, err := range a.rotations.Events(ctx) {
		if err != nil || !e.Data.Get("rotate_aes_key").Truthy() || a.rotations.Buffered() {
			continue
		}
		_, err := m.Publish(ctx, job.Request{Target: target.Glob("*"), Fun: "test.ping"})
		if err != nil && !errors.Is(err, job.ErrNoMatch) && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot ping the minions after a rotation", "error", err)
		}
	}
	return nil
}

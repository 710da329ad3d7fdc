//go:build salt

package faults

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/admin"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/beacon"
	"github.com/saltwire/saltwire/minion/bus"
	"github.com/saltwire/saltwire/minion/host"
	"github.com/saltwire/saltwire/minion/schedule"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/tracing"
)

// equipped is the target of the minions that have all modules: one in a hundred.
const equipped = "m*00"

// modules switches every module on, and keeps each at work.
type modules struct {
	t        *testing.T
	interval time.Duration
	dir      string
	git      saltlab.Repository
	traces   *sdk.TracerProvider
	servers  servers

	spans, reactions, ticks, stats atomic.Int64
}

func newModules(t *testing.T, interval time.Duration) *modules {
	e := &modules{t: t, interval: interval, dir: saltlab.TempDir(t), git: saltlab.NewRepository(t), servers: startServers(t)}
	e.traces = sdk.NewTracerProvider(sdk.WithSyncer(e))
	e.commit(-1)
	return e
}

func (e *modules) ExportSpans(_ context.Context, spans []sdk.ReadOnlySpan) error {
	e.spans.Add(int64(len(spans)))
	return nil
}

func (*modules) Shutdown(context.Context) error { return nil }

func (e *modules) commit(round int) {
	e.git.Commit("master", map[string]string{
		"pillar/top.sls": "base: {'*': [soak]}", "pillar/soak.sls": fmt.Sprint("round: ", round),
		"salt/soak.sls": "note: {soak.noted: [name: 'round {{ pillar.round }}']}",
	})
}

func (e *modules) equipMaster(cfg *master.Config) {
	reactions, url := reactor.Module(), e.git.URL()
	for glob, count := range map[string]*atomic.Int64{"salt/beacon/*": &e.reactions, "salt/stats/*": &e.stats} {
		reactor.On(reactions, glob, func(context.Context, *master.Master, event.Event) error { count.Add(1); return nil })
	}
	cfg.Modules = []master.Module{
		tracing.Master(e.traces), admin.Config{StatsInterval: e.interval}.Module(), reactions,
		gitfs.Config{Files: []gitfs.Remote{{URL: url, Root: "salt"}}, Pillar: []gitfs.Remote{{URL: url, Root: "pillar"}}}.Module(),
	}
	e.servers.equip(cfg, e.dir)
}

func (e *modules) equipMinion(cfg *minion.Config) {
	if is, _ := filepath.Match(equipped, cfg.ID); !is {
		return
	}
	pulse := beacon.Define("pulse", func(context.Context, struct{}) (beacon.Check, error) {
		return func(context.Context) ([]beacon.Event, error) {
			return []beacon.Event{{Data: struct{ Alive bool }{true}}}, nil
		}, nil
	})
	noted := state.Handle("soak.noted", func(_ context.Context, in struct{ Name string }, _ bool) (state.Result, error) {
		return state.Result{Comment: in.Name}, nil
	})
	cfg.Dir = filepath.Join(e.dir, cfg.ID)
	cfg.Modules = []minion.Module{
		tracing.Minion(e.traces), host.Module(), state.Module(noted), bus.Module(),
		beacon.Module(pulse.Always(struct{}{}, e.interval)), schedule.Module(schedule.Job{Name: "tick", Function: "test.true", Every: e.interval}),
	}
	cfg.Middleware = append(cfg.Middleware, func(next minion.Handler) minion.Handler {
		return func(ctx context.Context, call job.Call) (any, error) {
			if call.Fun == "test.true" {
				e.ticks.Add(1)
			}
			return next(ctx, call)
		}
	})
}

// check has each module show that it still works, once the fleet is at rest.
func (e *modules) check(s *site, round int) {
	t, ctx := e.t, e.t.Context()
	counts := map[string]*atomic.Int64{"span": &e.spans, "reaction to a beacon": &e.reactions, "scheduled job": &e.ticks, "event of statistics": &e.stats}
	for _, count := range counts {
		count.Store(0)
	}
	e.commit(round)
	for _, fun := range []string{"git_pillar.update", "fileserver.update", "fileserver.envs"} {
		_, err := s.client.Runner(ctx, job.Command{Fun: fun})
		must(t, err)
	}
	runs, err := client.Call[job.StateRun](ctx, s.client, job.Request{Target: target.Glob(equipped), Fun: "state.apply", Args: []any{"soak"}, Timeout: time.Minute})
	must(t, err)
	for id, run := range runs {
		if len(run.States) != 1 || run.States[0].Comment != fmt.Sprint("round ", round) {
			t.Errorf("in round %d the states of %s gave %+v", round, id, run)
		}
	}
	_, err = client.Call[string](ctx, s.client, job.Request{Target: target.Glob(equipped), Fun: "network.get_hostname", Timeout: time.Minute})
	must(t, err)
	e.servers.check(t, s)
	await(t, e.interval/20, func() string {
		for what, count := range counts {
			if count.Load() == 0 {
				_, _ = s.client.Runner(ctx, job.Command{Fun: "fileserver.envs"}) // statistics follow a request
				return "no " + what
			}
		}
		return ""
	})
}

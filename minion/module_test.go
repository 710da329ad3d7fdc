package minion_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/beacon"
	"github.com/saltwire/saltwire/minion/schedule"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

// testModule does what its fields say. Any may be nil.
type testModule struct {
	configure func(*config.Section, *minion.Config) error
	attach    func(*minion.Minion) error
	run       func(context.Context, *minion.Minion) error
	close     func() error
}

func (m testModule) Configure(options *config.Section, cfg *minion.Config) error {
	if m.configure == nil {
		return nil
	}
	return m.configure(options, cfg)
}

func (m testModule) Attach(to *minion.Minion) error {
	if m.attach == nil {
		return nil
	}
	return m.attach(to)
}

func (m testModule) Run(ctx context.Context, beside *minion.Minion) error {
	if m.run == nil {
		return nil
	}
	return m.run(ctx, beside)
}

func (m testModule) Close() error {
	if m.close == nil {
		return nil
	}
	return m.close()
}

func with(modules ...minion.Module) func(*minion.Config) {
	return func(cfg *minion.Config) { cfg.Modules = append(cfg.Modules, modules...) }
}

func claiming(names ...string) testModule {
	return testModule{configure: func(options *config.Section, _ *minion.Config) error { options.Claim(names...); return nil }}
}

func TestLoadConfigRefusesOnlyWhatNobodyClaims(t *testing.T) {
	const text = "master: a\nbeacons: {load: []}\nengines: [a]\naudit: {level: 3}"
	if _, err := load(t, text, claiming("beacons")); err == nil || !strings.Contains(err.Error(), "engines:") || strings.Contains(err.Error(), "beacons:") {
		t.Errorf("with one claim: %v", err)
	}
	var levels []int
	cfg, err := load(t, text, claiming("beacons", "engines"), testModule{configure: func(options *config.Section, _ *minion.Config) error {
		levels = append(levels, options.Sub("audit").Int("level", 0))
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	cfg.Suite, cfg.GrainSources.NoCore = suite, true
	if must(minion.New(cfg)); !slices.Equal(levels, []int{3}) {
		t.Errorf("Configure saw %v", levels)
	}
}

func TestAnIgnoredOptionHasNoEffectEvenWithItsModule(t *testing.T) {
	const entries = `{"schedule": {"NAME": {"function": "test.ping", "cron": "0 3 * * *"}}, "beacons": {"NAME": [{"beacon_module": "memusage"}, {"percent": 100}]}}`
	for ignore, want := range map[string]int{"[]": 3, "[schedule, beacons]": 0} {
		file := strings.Replace(strings.ReplaceAll(entries, "NAME", "zfile"), "{", "{master: 127.0.0.1, saltwire: {ignore: "+ignore+"}, ", 1)
		dir := t.TempDir()
		must(0, os.WriteFile(filepath.Join(dir, "minion"), []byte(strings.Replace(file, "{", "{id: m, root_dir: "+dir+", ", 1)), 0o600))
		bubble.Test(t, func(t *testing.T) {
			loaded := must(minion.LoadConfig(dir, nil, schedule.Module(), beacon.Module()))
			m := salttest.Config{Minion: func(cfg *minion.Config) {
				loaded.Masters, loaded.Key, loaded.Suite, loaded.Transport, loaded.GrainSources = cfg.Masters, cfg.Key, cfg.Suite, cfg.Transport, cfg.GrainSources
				*cfg = loaded
			}, Master: func(cfg *master.Config) {
				cfg.Pillar = pillar.Func(func(context.Context, pillar.Request) (payload.Raw, error) {
					return payload.FromJSON([]byte(strings.ReplaceAll(entries, "NAME", "zpillar")))
				})
			}}.New(t, "m").Minion("m")
			for module, added := range map[string]string{"schedule": "function=test.ping|days=1", "beacons": "[{beacon_module: memusage}, {percent: 100}]"} {
				args, kwargs := job.ParseWords(strings.Split("zadded|"+added, "|"))
				_, _ = m.Invoke(t.Context(), must(job.NewCall(module+".add", args, kwargs)))
				listed := must(m.Invoke(t.Context(), must(job.NewCall(module+".list", nil, map[string]bool{"return_yaml": false}))))
				if got := must(payload.Marshal(listed.Value)); got.Len() != want {
					t.Errorf("with %s ignored, %s has %s", ignore, module, got)
				}
			}
		})
	}
}

func TestAClaimHoldsForThePillar(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_pillar", `{"schedule": {"a": {}}, "beacons": {"load": []}}`)
		r.minion(with(claiming("schedule")))
		s.script(`grains.get saltwire_unsupported => 0 ["pillar:beacons"]`)
	})
}

func TestAModuleLivesAndEndsWithTheMinion(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		var steps diary
		a, m := r.master("a"), r.minion(with(testModule{
			configure: func(_ *config.Section, cfg *minion.Config) error {
				cfg.Grains = map[string]any{"audited": true}
				return nil
			},
			attach: func(m *minion.Minion) error {
				minion.Handle(m, "audit.on", func(context.Context, struct{}) (string, error) { return "yes", nil })
				return nil
			},
			run:   func(ctx context.Context, _ *minion.Minion) error { <-ctx.Done(); steps.add("ran"); return ctx.Err() },
			close: func() error { steps.add("closed"); return nil },
		}))
		a.script("audit.on => 0 \"yes\"\ngrains.get audited => 0 true")
		m.stop()
		r.expect(steps.with(""), "[ran closed]")
	})
}

func TestAModuleThatFailsAtTheStartIsNamedAndClosed(t *testing.T) {
	for name, fail := range map[string]func() error{
		"no room": func() error { return errors.New("no room") }, "boom": func() error { panic("boom") }, "goroutine": func() error { runtime.Goexit(); return nil },
	} {
		for _, module := range []testModule{
			{configure: func(*config.Section, *minion.Config) error { return fail() }}, {attach: func(*minion.Minion) error { return fail() }},
		} {
			closed := 0
			module.close = func() error { closed++; return nil }
			_, err := minion.New(minion.Config{
				ID: "m", Masters: []string{"127.0.0.1"}, Ephemeral: true, Suite: suite, GrainSources: minion.GrainSources{NoCore: true}, Modules: []minion.Module{module},
			})
			if text := fmt.Sprint(err); !strings.Contains(text, "testModule") || !strings.Contains(text, name) || closed != 1 {
				t.Errorf("%s: closed %d times: %v", name, closed, err)
			}
		}
	}
}

func TestAModulesErrorEndsTheMinion(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		r.master("a")
		cfg, broken := r.config(), errors.New("broken")
		with(testModule{run: func(ctx context.Context, m *minion.Minion) error { return cmp.Or(m.Ready(ctx), broken) }})(&cfg)
		r.expect(errors.Is(must(minion.New(cfg)).Run(r.Context()), broken), "true")
	})
}

func TestAModuleCannotHarmTheMinion(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		var runs atomic.Int64
		a, m := r.master("a"), r.minion(with(testModule{run: func(ctx context.Context, _ *minion.Minion) error { runs.Add(1); vice(ctx); return nil }}))
		time.Sleep(time.Minute)
		a.script("test.ping => 0 true")
		if again := strings.HasSuffix(r.Name(), "panics") || strings.HasSuffix(r.Name(), "exits"); runs.Load() > 1 != again || runs.Load() > 30 {
			r.Errorf("Run was called %d times", runs.Load())
		}
		r.stopsInTime(m)
	})
}

func TestRunReturnsThoughAModuleDoesNotClose(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		_, m := r.master("a"), r.minion(with(testModule{close: func() error { vice(r.Context()); return nil }}))
		r.stopsInTime(m)
		r.expect(len(r.log.with("a module has not closed")), "1")
	})
}

func TestATraceGoesFromTheJobThroughTheMiddlewareToAllThatIsSent(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_file_hash", `""`)
		r.minion(func(cfg *minion.Config) {
			cfg.Middleware = append(cfg.Middleware, func(next minion.Handler) minion.Handler {
				return func(ctx context.Context, call job.Call) (any, error) {
					trace := message.TraceOf(ctx)
					trace.Parent += ">" + call.Fun
					return next(message.WithTrace(ctx, trace), call)
				}
			})
		})
		for cmd, call := range map[string][]string{"_file_hash": {"cp.hash_file", "salt://a"}, "_minion_event": {"event.send", "a"}, "_mine": {"mine.send", "test.true"}} {
			s.publish(new(payload.Builder).Text("tgt", "m").Text("jid", cmd).Text("fun", call[0]).Raw("arg", payload.Texts(call[1:])).
				Text("traceparent", "job").Text("tracestate", "k=v"))
			want := "{job>" + call[0] + " k=v}"
			r.expect(message.TraceIn(s.result(time.Second, cmd).Raw), want)
			sent := s.asked(cmd)
			r.expect(message.TraceIn(sent[len(sent)-1]), want)
		}
	})
}

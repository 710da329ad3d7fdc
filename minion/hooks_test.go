package minion_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/retry"
)

// withEachVice runs a test for each way in which users' code can go wrong. What hangs does so until the test ends.
func withEachVice(t *testing.T, test func(r *rig, vice func(context.Context))) {
	for _, name := range []string{"panics", "exits", "waits", "hangs"} {
		t.Run(name, func(t *testing.T) {
			onZeroMQ(t, func(r *rig) {
				release := make(chan struct{})
				r.Cleanup(func() { close(release) })
				test(r, func(ctx context.Context) {
					switch name {
					case "panics":
						panic("boom")
					case "exits":
						runtime.Goexit()
					case "waits":
						<-ctx.Done()
					default:
						<-release
					}
				})
			})
		})
	}
}

func (r *rig) stopsInTime(m *testMinion) {
	r.Helper()
	start := time.Now()
	if m.stop(); time.Since(start) > 10*time.Second {
		r.Errorf("stopping took %v", time.Since(start))
	}
}

func TestHooksCannotHarmTheMinion(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		var calls, running, most atomic.Int64
		hook := func(ctx context.Context) {
			calls.Add(1)
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			vice(ctx)
		}
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Hooks = minion.Hooks{
				OnConnect: func(ctx context.Context, _ string) { hook(ctx) }, OnDisconnect: func(ctx context.Context, _ string, _ error) { hook(ctx) },
				OnJob: func(ctx context.Context, _ job.Job) { hook(ctx) }, OnReturn: func(ctx context.Context, _ job.Return, _ error) { hook(ctx) },
			}
		})
		for range 300 {
			a.start("test.ping")
		}
		r.await(3*time.Second, "the returns", func() bool { return m.Stats().Returns == 300 })
		r.expect(a.run("saltutil.running"), "[]")
		r.each("a", (*relay.Link).Cut)
		a.awaitPing(time.Minute)
		time.Sleep(time.Minute) // for which OnReturn waits for OnJob
		if calls.Load() < 66 || most.Load() > 66 {
			r.Errorf("%d calls, of which %d at once", calls.Load(), most.Load())
		}
		r.stopsInTime(m)
	})
}

func TestOnReturnFollowsASlowOnJob(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		var arrived sync.Map
		var paired atomic.Int64
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Hooks.OnJob = func(_ context.Context, j job.Job) {
				time.Sleep(5 * time.Second)
				arrived.Store(j.JID, true)
			}
			cfg.Hooks.OnReturn = func(_ context.Context, ret job.Return, _ error) {
				if _, known := arrived.Load(ret.JID); known {
					paired.Add(1)
				}
			}
		})
		for range 10 { // The first finds the hook idle, and the others find it behind.
			a.start("test.ping")
			time.Sleep(2 * time.Second)
		}
		r.expect(m.Stats().Returns, "10")
		time.Sleep(31 * time.Second)
		r.expect(paired.Load(), "10")
	})
}

func TestAStuckOnJobOnlyDelaysOnReturn(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		release := make(chan struct{})
		defer close(release)
		var inTime, atStop atomic.Int64
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Hooks.OnJob = func(context.Context, job.Job) { <-release }
			cfg.Hooks.OnReturn = func(ctx context.Context, _ job.Return, _ error) {
				if time.Sleep(time.Second); ctx.Err() == nil {
					inTime.Add(1)
				} else {
					atStop.Add(1)
				}
			}
		})
		for range 200 {
			a.start("test.ping")
		}
		time.Sleep(70 * time.Second)
		r.expect(inTime.Load(), "200")
		a.run("test.ping")
		r.stopsInTime(m)
		r.expect(atStop.Load(), "1")
	})
}

func TestAHooksContextOutlastsItButNotAStall(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		contexts := make(chan context.Context, 3)
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Hooks.OnJob = func(ctx context.Context, j job.Job) {
				if contexts <- ctx; j.Calls[0].Fun == "test.false" {
					<-ctx.Done()
				}
			}
		})
		a.run("test.false")
		a.run("test.true")
		time.Sleep(5 * time.Minute)
		stalled, quick := <-contexts, <-contexts
		r.expect([]any{errors.Is(context.Cause(stalled), context.DeadlineExceeded), quick.Err()}, "[true <nil>]")
		m.stop()
		r.expect(context.Cause(quick), minion.ErrClosed.Error())
	})
}

func TestASourceOfGrainsCostsOnlyTheRefresh(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		var broken atomic.Bool
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.GrainSources.Func = func(ctx context.Context) (map[string]any, error) {
				if !broken.Load() {
					return map[string]any{"rack": 1}, nil
				}
				vice(ctx)
				return nil, ctx.Err()
			}
		})
		broken.Store(true)
		refresh := a.start("saltutil.refresh_grains")
		synctest.Wait()
		r.expect(a.run("grains.setval", "tier", "2"), `{"tier":2}`)
		r.expect(a.result(2*time.Minute, refresh).Value, `"ERROR: grains: ...`)
		r.expect(a.run("grains.item", "rack", "tier"), `{"rack":1,"tier":2}`)
		refreshed := make(chan error, 1)
		go func() { refreshed <- m.Refresh(r.Context()) }()
		synctest.Wait()
		r.stopsInTime(m)
		synctest.Wait()
		r.expect(len(refreshed), "1")
	})
}

func TestAFunctionOfTheMineCostsOnlyItsEntry(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		s := r.scriptedMaster()
		s.answer("_mine", "true")
		m := r.minion(func(cfg *minion.Config) {
			cfg.Mine.Functions.Set("bad.function", nil)
			cfg.Mine.Functions.Set("mine.update", nil)
			cfg.Mine.Functions.Set("test.true", nil)
			cfg.Fallback = func(ctx context.Context, _ job.Call) (any, error) { vice(ctx); return nil, ctx.Err() }
		})
		time.Sleep(3 * time.Hour)
		updates := s.asked("_mine")
		if r.expect(len(updates) >= 3, "true"); len(updates) > 0 {
			r.expect(updates[len(updates)-1].Get("data"), `{"test.true":true}`)
		}
		r.stopsInTime(m)
	})
}

func TestAFunctionThatIgnoresAStopIsAnsweredFor(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		release := make(chan struct{})
		defer close(release)
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs.Max = 1 })
		minion.Handle(m.Minion, "hang", func(context.Context, struct{}) (bool, error) { <-release; return true, nil })
		stuck, queued := a.start("hang"), a.start("test.ping")
		synctest.Wait()
		r.stopsInTime(m)
		r.expect(a.result(time.Second, stuck).Value, `"ERROR: the minion has stopped, and the function has not ended"`)
		r.expect(a.result(time.Second, queued).Value, `"ERROR: the job did not run: the minion has stopped"`)
	})
}

func TestADialerAndOnRetryCostOnlyOneAttempt(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		var dials atomic.Int64
		a, m := r.master("a"), r.launch(func(cfg *minion.Config) {
			cfg.Retry.OnRetry = func(error, retry.Class, time.Duration) { vice(r.Context()) }
			cfg.Transport.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if dials.Add(1) <= 2 {
					vice(ctx)
				}
				return r.dial(ctx, network, addr)
			}
		})
		a.awaitPing(5 * time.Minute)
		r.stopsInTime(m)
	})
}

func TestTheDefaultStandsInForAPolicyOrAClockThatFails(t *testing.T) {
	withEachVice(t, func(r *rig, vice func(context.Context)) {
		m := r.launch(func(cfg *minion.Config) {
			cfg.Retry.Classify = func(error) retry.Class { vice(r.Context()); return retry.Permanent }
			cfg.Retry.Backoff = func() backoff.BackOff { vice(r.Context()); return new(backoff.StopBackOff) }
			cfg.Security.Now = func() time.Time { vice(r.Context()); return time.Time{} }
		})
		time.Sleep(time.Minute)
		a := r.master("a")
		r.await(5*time.Minute, "the minion to connect", func() bool { return m.Stats().Connected == 1 })
		r.expect(a.result(time.Minute, a.start("test.ping")).Value, "true")
		r.stopsInTime(m)
	})
}

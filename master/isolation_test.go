package master_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// promptly checks that every kind of work but returns goes on.
func (r *rig) promptly(within time.Duration, c *channel.Client, id string) {
	r.t.Helper()
	start := time.Now()
	must(c.DoPrivate(r.ctx, "_pillar", new(payload.Builder).Raw("grains", new(payload.Builder).Bytes("large", make([]byte, 50<<10)).Build()).Build()))
	r.ask(c, "_mine", `{"data": {"a": 1}}`)
	r.ask(c, "_file_list", `{"saltenv": "base"}`)
	r.ask(c, "_minion_event", `{"tag": "app/ready", "data": {}}`)
	r.minion(id)
	must(r.Publish(r.ctx, job.Request{Target: target.List(id), Fun: "a.b"}))
	must(r.Wheel(r.ctx, job.Command{Fun: "key.list_all"}))
	if took := time.Since(start); took > within {
		r.t.Errorf("other work took %v", took)
	}
}

func TestStalledReturnsHoldUpNothingElseAndNotClose(t *testing.T) {
	for name, c := range map[string]struct {
		hook, deaf bool
		size       int
		within     time.Duration
	}{
		"store":                          {within: time.Second},
		"hook":                           {hook: true, within: time.Second},
		"store that ignores its context": {deaf: true, within: time.Second},
		"more than the budget holds":     {size: 100 << 10, within: 8 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				jobs, release := newShakyJobs(), make(chan struct{})
				defer close(release)
				cfg, guest := master.Config{Stores: master.Stores{Jobs: jobs}, Limits: transport.Limits{MemoryBytes: 60 << 20}}, &jobs.before
				if c.hook {
					guest = new(saboteur)
					cfg.Hooks.OnReturn = func(ctx context.Context, _ job.Return) { _ = guest.act(ctx) }
				}
				if guest.set(stalls); c.deaf {
					guest.set(func(context.Context) error { <-release; return nil })
				}
				r := startOn(t, zeromq.Protocol(), cfg)
				other := r.minion("other")
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				for i := range 300 {
					m, load := r.minion(fmt.Sprint("m", i)), new(payload.Builder).Text("jid", "1").Bytes("return", make([]byte, c.size)).Build()
					go func() {
						for ; ctx.Err() == nil; pause(ctx, 20*time.Second) {
							attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
							_, _ = m.Do(attempt, "_return", load)
							cancel()
						}
					}()
				}
				time.Sleep(time.Second)
				r.promptly(c.within, other, "new")
				time.Sleep(64 * time.Second)
				before := runtime.NumGoroutine()
				time.Sleep(2 * time.Minute)
				if after := runtime.NumGoroutine(); after > before+400 {
					t.Errorf("goroutines grew from %d to %d", before, after)
				}
				start := time.Now()
				if check(t, r.Close()); time.Since(start) > 6*time.Second {
					t.Errorf("Close took %v", time.Since(start))
				}
			})
		})
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func TestOneMinionsPillarHoldsOnePlace(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		source, release := new(saboteur), make(chan struct{})
		defer close(release)
		source.set(func(context.Context) error { <-release; return nil })
		r := start(t, master.Config{Pillar: pillar.Func(func(ctx context.Context, q pillar.Request) (map[string]int, error) {
			if q.Minion == "hangs" {
				return nil, source.act(ctx)
			}
			return nil, nil
		})})
		hangs := r.dial(auth.IdentityConfig{ID: "hangs"})
		for range 100 {
			_, _ = r.try(hangs, "_pillar", js(`{"grains": {}}`))
		}
		if n := source.inside.Load(); n != 1 {
			t.Errorf("its retries hold %d places", n)
		}
		r.promptly(0, r.minion("other"), "new")
	})
}

func TestHooksAndDecisionsThatMisbehaveCostOnlyTheirOwnWork(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		guest := new(saboteur)
		r := start(t, master.Config{
			Auth: auth.Policy{Decide: func(ctx context.Context, who auth.Applicant) auth.KeyState {
				if who.ID == "doubtful" {
					_ = guest.act(ctx)
				}
				return auth.Accepted
			}},
			Timeouts: master.Timeouts{Call: 3 * time.Second},
			Hooks: master.Hooks{
				OnSignIn:  func(ctx context.Context, _ auth.Applicant, _ auth.Outcome) { _ = guest.act(ctx) },
				OnPublish: func(ctx context.Context, _ job.Job, _ job.Receipt) { _ = guest.act(ctx) },
			},
		})
		other, doubtful := r.minion("other"), r.dial(auth.IdentityConfig{ID: "doubtful"})
		for i, mode := range []func(context.Context) error{panics, stalls} {
			guest.set(mode)
			r.promptly(2*time.Second, other, fmt.Sprint("new", i))
			if _, err := doubtful.Do(t.Context(), "_file_envs", nil); !errors.Is(err, auth.ErrPending) {
				t.Errorf("a key that could not be decided on: %v", err)
			}
		}
	})
}

func TestAFleetThatAsksTheMineOneQuestionSharesTheAnswer(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const size = 100
		data := &shakyMinions{Minions: new(store.MemoryMinions)}
		r := startOn(t, tcp.Protocol(), master.Config{Stores: master.Stores{Minions: data}})
		var minions []*channel.Client
		for i := range size {
			minions = append(minions, r.minion(fmt.Sprint("m", i)))
			r.ask(minions[i], "_mine", `{"data": {"ip": 1}, "clear": true}`)
		}
		var group sync.WaitGroup
		for _, m := range minions {
			group.Go(func() {
				if got := must(m.Do(t.Context(), "_mine_get", js(`{"tgt": "*", "fun": "ip"}`))); got.Len() != size {
					t.Errorf("got %d values", got.Len())
				}
			})
		}
		time.Sleep(50 * time.Millisecond) // the answer is half made
		r.ask(minions[0], "_mine", `{"data": {"ip": 2}, "clear": true}`)
		if got := must(minions[0].Do(t.Context(), "_mine_get", js(`{"tgt": "*", "fun": "ip"}`))).Get("m0").String(); got != "2" {
			t.Errorf("a minion reads %s after it has sent 2", got)
		}
		if group.Wait(); data.mines.Load() != 2*size {
			t.Errorf("%d mines were read for two versions of %d", data.mines.Load(), size)
		}
	})
}

func TestKeyChurnDoesNotWaitForAbsentMinions(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		r.answer(r.minion("up"))
		r.minion("down1")
		r.minion("down2")
		for i := range 10 {
			r.ask(r.minion(fmt.Sprint("leaver", i)), "revoke_auth", `{}`)
			for range 3 {
				began := time.Now()
				if must(r.Publish(t.Context(), job.Request{Target: target.List("up", "down1", "down2"), Fun: "a.b"})); time.Since(began) > 100*time.Millisecond {
					t.Fatalf("a publish of round %d took %v", i, time.Since(began))
				}
			}
		}
	})
}

// After a restart the return would be a repeat, of which nobody is told.
func TestAReturnThatIsBeingStoredAtAStopIsStillToldOf(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var told atomic.Int64
		jobs := newShakyJobs()
		jobs.after.set(func(context.Context) error { time.Sleep(100 * time.Millisecond); return nil })
		r := startOn(t, zeromq.Protocol(), master.Config{Stores: master.Stores{Jobs: jobs}, Hooks: master.Hooks{OnReturn: func(context.Context, job.Return) { told.Add(1) }}})
		c := r.minion("web")
		var sender sync.WaitGroup
		defer sender.Wait()
		sender.Go(func() {
			_, _ = r.try(c, "_return", js(`{"jid": "20270102030405060708", "fun": "test.ping", "return": true}`))
		})
		time.Sleep(50 * time.Millisecond)
		if check(t, r.Close()); jobs.after.calls.Load() != 1 || told.Load() != 1 {
			t.Errorf("it was stored %d times, and told of %d times", jobs.after.calls.Load(), told.Load())
		}
	})
}

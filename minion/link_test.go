package minion_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func bothMasters(cfg *minion.Config) { cfg.Masters = []string{"a", "b"} }

func failover(cfg *minion.Config) { cfg.Masters, cfg.Failover = []string{"a", "b"}, true }

func recordJobs(into *diary) func(*minion.Config) {
	return func(cfg *minion.Config) { cfg.Hooks.OnJob = func(_ context.Context, j job.Job) { into.add(j.JID) } }
}

func TestRotationDuringAStreamOfJobsLosesNothing(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a := r.master("a")
		var order diary
		m := r.minion(recordJobs(&order))
		// Rotations fall before sign-ins finish, and between requests and their replies.
		r.links["a:4506"].Delay(relay.Both, 40*time.Millisecond)
		var jids []string
		for i := range 100 {
			if i%10 == 0 {
				if err := a.Rotate(r.Context()); err != nil {
					r.Fatal(err)
				}
			}
			jids = append(jids, a.start("test.sleep", "0.1"))
			time.Sleep(30 * time.Millisecond)
		}
		r.await(time.Minute, "all returns", func() bool { return m.Stats().Returns == 100 })
		r.expect(order.with(""), fmt.Sprint(jids))
		if stats := m.Stats(); a.Stats().Returns != 100 || stats.SignIns > 12 {
			r.Errorf("the master has %d returns; the minion has %+v", a.Stats().Returns, stats)
		}
	})
}

func TestFaultsAtEachStepOfConnectingPass(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a := r.master("a")
		const lag = 10 * time.Millisecond
		for step := range 16 {
			r.each("a", func(l *relay.Link) { l.Heal(); l.Delay(relay.Both, lag) })
			id := fmt.Sprint("m", step)
			quick := func(cfg *minion.Config) { cfg.ID, cfg.RequestTimeout = id, 2*lag+time.Millisecond }
			m, cancelled := r.launch(quick), r.launch(quick, func(cfg *minion.Config) { cfg.ID += "x" })
			time.Sleep(time.Duration(step) * lag)
			r.each("a", discard)
			time.Sleep(2*lag + time.Millisecond)
			go r.each("a", (*relay.Link).Cut)
			cancelled.stop()
			r.each("a", (*relay.Link).Heal)
			r.await(3*time.Minute, id+" to connect", func() bool { return m.Stats().Connected == 1 && a.Stats().Subscribers == 1 })
			m.stop()
		}
	})
}

func TestRunReturnsWhatThePolicyGivesUpOn(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		r.master("a", func(cfg *master.Config) { cfg.Auth.Decide = nil })
		cfg := r.config()
		cfg.Retry.Classify = func(error) retry.Class { return retry.Permanent }
		m := must(minion.New(cfg))
		if err := m.Run(r.Context()); !errors.Is(err, auth.ErrPending) {
			r.Errorf("Run: %v", err)
		}
		if err := m.Ready(r.Context()); !errors.Is(err, minion.ErrClosed) || !errors.Is(err, auth.ErrPending) {
			r.Errorf("Ready: %v", err)
		}
	})
}

func TestASilentPortIsNoticed(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, _ := r.master("a"), r.minion()
		for _, port := range []string{"a:4505", "a:4506"} {
			r.links[port].Discard(relay.Both)
			a.start("test.ping")
			time.Sleep(20 * time.Second)
			r.links[port].Heal()
			a.awaitPing(90 * time.Second)
		}
	})
}

func TestBothChannelsRecoverFromEachRestart(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		m := r.launch()
		for range 20 {
			r.links["a:4505"].Refuse()
			a := r.master("a")
			time.Sleep(20 * time.Second)
			r.expect(m.Stats().Connected, "0")
			r.links["a:4505"].Heal()
			r.await(time.Minute, "a connection", func() bool { return m.Stats().Connected == 1 })
			r.expect(a.run("test.ping"), "true")
			a.stop()
		}
	})
}

func TestEachDialResolvesTheNameAfresh(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, b := r.master("a"), r.master("b")
		var host atomic.Value
		host.Store("a")
		r.minion(func(cfg *minion.Config) {
			cfg.Masters = []string{"moving"}
			cfg.Transport.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
				return r.dial(ctx, network, host.Load().(string)+addr[len("moving"):])
			}
		})
		host.Store("b")
		a.stop()
		b.awaitPing(time.Minute)
	})
}

func TestFailedConnectsLeaveNothingBehind(t *testing.T) {
	// One after another, since the count of goroutines is the process's.
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		inBubble(t, protocol, failConnects)
	}
}

func failConnects(r *rig) {
	r.master("a")
	var attempts atomic.Int64
	r.links["a:4506"].Discard(relay.Down)
	r.launch(func(cfg *minion.Config) {
		cfg.Retry.Backoff = func() backoff.BackOff { return backoff.NewConstantBackOff(time.Second) }
		cfg.Retry.OnRetry = func(error, retry.Class, time.Duration) { attempts.Add(1) }
	})
	r.await(time.Hour, "10 attempts", func() bool { return attempts.Load() >= 10 })
	before := runtime.NumGoroutine()
	r.await(24*time.Hour, "1,000 attempts", func() bool { return attempts.Load() >= 1000 })
	if open, _ := r.links["a:4506"].Connections(); open > 2 || runtime.NumGoroutine() > before+10 {
		r.Errorf("%s: %d connections are open, and goroutines went from %d to %d", r.protocol.Name(), open, before, runtime.NumGoroutine())
	}
}

func TestAMuteMasterDoesNotHoldUpAnother(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, b := r.master("a"), r.master("b")
		r.each("a", discard)
		m := r.minion(bothMasters)
		r.expect(b.run("test.ping"), "true")
		r.each("a", (*relay.Link).Heal)
		a.awaitPing(time.Minute)
		r.expect(m.Stats().Connected, "2")
	})
}

func TestFailoverAlwaysComesBack(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		masters := map[string]*testMaster{"a": r.master("a"), "b": r.master("b")}
		m := r.minion(failover)
		for _, move := range [][2]string{{"a", "b"}, {"b", "a"}, {"a", "b"}} {
			r.each(move[0], discard)
			r.each(move[1], (*relay.Link).Heal)
			masters[move[1]].awaitPing(4 * time.Minute)
		}
		r.each("b", discard)
		time.Sleep(time.Hour)
		r.expect(m.Stats().Connected, "0")
		r.each("a", (*relay.Link).Heal)
		masters["a"].awaitPing(4 * time.Minute)
	})
}

func TestFailoverTakesTheNewMastersKeyPillarAndFailsBack(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		signer := must(crypt.GenerateKey(suite))
		start := func(host, name string) *testMaster {
			return r.master(host, withPillar(map[string]any{"from": name}), func(cfg *master.Config) {
				cfg.Key, cfg.Auth.SigningKey = must(crypt.GenerateKey(suite)), signer
			})
		}
		a, b := start("a", "a"), start("b", "b")
		m := r.minion(failover, func(cfg *minion.Config) { cfg.Failback, cfg.Trust.SigningKey = time.Minute, signer.Public() })
		slow := a.start("test.sleep", "10")
		synctest.Wait()
		a.stop()
		b.awaitPing(time.Minute)
		r.expect(b.run("pillar.get", "from"), `"b"`)
		r.expect(b.result(time.Minute, slow).Value, "true")
		start("a", "a again").awaitPing(2 * time.Minute)
		r.expect(m.Pillar(r.Context()), `{"from":"a again"}`)
	})
}

func TestAnIdleLinkStartsOnce(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a := r.master("a")
		events := must(a.Subscribe(r.Context(), "salt/minion/m/start", "minion_*"))
		r.minion(func(cfg *minion.Config) {
			cfg.Announce = minion.Announce{Grains: []string{"id"}, Ping: 25 * time.Minute}
		})
		hour, cancel := context.WithTimeout(r.Context(), time.Hour)
		defer cancel()
		var seen []string
		for e, err := events.Next(hour); err == nil; e, err = events.Next(hour) {
			seen = append(seen, e.Tag+" "+e.Data.Get("grains").String())
		}
		r.expect(seen, `[salt/minion/m/start {"id":"m"} minion_ping null minion_ping null]`)
	})
}

func TestEachReasonToWaitIsGivenOnceAndBacksOff(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		var attempts atomic.Int64
		m := r.launch(func(cfg *minion.Config) {
			cfg.Retry.OnRetry = func(error, retry.Class, time.Duration) { attempts.Add(1) }
		})
		wait := func(reason string) {
			r.Helper()
			attempts.Store(0)
			if time.Sleep(10 * time.Minute); len(r.log.with(reason)) != 1 || attempts.Load() > 150 || m.Stats().Connected > 0 {
				r.Errorf("%d attempts, and %d lines with %q", attempts.Load(), len(r.log.with(reason)), reason)
			}
		}
		wait("waiting for the master")
		a := r.master("a", func(cfg *master.Config) { cfg.Auth.Decide = nil })
		wait("salt-key -a m")
		r.expect(a.Keys().Reject(r.Context(), "m"), "<nil>")
		wait("was rejected")
		r.expect(a.Keys().Accept(r.Context(), "m", auth.Rejected), "<nil>")
		a.awaitPing(time.Minute)
		a.stop()
		impostor := r.master("a", func(cfg *master.Config) { cfg.Key = must(crypt.GenerateKey(suite)) })
		wait("not the pinned key")
		impostor.stop()
		r.master("a").awaitPing(time.Minute)
	})
}

func TestAReturnOutlastsAStepOfTheClock(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a := r.master("a", func(cfg *master.Config) { cfg.Signing.MaxRequestAge = time.Minute })
		var skew atomic.Int64
		m := r.minion(func(cfg *minion.Config) {
			cfg.Security.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
		})
		skew.Store(int64(-time.Hour))
		jid := a.start("test.echo", "kept")
		if time.Sleep(10 * time.Minute); len(a.returns(jid)) > 0 || len(r.log.with("clock is behind")) == 0 || m.Stats().SignIns > 300 {
			r.Errorf("behind: returns %v, %+v", a.returns(jid), m.Stats())
		}
		skew.Store(int64(time.Hour))
		r.expect(a.result(time.Minute, jid).Value, `"kept"`)
	})
}

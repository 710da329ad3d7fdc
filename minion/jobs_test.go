package minion_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

func handleFill(m *testMinion) {
	minion.Handle(m.Minion, "fill", func(_ context.Context, a struct{ Size int }) (string, error) { return strings.Repeat("x", a.Size), nil })
}

func TestOneJIDFromTwoMastersRunsOnce(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, b, m := r.master("a"), r.master("b"), r.minion(bothMasters)
		r.await(time.Minute, "both masters", func() bool { return m.Stats().Connected == 2 })
		for range 20 {
			request := job.Request{Fun: "test.ping", JID: r.ids.Next()}
			go a.publish(request)
			b.publish(request)
		}
		synctest.Wait()
		r.expect([]uint64{m.Stats().Jobs, m.Stats().Repeats, a.Stats().Returns + b.Stats().Returns}, "[20 20 20]")
	})
}

func TestAJIDIsSeenOnlyIfTargeted(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs.Remember = 2 })
		r.minion(func(cfg *minion.Config) { cfg.ID = "other" })
		jid := a.publish(job.Request{Target: target.List("other"), Fun: "test.ping"})
		again := func() {
			a.publish(job.Request{JID: jid, Fun: "test.ping"})
			synctest.Wait()
		}
		again()
		again()
		r.expect([]any{len(a.returns(jid)), m.Stats().Jobs}, "[2 1]")
		a.run("test.true")
		a.run("test.true")
		again()
		r.expect(m.Stats().Jobs, "4")
	})
}

func TestQueuedJobsKeepTheirOrderAndJID(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs = minion.Jobs{Max: 1, QueueBytes: 5000} })
		var order diary
		minion.Handle(m.Minion, "jid", func(ctx context.Context, _ struct{}) (string, error) {
			j, _ := minion.JobOf(ctx)
			order.add(j.JID)
			return j.JID, nil
		})
		blocker := a.start("test.sleep", "3600")
		var jids []string
		for range 10 {
			jids = append(jids, a.start("jid"))
		}
		r.expect(a.result(time.Second, jids[9]).Value, `"ERROR: the job did not run: 1 jobs are running and the queue is full"`)
		queued := m.Stats().Queued
		r.expect(a.run("saltutil.running").Len(), fmt.Sprint(queued+1))
		r.expect(a.run("saltutil.find_job", jids[1]).Get("queued"), "true")
		r.expect(a.run("saltutil.term_job", jids[0]), `"Signal 15 sent to job `+jids[0]+"...")
		r.expect(a.run("saltutil.kill_job", blocker), `"Signal 9 sent...`)
		for _, jid := range jids[1:queued] {
			r.expect(a.result(time.Second, jid).Value, `"`+jid+`"`)
		}
		r.expect(order.with(""), fmt.Sprint(jids[1:queued]))
		r.expect([]any{queued > 3, a.returns(blocker), a.returns(jids[0]), a.run("saltutil.running")}, "[true [] [] []]")
	})
}

func TestKillAllJobsStartsNoneOfTheQueue(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, _ := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs.Max = 1 })
		a.start("test.sleep", "3600")
		queued := a.start("test.ping")
		r.expect([]any{a.run("saltutil.kill_all_jobs").Len(), a.run("saltutil.running"), a.returns(queued)}, "[2 [] []]")
	})
}

func TestAReturnIsHeldAndFoundUntilAcknowledged(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, b, m := r.master("a"), r.master("b"), r.minion(bothMasters)
		r.await(time.Minute, "both masters", func() bool { return m.Stats().Connected == 2 })
		jid := a.start("test.sleep", "5")
		synctest.Wait()
		r.expect(b.run("saltutil.find_job", jid).Get("fun"), `"test.sleep"`)
		a.stop()
		time.Sleep(time.Hour)
		r.expect([]any{b.run("saltutil.find_job", jid).Get("fun"), m.Stats().Held, b.returns(jid)}, `["test.sleep" 1 []]`)
		r.expect(r.master("a").result(time.Minute, jid).Value, "true")
		r.expect(b.run("saltutil.find_job", jid), "{}")
	})
}

func TestALostAcknowledgementStoresOneReturn(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		r.links["a:4506"].Discard(relay.Down)
		a.run("test.ping")
		r.links["a:4506"].Heal()
		r.await(3*time.Minute, "the acknowledgement", func() bool { return m.Stats().Returns == 1 })
		r.expect([]uint64{a.Stats().Returns, a.Stats().Repeats}, "[1 1]")
	})
}

func TestOverflowOfHeldReturnsIsReported(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		var fates diary
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Jobs.HeldBytes = 250_000
			cfg.Hooks.OnReturn = func(_ context.Context, _ job.Return, err error) {
				fates.add(fmt.Sprint(errors.Is(err, minion.ErrOverflow)))
			}
		})
		handleFill(m)
		burst := func() (whole, notices int) {
			var jids []string
			for range 5 {
				jids = append(jids, a.start("fill", "100000"))
			}
			time.Sleep(10 * time.Second)
			r.links["a:4506"].Heal()
			for _, jid := range jids {
				if value := a.result(time.Minute, jid).Value; value.Len() == 100_000 {
					whole++
				} else if strings.Contains(value.String(), "too many returns or events are waiting") {
					notices++
				}
			}
			return whole, notices
		}
		r.links["a:4506"].Delay(relay.Both, time.Second)
		r.expect(fmt.Sprint(burst()), "5 0") // a master that answers loses nothing
		r.links["a:4506"].Refuse()
		r.links["a:4506"].Cut()
		r.expect(fmt.Sprint(burst()), "2 3")
		r.expect([]any{len(fates.with("true")), m.Stats().Lost, m.Stats().HeldBytes}, "[3 3 0]")
	})
}

func TestLargeReturnsArriveWholeOrAreFlagged(t *testing.T) {
	const limit = 1 << 20
	for name, adjust := range map[string]func(*master.Config, *minion.Config){
		"master's limit": func(cfg *master.Config, _ *minion.Config) { cfg.Limits.MaxMessage = limit },
		"minion's limit": func(_ *master.Config, cfg *minion.Config) { cfg.Transport.Limits.MaxMessage = limit },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryTransport(t, func(r *rig) {
				a := r.master("a", func(cfg *master.Config) { adjust(cfg, new(minion.Config)) })
				m := r.minion(func(cfg *minion.Config) { adjust(new(master.Config), cfg) })
				handleFill(m)
				over := a.start("fill", fmt.Sprint(limit+1))
				r.expect(a.run("fill", fmt.Sprint(limit-2000)).Len(), fmt.Sprint(limit-2000))
				flagged := a.result(time.Minute, over)
				r.expect(flagged.Value, `"ERROR: the job ran, but its return of 1048...`)
				r.expect([]any{flagged.Success, m.Stats().Lost, a.run("test.ping")}, "[false 1 true]")
			})
		})
	}
}

func TestAReturnOf24MBArrivesWhole(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a := r.master("a")
		handleFill(r.minion())
		r.expect(a.run("fill", "24000000").Len(), "24000000")
	})
}

// pickyStore fails to save the returns that refuse says.
type pickyStore struct {
	store.Jobs
	refuse func(job.Return) bool
}

func (s pickyStore) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	if s.refuse(r) {
		return false, errors.New("cannot store")
	}
	return s.Jobs.SaveReturn(ctx, r)
}

func TestAPoisonReturnIsFlaggedButAFailingStoreLosesNothing(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		var broken atomic.Bool
		a := r.master("a", func(cfg *master.Config) {
			cfg.Stores.Jobs = pickyStore{store.NewMemoryJobs(0), func(r job.Return) bool { return broken.Load() || r.Value.String() == `"poison"` }}
		})
		r.minion()
		broken.Store(true)
		kept := a.start("test.echo", "kept")
		time.Sleep(30 * time.Minute)
		broken.Store(false)
		r.expect(a.result(2*time.Minute, kept).Value, `"kept"`)

		poison := a.start("test.echo", "poison")
		for range 20 {
			r.expect(a.run("test.ping"), "true")
			time.Sleep(30 * time.Second)
		}
		r.expect(a.result(time.Second, poison).Value, `"ERROR: the job ran, but its return...`)
	})
}

func TestStoppingReportsTheJobsThatItEnds(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs.Max = 1 })
		running, queued := a.start("test.sleep", "3600"), a.start("test.ping")
		synctest.Wait()
		m.stop()
		r.expect(a.result(time.Second, running).Value, `"ERROR: the minion has stopped"`)
		r.expect(a.result(time.Second, queued).Value, `"ERROR: the job did not run: the minion has stopped"`)
	})
}

func TestStoppingDoesNotWaitLongForAMuteMaster(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		r.links["a:4506"].Discard(relay.Both)
		a.start("test.ping")
		synctest.Wait()
		start := time.Now()
		m.stop()
		r.expect([]any{time.Since(start), m.Stats().Lost, m.Stats().Held}, "[3s 1 0]")
	})
}

// A notice follows the return that it stands for, so it could be the first to find room.
func TestAStoreThatRecoversGetsTheReturnAndNotANotice(t *testing.T) {
	for name, presence := range map[string]master.Presence{"alone": {}, "between presence probes": {Events: true, Interval: 10 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			onEveryTransport(t, func(r *rig) {
				var room atomic.Bool
				a := r.master("a", func(cfg *master.Config) {
					cfg.Presence = presence
					cfg.Stores.Jobs = pickyStore{store.NewMemoryJobs(0), func(r job.Return) bool { return r.Success && !room.Load() }}
				})
				r.minion()
				kept := a.start("test.echo", "kept")
				time.Sleep(30 * time.Minute)
				room.Store(true)
				r.expect(a.result(2*time.Minute, kept).Value, `"kept"`)
			})
		})
	}
}

func TestAJobWithoutAJIDDoesNotRun(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, m := r.scriptedMaster(), r.minion()
		s.publish(new(payload.Builder).Text("tgt", "m").Text("fun", "test.ping"))
		s.script("test.ping => 0 true")
		r.expect(m.Stats().Jobs, "1")
	})
}

func TestAKilledJobCallsNoMoreOfItsFunctions(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		var called atomic.Bool
		minion.Handle(m.Minion, "next", func(context.Context, struct{}) (bool, error) { called.Store(true); return true, nil })
		jid := a.publish(job.Request{Calls: []job.Call{must(job.NewCall("test.sleep", []any{60}, nil)), {Fun: "next"}}})
		synctest.Wait()
		a.run("saltutil.kill_job", jid)
		r.expect([]any{called.Load(), a.returns(jid)}, "[false []]")
	})
}

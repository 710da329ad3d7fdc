package minion_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

var lastingKey = must(crypt.GenerateKey(suite))

func caching(dir string) func(*minion.Config) {
	return func(cfg *minion.Config) { cfg.CacheDir, cfg.Key = dir, lastingKey }
}

func outboxFiles(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "saltwire", "outbox", "m", "*")))
}

// crash returns a copy of the cache folder as a kill would leave it now.
func (r *rig) crash(m *testMinion, dir string) string {
	synctest.Wait()
	left := r.TempDir()
	r.expect(os.CopyFS(left, os.DirFS(dir)), "<nil>")
	m.stop()
	return left
}

func (r *rig) cutOff() {
	r.each("a", (*relay.Link).Refuse)
	r.each("a", (*relay.Link).Cut)
}

// arrivals returns the values of the returns and the tags of the events app/*, in the order of their arrival.
func (s *scriptedMaster) arrivals() (all []string) {
	s.locked(func() {
		for _, load := range s.loads {
			if tag := string(bytesIn(load, "tag")); strings.HasPrefix(tag, "app/") {
				all = append(all, tag)
			} else if load.Get("return") != nil {
				all = append(all, strings.Trim(load.Get("return").String(), `"`))
			}
		}
	})
	return all
}

func TestAPromptMasterCostsNoWrite(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir := r.TempDir()
		a, m := r.master("a"), r.minion(caching(dir))
		r.links["a:4506"].Delay(relay.Both, 50*time.Millisecond)
		for range 20 {
			r.expect(m.Post(r.Context(), "app/x", 1), "<nil>")
			a.script("test.sleep 0.1 => 0 true")
		}
		time.Sleep(time.Minute)
		r.expect(must(os.ReadDir(dir)), "[]")
	})
}

func TestWhatIsHeldArrivesInOrder(t *testing.T) {
	for _, end := range []string{"outage", "stop", "kill"} {
		t.Run(end, func(t *testing.T) {
			onEveryTransport(t, func(r *rig) {
				dir := r.TempDir()
				s, m := r.scriptedMaster(), r.minion(caching(dir))
				r.cutOff()
				var want []string
				for i := range 30 {
					if want = append(want, fmt.Sprint("app/", i)); i%3 == 0 {
						r.expect(m.Post(r.Context(), want[i], nil), "<nil>")
					} else {
						must(m.Submit(r.Context(), minion.Submission{Call: callOf("test.echo", want[i])}))
					}
					time.Sleep(time.Duration(i) * 100 * time.Millisecond)
				}
				switch end {
				case "stop":
					m.stop()
					r.expect(m.Stats().Lost, "0")
					r.launch(caching(dir))
				case "kill":
					dir = r.crash(m, dir)
					r.launch(caching(dir))
				}
				time.Sleep(time.Minute)
				r.each("a", (*relay.Link).Heal)
				time.Sleep(time.Minute)
				r.expect(s.arrivals(), fmt.Sprint(want))
				r.expect(outboxFiles(dir), "[]")
			})
		})
	}
}

func TestAJobThatACrashCutShortIsReportedAndNotRunAgain(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir, serial := r.TempDir(), func(cfg *minion.Config) { cfg.Jobs.Max = 1 }
		a, m := r.master("a"), r.minion(caching(dir), serial)
		done, running, queued, killed := a.start("test.sleep", "2"), a.start("test.sleep", "3600"), a.start("test.ping"), a.start("test.ping")
		time.Sleep(time.Second)
		a.run("saltutil.kill_job", killed)
		r.links["a:4506"].Discard(relay.Both)
		time.Sleep(2 * time.Second)
		dir = r.crash(m, dir)
		r.links["a:4506"].Heal()
		m = r.minion(caching(dir))
		r.expect(a.result(time.Minute, done).Value, "true")
		for _, jid := range []string{running, queued} {
			r.expect(a.result(time.Minute, jid).Value, `"ERROR: the minion ended before this job had, and does not run it again...`)
		}
		a.publish(job.Request{JID: queued, Fun: "test.ping"})
		synctest.Wait()
		r.expect([]any{m.Stats().Jobs, m.Stats().Repeats, a.returns(killed), a.Stats().Repeats, outboxFiles(dir)}, "[0 1 [] 0 []]")
	})
}

func TestTheOutboxIsPrivateAndHoldsNothingOfANocacheJob(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir := r.TempDir()
		a, m := r.master("a"), r.minion(caching(dir))
		minion.Handle(m.Minion, "secret", func(ctx context.Context, _ struct{}) (string, error) {
			minion.Progress(ctx, 1, 2, "secret")
			time.Sleep(5 * time.Second)
			return "secret", nil
		})
		r.links["a:4506"].Discard(relay.Both)
		a.publish(job.Request{Fun: "secret", Options: payload.Map{{Key: "nocache", Value: true}}})
		must(m.Submit(r.Context(), minion.Submission{Call: callOf("secret"), NoCache: true}))
		time.Sleep(10 * time.Second)
		r.expect([]any{m.Stats().Held, outboxFiles(dir)}, "[2 []]")
		a.start("test.ping")
		time.Sleep(time.Second)
		file := outboxFiles(dir)[0]
		r.expect([]any{must(os.Stat(file)).Mode(), must(os.Stat(filepath.Dir(file))).Mode()}, "[-rw------- drwx------]")
	})
}

func TestTheOutboxIsBounded(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir := r.TempDir()
		s, m := r.scriptedMaster(), r.minion(caching(dir), func(cfg *minion.Config) { cfg.Jobs.HeldBytes = 400_000 })
		handleFill(m)
		r.cutOff()
		refused := 0
		for range 100 {
			must(m.Submit(r.Context(), minion.Submission{Call: callOf("fill", 50_000)}))
			if errors.Is(m.Post(r.Context(), "app/x", strings.Repeat("x", 50_000)), minion.ErrOverflow) {
				refused++
			}
			time.Sleep(time.Second)
		}
		size := int64(0)
		for _, file := range outboxFiles(dir) {
			size += must(os.Stat(file)).Size()
		}
		r.expect([]any{refused, size > 400_000, size < 600_000}, "[97 true true]")
		r.each("a", (*relay.Link).Heal)
		time.Sleep(time.Minute)
		r.expect([]any{len(s.arrivals()) > 10, outboxFiles(dir), m.Stats().Posted}, "[true [] 0]")
	})
}

func TestADamagedFileCostsOnlyItself(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir := r.TempDir()
		m := r.launch(caching(dir))
		for _, tag := range []string{"app/a", "app/b", "app/c"} {
			r.expect(m.Post(r.Context(), tag, nil), "<nil>")
		}
		m.stop()
		damaged := outboxFiles(dir)[1]
		r.expect(os.WriteFile(damaged, bytes.Replace(must(os.ReadFile(damaged)), []byte("app/b"), []byte("app/x"), 1), 0o600), "<nil>")
		s, _ := r.scriptedMaster(), r.minion(caching(dir))
		time.Sleep(time.Minute)
		r.expect([]any{s.arrivals(), len(r.log.with("checksum is wrong")), outboxFiles(dir)}, "[[app/a app/c] 1 []]")
	})
}

func TestAnOutboxThatCannotWriteStillDelivers(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir := r.TempDir()
		m := r.launch(caching(dir))
		r.expect(os.WriteFile(filepath.Join(dir, "saltwire"), nil, 0o600), "<nil>")
		r.expect(m.Post(r.Context(), "app/a", nil), "<nil>")
		time.Sleep(time.Second)
		s := r.scriptedMaster()
		time.Sleep(time.Minute)
		r.expect([]any{s.arrivals(), len(r.log.with("the outbox cannot write"))}, "[[app/a] 1]")
	})
}

func TestProgressComesBeforeTheReturnAndDoesNotWait(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		events := must(a.Subscribe(r.Context(), "salt/job/*/prog/*", "salt/job/*/ret/*"))
		r.links["a:4506"].Delay(relay.Both, 10*time.Millisecond)
		minion.Handle(m.Minion, "unpack", func(ctx context.Context, _ struct{}) (time.Duration, error) {
			start := time.Now()
			for i := range 3 {
				minion.Progress(ctx, i+1, 3, fmt.Sprint("part ", i+1))
			}
			return time.Since(start), nil
		})
		jid := a.start("unpack")
		for i := range 3 {
			step := must(event.Parse(must(events.Next(r.Context())))).(event.State)
			r.expect([]any{step.JID, step.State.Number, step.Total, step.State.Comment}, fmt.Sprintf("[%s %d 3 part %d]", jid, i, i+1))
		}
		r.expect(must(events.Next(r.Context())).Data.Get("return"), "0...")
	})
}

func TestEventsThatArriveAreNoProofAgainstAReturn(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		var broken atomic.Bool
		a, m := r.master("a", func(cfg *master.Config) {
			cfg.Stores.Jobs = pickyStore{store.NewMemoryJobs(0), func(r job.Return) bool { return r.Success && broken.Load() }}
		}), r.minion()
		broken.Store(true)
		kept := a.start("test.echo", "kept")
		for range 60 {
			r.expect(m.Post(r.Context(), "app/x", nil), "<nil>")
			time.Sleep(30 * time.Second)
		}
		broken.Store(false)
		r.expect(a.result(2*time.Minute, kept).Value, `"kept"`)
	})
}

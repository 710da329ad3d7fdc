package client_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/retry"
)

// overEveryTransport names the back ends that cross a network. Without a prefix they use zeromq.
const overEveryTransport = "local tcp:local ws:local remote tcp:remote ws:remote"

func on(t *testing.T, backends string, test func(*testing.T, *ct.Rig, ct.Subject)) {
	for name := range strings.FieldsSeq(backends) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bubble.Test(t, func(t *testing.T) {
				wire, _, _ := strings.Cut(name, ":")
				rig := ct.NewRig(t, ct.Over(wire))
				s := ct.Subject{Backend: rig.Backend(strings.TrimPrefix(name, wire+":")), Fleet: &rig.Fleet, Patience: 15 * time.Second, Jobs: 30}
				s.Client = ct.Must(client.New(s.Backend, client.Config{}))
				if test(t, rig, s); s.Stats().Watching != 0 {
					t.Errorf("runs are left: %+v", s.Stats())
				}
			})
		})
	}
}

func TestEveryBackend(t *testing.T) {
	for _, c := range append(ct.Cases(), ct.Case{Name: "keys", Run: ct.Keys}) {
		t.Run(c.Name, func(t *testing.T) {
			on(t, "master local tcp:local ws:local remote", func(t *testing.T, _ *ct.Rig, s ct.Subject) { c.Run(t, s) })
		})
	}
}

func TestALostReplyGivesTheJIDAndNoSecondPublish(t *testing.T) {
	on(t, overEveryTransport, func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		ct.Expect(t, "web1=true")(s.Start(t.Context(), ct.Request("web1", "test.ping")))
		link := &rig.Requests
		if strings.HasSuffix(t.Name(), "remote") {
			link = &rig.HTTP
		}
		link.Discard(relay.Down)
		_, err := s.Start(t.Context(), ct.Request("web1", "check.work", "once"))
		unknown, ok := errors.AsType[*client.UnknownError](err)
		if !ok || retry.Classify(err) != retry.Unknown {
			t.Fatalf("got %v", err)
		}
		link.Heal()
		link.Cut()
		synctest.Wait()
		ct.Expect(t, `web1="web1"`)(s.Attach(t.Context(), unknown.JID))
		if calls := rig.Fleet.Work("once").Calls; calls != 1 {
			t.Errorf("it ran %d times", calls)
		}
	})
}

func TestARequestThatWaitsForAConnectionIsNotSent(t *testing.T) {
	on(t, "local tcp:local ws:local", func(t *testing.T, rig *ct.Rig, _ ct.Subject) {
		c := ct.Must(client.New(rig.Local(func(cfg *client.LocalConfig) { cfg.Transport.Limits.Pool = 1 }), client.Config{}))
		ct.Must(c.Publish(t.Context(), ct.Request("web1", "test.ping")))
		rig.Requests.Stall(relay.Down)
		go func() { _, _ = c.Publish(t.Context(), ct.Request("web1", "test.ping")) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := c.Start(ctx, ct.Request("web1", "check.work", "never"))
		if waited := time.Since(began); waited != time.Second {
			t.Errorf("the request left its queue after %v", waited)
		}
		if !errors.Is(err, context.DeadlineExceeded) || retry.Classify(err) == retry.Unknown {
			t.Errorf("got %v, of the class %v", err, retry.Classify(err))
		}
		rig.Requests.Heal()
		time.Sleep(time.Minute)
		if rig.Fleet.Work("never").Calls > 0 || c.Stats().Watching > 0 {
			t.Error("the request was kept")
		}
	})
}

func TestReturnsDuringAGapComeFromTheJobCache(t *testing.T) {
	on(t, "local remote", func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		run := ct.Must(s.Start(t.Context(), ct.Request("web[12]", "check.work", "", 1)))
		rig.Events.Refuse()
		rig.Events.Cut()
		time.Sleep(2 * time.Second)
		rig.Events.Heal()
		time.Sleep(20 * time.Second)
		began := time.Now()
		ct.Expect(t, `web1="web1" web2="web2"`)(run, nil)
		if stats := s.Stats(); stats.Recovered != 2 || time.Since(began) > 0 {
			t.Errorf("got %+v after %v", stats, time.Since(began))
		}
	})
}

func TestARunOutlivesARestartIntoAnotherRelease(t *testing.T) {
	on(t, overEveryTransport, func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		run := ct.Must(s.Start(t.Context(), ct.Request("web1", "check.work", "", 20)))
		time.Sleep(time.Second)
		rig.StopMaster()
		done := make(chan struct{})
		go func() {
			defer close(done)
			ct.Expect(t, `web1="web1"`)(run, nil)
		}()
		time.Sleep(30 * time.Second)
		rig.StartMaster(event.Prefixed)
		<-done
	})
}

func TestAMasterThatStaysAwayEndsTheRun(t *testing.T) {
	on(t, "master "+overEveryTransport, func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		run := ct.Must(s.Start(t.Context(), ct.Request("web1", "test.sleep", 600)))
		rig.StopMaster()
		got, err := ct.Outcomes(t.Context(), run)
		if ct.Is(t, "the run", err, client.ErrUnreachable); got != "web1=silent" || retry.Classify(err) != retry.Unknown {
			t.Errorf("got %s, of the class %v", got, retry.Classify(err))
		}
		if _, err = s.Start(t.Context(), ct.Request("web1", "test.ping")); err == nil || retry.Classify(err) == retry.Unknown {
			t.Errorf("a later job: %v", err)
		}
	})
}

func TestAMasterThatStaysAwayEndsARunner(t *testing.T) {
	on(t, "local remote", func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		master.HandleRunner(rig.Master, "check.hang", func(ctx context.Context, _ struct{}) (bool, error) {
			<-ctx.Done()
			return false, ctx.Err()
		})
		time.AfterFunc(2*time.Minute, rig.StopMaster)
		began := time.Now()
		_, err := s.Runner(t.Context(), job.Command{Fun: "check.hang"})
		if took := time.Since(began); retry.Classify(err) != retry.Unknown || took < 2*time.Minute || took > 4*time.Minute {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func TestAHugeResultArrivesWhole(t *testing.T) {
	on(t, "local", func(t *testing.T, _ *ct.Rig, s ct.Subject) {
		values, err := client.Collect[string](t.Context(), ct.Must(s.Start(t.Context(), ct.Request("web1", "check.big", 24<<20))))
		if err != nil || len(values["web1"]) != 24<<20 {
			t.Errorf("got %d bytes, %v", len(values["web1"]), err)
		}
		ct.Expect(t, "web1=true")(s.Start(t.Context(), ct.Request("web1", "test.ping")))
	})
}

func TestATrimmedResultThatIsNotStoredIsFlagged(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rig := ct.NewRig(t, func(cfg *master.Config) { cfg.Stores.NoReturns = true })
		ct.Expect(t, "web1=trimmed")(ct.Must(client.New(rig.Local(), client.Config{})).Start(t.Context(), ct.Request("web1", "check.big", 2<<20)))
	})
}

func TestJobsShareOneBusConnection(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rig := ct.NewRig(t, func(cfg *master.Config) { cfg.Stores.Jobs = store.NewMemoryJobs(0) })
		s := ct.Must(client.New(rig.Local(), client.Config{}))
		runs := make([]*client.Run, 1500)
		for i := range runs {
			runs[i] = ct.Must(s.Start(t.Context(), ct.Request("web1", "test.ping")))
		}
		for _, run := range runs {
			ct.Expect(t, "web1=true")(run, nil)
		}
		if _, total := rig.Events.Connections(); total != 1 {
			t.Errorf("%d connections", total)
		}
	})
}

func TestABatchKeepsItsPlacesFullAndStopsWithItsReader(t *testing.T) {
	on(t, "master", func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		began := time.Now()
		_, err := client.Collect[string](t.Context(), ct.Must(s.StartBatch(t.Context(), ct.Request("web*", "check.work", "all", 2), client.Batch{Size: 2, Wait: time.Second})))
		if took := time.Since(began); err != nil || took != 5*time.Second || rig.Fleet.Work("all").Most != 2 {
			t.Errorf("took %v, with %+v and %v", took, rig.Fleet.Work("all"), err)
		}
		for _, err := range client.Results[string](t.Context(), ct.Must(s.StartBatch(t.Context(), ct.Request("web*", "check.work", "one", 1), client.Batch{Size: 1}))) {
			ct.Check(t, err)
			break
		}
		if time.Sleep(time.Minute); rig.Fleet.Work("one").Calls != 1 {
			t.Errorf("got %+v", rig.Fleet.Work("one"))
		}
	})
}

func TestParseBatch(t *testing.T) {
	for text, want := range map[string]client.Batch{"3": {Size: 3}, "12.5%": {Percent: 12.5}, "": {}, "0": {}, "-1": {}, "101%": {}, "NaN%": {}, "2x": {}} {
		if got, err := client.ParseBatch(text); got != want || (err == nil) == (want == client.Batch{}) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestAChangedKeyIsReadAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rig := ct.NewRig(t)
		var cache string
		c := ct.Must(client.New(rig.Local(func(cfg *client.LocalConfig) { cache = cfg.CacheDir }), client.Config{}))
		ct.Must(c.Publish(t.Context(), ct.Request("web1", "test.ping")))
		rig.StopMaster()
		for _, file := range ct.Must(filepath.Glob(filepath.Join(cache, ".*_key"))) {
			ct.Check(t, os.Remove(file))
		}
		rig.StartMaster(event.Bare)
		synctest.Wait()
		ct.Must(c.Publish(t.Context(), ct.Request("web1", "test.ping")))

		keyless := rig.Local(func(cfg *client.LocalConfig) { cfg.CacheDir = t.TempDir() })
		_, err := keyless.Publish(t.Context(), ct.Request("web1", "test.ping"))
		ct.Is(t, "without a key", err, job.ErrUnauthenticated)
		ct.Is(t, "without a key", err, fs.ErrNotExist)
	})
}

func TestLoadConfig(t *testing.T) {
	dir := t.TempDir()
	write := func(text string) { ct.Check(t, os.WriteFile(filepath.Join(dir, "master"), []byte(text), 0o600)) }
	write("\ufeffret_port: 5506\r\ntransport: TCP\r\ntimeout: 7\r\norder_masters: yes\r\nipc_mode: tcp\r\nreactor: [{a: [b]}]\r\n")
	local, err := client.LoadConfig(dir, nil)
	if err != nil || local.Addr != "127.0.0.1:5506" || local.Transport.Protocol.Name() != "tcp" || !local.OrderMasters ||
		local.Events.Address.Pub != "127.0.0.1:4512" || local.Client.Timeout != 7*time.Second {
		t.Errorf("got %+v, %v", local, err)
	}
	write("timeout: soon\n")
	if _, err := client.LoadConfig(dir, nil); err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkPing(b *testing.B) {
	for _, name := range []string{"master", "local", "remote"} {
		b.Run(name, func(b *testing.B) {
			c := ct.Must(client.New(ct.NewRig(b).Backend(name), client.Config{}))
			b.ReportAllocs()
			for b.Loop() {
				ct.Must(client.Collect[bool](b.Context(), ct.Must(c.Start(b.Context(), ct.Request("web1", "test.ping")))))
			}
		})
	}
}

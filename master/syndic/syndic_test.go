package syndic_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/syndic"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/salttest"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tiers are the masters a and b above a fleet. Their request ports are behind one faulty link,
// and their publish ports behind another.
type tiers struct {
	*testing.T
	a, b                *master.Master
	lower               *salttest.Fleet
	requests, publishes relay.Link
	// upper starts a master at a host, and stop ends it.
	upper func(host string) *master.Master
	stop  map[string]func()
	cfg   syndic.Config
}

func onEveryTransport(t *testing.T, test func(*tiers)) {
	for _, protocol := range []transport.Protocol{zeromq.Filtered(), tcp.Protocol(), ws.Protocol()} {
		t.Run(protocol.Name(), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) { test(newTiers(t, protocol)) })
		})
	}
}

func newTiers(t *testing.T, protocol transport.Protocol) *tiers {
	var network memnet.Network
	suite := crypt.Suite{Key: crypt.Ed25519}
	s := &tiers{T: t, lower: salttest.Config{Master: func(cfg *master.Config) { cfg.Events.QueueBytes = 1 << 20 }}.New(t, "web", "db")}
	t.Cleanup(func() { _, _ = s.requests.Close(), s.publishes.Close() })
	dial := func(ctx context.Context, _, addr string) (net.Conn, error) {
		if strings.HasSuffix(addr, ":4506") {
			return s.requests.Dialer(network.Dial)(ctx, "tcp", addr)
		}
		return s.publishes.Dialer(network.Dial)(ctx, "tcp", addr)
	}
	s.cfg = syndic.Config{ID: "east", Masters: []string{"a", "b"}, Key: must(crypt.GenerateKey(suite)), Transport: transport.ClientConfig{Protocol: protocol, Dial: dial}}
	key := must(crypt.GenerateKey(suite))
	s.stop = map[string]func(){}
	s.upper = func(host string) *master.Master {
		m := must(master.New(master.Config{
			Key: key, ID: host, Suite: suite, Syndics: []string{"east"}, Limits: transport.Limits{MaxMessage: 500_000},
			Endpoints: []master.Endpoint{{Protocol: protocol, RequestAddr: host + ":4506", PublishAddr: host + ":4505"}},
			Listen:    func(_, addr string) (net.Listener, error) { return network.Listen(addr) },
		}))
		s.expect(m.Keys().Seed(t.Context(), "east", s.cfg.Key.Public()), "<nil>")
		s.stop[host] = clienttest.Background(t, m.Run)
		return m
	}
	s.a, s.b = s.upper("a"), s.upper("b")
	return s
}

func (s *tiers) background(ctx context.Context, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	s.Cleanup(func() { s.expect(<-done, "<nil>") })
}

func (s *tiers) start(lower client.Backend) *syndic.Syndic {
	running := must(syndic.New(lower, s.cfg))
	s.background(s.Context(), running.Run)
	s.expect(running.Ready(s.Context()), "<nil>")
	time.Sleep(5 * time.Second)
	return running
}

func (s *tiers) expect(got any, want string) {
	if s.Helper(); fmt.Sprint(got) != want {
		s.Errorf("got %.300v, want %s", fmt.Sprint(got), want)
	}
}

func (s *tiers) collect(above *master.Master, r job.Request) (map[string]any, error) {
	return client.Collect[any](s.Context(), must(must(client.New(above, client.Config{})).Start(s.Context(), r)))
}

func (s *tiers) returns(m *master.Master, jid string) []job.Return {
	synctest.Wait()
	record, _ := m.Lookup(s.Context(), jid)
	return record.Returns
}

func ping(minions target.Target) job.Request { return job.Request{Target: minions, Fun: "test.ping"} }

func TestJobsGoDownAndReturnsComeUpAtOnce(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		s.lower.Minion("db").Delay(time.Minute)
		s.expect(must(s.collect(s.a, ping(target.Glob("*")))), "map[db:true web:true]")

		request := ping(target.Target{Type: target.TypeGrain, Expr: "id|web", Delimiter: "|"})
		request.Metadata, request.User = map[string]int{"ticket": 7}, "alice"
		events := must(s.a.Subscribe(s.Context(), "salt/job/*/ret/web"))
		start, jid := time.Now(), must(s.a.Publish(s.Context(), request)).JID
		data := must(events.Next(s.Context())).Data
		s.expect([]any{data.Get("metadata"), data.Get("user"), time.Since(start), s.returns(s.b, jid)}, `[{"ticket":7} "alice" 0s []]`)

		time.Sleep(time.Second) // for another jid
		jid = must(s.b.Publish(s.Context(), ping(target.List("web")))).JID
		s.expect([]int{len(s.returns(s.a, jid)), len(s.returns(s.b, jid))}, "[0 1]")
	})
}

func TestWhatStartsBelowReachesEveryUpperMaster(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		events := must(s.b.Subscribe(s.Context(), "syndic/east/app/*"))
		s.expect(s.lower.Minion("web").Fire(s.Context(), "app/ready", 7), "<nil>")
		s.expect(must(events.Next(s.Context())).Data.Get("data"), "7")
		jid := must(s.lower.Client.Publish(s.Context(), ping(target.Glob("*")))).JID
		s.expect([]any{len(s.returns(s.a, jid)), len(s.returns(s.b, jid)), must(s.a.Lookup(s.Context(), jid)).Job.Calls[0].Fun}, "[2 2 test.ping]")
	})
}

func TestFaultsAtEachStepOfConnectingPass(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		const lag = 10 * time.Millisecond
		s.cfg.RequestTimeout = 2*lag + time.Millisecond
		for step := range 12 {
			s.requests.Delay(relay.Both, lag)
			ctx, cancel := context.WithCancel(s.Context())
			doomed, cancelDoomed := context.WithCancel(ctx)
			running := must(syndic.New(s.lower.Master, s.cfg))
			s.background(ctx, running.Run)
			s.background(doomed, must(syndic.New(s.lower.Master, s.cfg)).Run)
			time.Sleep(time.Duration(step) * lag)
			s.requests.Discard(relay.Both)
			time.Sleep(s.cfg.RequestTimeout)
			cancelDoomed()
			s.requests.Cut()
			s.requests.Heal()
			time.Sleep(2 * time.Minute)
			s.expect(running.Stats().Connected, "2")
			cancel()
		}
		s.cfg.Key, s.cfg.Retry.Classify = must(crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})), func(error) retry.Class { return retry.Permanent }
		s.expect(errors.Is(must(syndic.New(s.lower.Master, s.cfg)).Run(s.Context()), auth.ErrRejected), "true")
	})
}

func TestAStalledUpperMasterCostsABoundedBacklogAndNoReturn(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		var retries atomic.Int64
		s.cfg.BacklogBytes, s.cfg.Retry.OnRetry = 200_000, func(error, retry.Class, time.Duration) { retries.Add(1) }
		running := s.start(s.lower.Master)
		s.lower.Minion("web").Reply("test.ping", strings.Repeat("x", 50_000))
		s.requests.Stall(relay.Both)
		var jids []string
		for range 40 {
			jids = append(jids, must(s.a.Publish(s.Context(), ping(target.List("web")))).JID)
			time.Sleep(15 * time.Second)
		}
		if backlog := running.Stats().BacklogBytes; backlog > 200_000 || backlog < 100_000 || retries.Load() > 60 {
			s.Errorf("a backlog of %d bytes, and %d retries in ten minutes", backlog, retries.Load())
		}
		s.requests.Heal()
		time.Sleep(2 * time.Minute)
		for _, jid := range jids {
			if returns := s.returns(s.a, jid); len(returns) != 1 || returns[0].Value.Len() != 50_000 || returns[0].Fun != "test.ping" {
				s.Fatalf("job %s has %.100v", jid, fmt.Sprint(returns))
			}
		}
		s.expect(running.Stats().BacklogBytes, "0")
	})
}

func TestAReturnTooLargeForTheUpperMasterIsFlagged(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		s.lower.Minion("web").Reply("test.ping", strings.Repeat("x", 600_000))
		jid := must(s.a.Publish(s.Context(), ping(target.Glob("*")))).JID
		time.Sleep(time.Minute)
		got := map[string]string{}
		for _, r := range s.returns(s.a, jid) {
			got[r.Minion] = fmt.Sprintf("%.40s", r.Value)
		}
		s.expect(got, `map[db:true web:"ERROR: the job ran, but the syndic east]`)
	})
}

// deaf is a lower master whose bus says only what the test puts on it.
type deaf struct {
	client.Backend
	bus *event.Bus
}

func (d deaf) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	return d.bus.Subscribe(ctx, globs...)
}

func TestTheJobCacheFillsGapsAndTrimmedReturns(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		lower := deaf{s.lower.Master, event.NewBus(event.BusConfig{})}
		running := s.start(lower)
		missed := must(s.a.Publish(s.Context(), ping(target.Glob("*")))).JID
		s.expect(len(s.returns(s.a, missed)), "0")
		for range 2 {
			lower.bus.Gap(errors.New("restarted"))
			s.expect([]any{len(s.returns(s.a, missed)), running.Stats().Returns}, "[2 2]")
		}
		jid := must(s.a.Publish(s.Context(), ping(target.List("db")))).JID
		synctest.Wait()
		trimmed := must(event.New("salt/job/"+jid+"/ret/db", map[string]any{"jid": jid, "id": "db", "return": event.Trimmed}))
		s.expect(lower.bus.Fire(s.Context(), trimmed), "<nil>")
		s.expect(s.returns(s.a, jid)[0].Value, "true")
	})
}

// spy notes the rules that a job comes down with.
type spy struct {
	client.Backend
	rules chan any
}

func (s spy) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	rules, _ := r.Options.Get("auth_list")
	s.rules <- rules
	return s.Backend.Publish(ctx, r)
}

func TestAUsersRulesGoDownWithTheJob(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		lower := spy{s.lower.Master, make(chan any, 1)}
		s.start(lower)
		request := ping(target.Glob("*"))
		request.Options.Set("auth_list", []string{"test.*"})
		jid := must(s.a.Publish(s.Context(), request)).JID
		s.expect([]any{<-lower.rules, len(s.returns(s.a, jid))}, `[["test.*"] 2]`)
	})
}

func TestAHookThatStallsOrPanicsHoldsUpNoJob(t *testing.T) {
	for _, hook := range []func(context.Context, job.Job, error){
		func(ctx context.Context, _ job.Job, _ error) { <-ctx.Done() },
		func(context.Context, job.Job, error) { panic("a bug") },
	} {
		bubble.Test(t, func(t *testing.T) {
			s := newTiers(t, tcp.Protocol())
			s.cfg.Hooks.OnJob = hook
			s.start(s.lower.Master)
			start := time.Now()
			for range 3 {
				s.expect(must(s.collect(s.a, ping(target.List("web")))), "map[web:true]")
			}
			s.expect(time.Since(start) < time.Second, "true")
		})
	}
}

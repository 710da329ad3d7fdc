package master_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func js(text string) payload.Raw { return must(payload.FromJSON([]byte(text))) }

func quickSuite() crypt.Suite { return crypt.Suite{Key: crypt.Ed25519} }

// A starter starts a master on one transport.
type starter func(testing.TB, master.Config) *rig

func onEveryTransport(t *testing.T, test func(*testing.T, starter)) {
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		t.Run(protocol.Name(), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				test(t, func(t testing.TB, cfg master.Config) *rig { return startOn(t, protocol, cfg) })
			})
		})
	}
}

// rig is a running master on a network in memory. Its minions are bare channels, so they can misbehave.
type rig struct {
	*master.Master
	t       testing.TB
	ctx     context.Context
	network memnet.Network
	bus     *event.Subscription
}

// startOn accepts every key unless cfg decides.
func startOn(t testing.TB, protocol transport.Protocol, cfg master.Config) *rig {
	r := &rig{t: t, ctx: t.Context()}
	cfg.Suite, cfg.Ephemeral = quickSuite(), cfg.Dir+cfg.PKIDir+cfg.CacheDir == ""
	cfg.Listen = func(_, addr string) (net.Listener, error) { return r.network.Listen(addr) }
	cfg.Endpoints = []master.Endpoint{master.Loopback(protocol)}
	if cfg.Auth.Decide == nil {
		cfg.Auth.Decide = auth.InsecureAcceptAll
	}
	r.Master = must(master.New(cfg))
	r.bus = must(r.Subscribe(t.Context()))
	done := make(chan error)
	go func() { done <- r.Run(r.ctx) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) wire() transport.ClientConfig {
	return transport.ClientConfig{Protocol: r.Endpoints()[0].Protocol, Dial: r.network.Dial}
}

func (r *rig) dial(cfg auth.IdentityConfig) *channel.Client {
	cfg.Key = must(crypt.GenerateKey(quickSuite()))
	c := must(channel.NewClient(channel.ClientConfig{Addr: r.Addr(), Identity: must(auth.NewIdentity(cfg)), Transport: r.wire()}))
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

// minion signs in, and reports a grain "role" that is the first letter of its id.
func (r *rig) minion(id string) *channel.Client {
	c := r.dial(auth.IdentityConfig{ID: id})
	must(c.DoPrivate(r.ctx, "_pillar", js(`{"grains": {"role": "`+id[:1]+`"}}`)))
	return c
}

// ask sends a command with fields in JSON, and returns the reply in JSON.
func (r *rig) ask(c *channel.Client, cmd, fields string) string {
	return must(c.Do(r.ctx, cmd, js(fields))).String()
}

func (r *rig) clear(load payload.Raw) payload.Raw {
	requests := must(transport.NewRequestClient(r.Addr(), r.wire()))
	defer requests.Close()
	return must(channel.DoClear(r.ctx, requests, load))
}

// answer makes a minion return true for every job, whoever it is for, until the returned function is called.
func (r *rig) answer(c *channel.Client) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	connected, done := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		done <- channel.Follow(ctx, channel.FollowConfig{
			Masters:   []*channel.Client{c},
			OnConnect: func(context.Context, *channel.Client) error { connected <- struct{}{}; return nil },
			OnJob: func(ctx context.Context, c *channel.Client, load payload.Raw) {
				_, _ = c.Do(ctx, "_return", new(payload.Builder).Raw("jid", load.Get("jid")).Bool("return", true).Build())
			},
		})
		close(done)
	}()
	<-connected
	stop = func() { cancel(); check(r.t, <-done) }
	r.t.Cleanup(stop)
	return stop
}

// events returns what has been fired since the last call.
func (r *rig) events() (events []event.Event) {
	check(r.t, r.Fire(r.ctx, event.Event{Tag: "end"}))
	for {
		e := must(r.bus.Next(r.ctx))
		if e.Tag == "end" {
			return events
		}
		events = append(events, e)
	}
}

func (r *rig) tags() (tags []string) {
	for _, e := range r.events() {
		tags = append(tags, e.Tag)
	}
	return tags
}

// runner returns a runner's result in JSON.
func (r *rig) runner(fun string, args ...any) string {
	sub := must(r.Subscribe(r.ctx, "salt/run/*/ret"))
	defer sub.Close()
	must(r.StartRunner(r.ctx, job.Command{Fun: fun, Args: args}))
	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	return must(sub.Next(ctx)).Data.Get("return").String()
}

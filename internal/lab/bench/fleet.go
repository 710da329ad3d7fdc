//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// fleet is the load: minions that do no more than the protocol needs, the same for every master.
type fleet struct {
	*lab
	master     *saltlab.Master
	wire       transport.ClientConfig
	identities []*auth.Identity
	minions    []*channel.Client
	following  int
	finishing  sync.Mutex
	workers    sync.WaitGroup
	life       context.Context
}

// newFleet files the keys of n minions with a master. They share a few key pairs, as making each its own would take minutes.
// With peers, they are dealt out among all the masters.
func (l *lab) newFleet(m *saltlab.Master, n int, suite crypt.Suite, peers ...*saltlab.Master) *fleet {
	options, err := saltconfig.Load(m.Dir, saltconfig.Master)
	l.check(err)
	f := &fleet{lab: l, master: m, wire: transport.ClientConfig{
		Protocol: links.Protocol(options, links.Name(options)), TLS: options.ClientTLS(),
		Limits: transport.Limits{Pool: 1, Silence: 10 * time.Minute, HandshakeTimeout: 5 * time.Minute},
	}}
	var end context.CancelFunc
	f.life, end = context.WithCancel(l.ctx)
	l.t.Cleanup(func() {
		m.Stop() // first, so that a profile has the connections
		end()
		f.workers.Wait()
		for _, c := range f.minions {
			_ = c.Close()
		}
	})
	l.check(os.MkdirAll(filepath.Join(m.PKIDir, "minions"), 0o700))
	masters := append([]*saltlab.Master{m}, peers...)
	var keys [4]*crypt.PrivateKey
	for i := range n {
		if i < len(keys) {
			keys[i], err = crypt.GenerateKey(suite)
			l.check(err)
		}
		identity, err := auth.NewIdentity(auth.IdentityConfig{ID: minionID(i), Key: keys[i%len(keys)], Suite: suite})
		l.check(err)
		l.check(os.WriteFile(filepath.Join(m.PKIDir, "minions", identity.ID()), []byte(identity.Key().Public().PEM()), 0o644))
		c, err := channel.NewClient(channel.ClientConfig{
			Addr: saltlab.Addr(masters[i%len(masters)].RetPort), Identity: identity, Transport: f.wire, RequestTimeout: 5 * time.Minute, SignInTimeout: 5 * time.Minute,
			InsecureUnsignedPublishes: true, // as Salt's minions by default; the master signs all the same
		})
		l.check(err)
		f.identities, f.minions = append(f.identities, identity), append(f.minions, c)
	}
	return f
}

func minionID(i int) string { return fmt.Sprintf("minion%05d", i) }

// grains has the size and shape of a real minion's.
func grains(i int) payload.Raw {
	b := new(payload.Builder).Text("id", minionID(i)).Text("os", "Debian").Text("role", []string{"web", "db"}[i%2]).Int("rack", int64(i%100))
	for n := range 70 {
		b.Text(fmt.Sprint("fact_", n), strings.Repeat("v", 10+n%40))
	}
	return b.Build()
}

func (f *fleet) pillar(ctx context.Context, i int) (payload.Raw, error) {
	return f.minions[i].DoPrivate(ctx, "_pillar", new(payload.Builder).Raw("grains", grains(i)).Raw("saltenv", nil).Text("ver", "2").Build())
}

// follow brings the first n minions online.
func (f *fleet) follow(n int) {
	first := f.following
	f.following = n
	// Salt's tcp port has a backlog of five, but a subscription there takes a second.
	f.each(n-first, 64, func(ctx context.Context, i int) error {
		i += first
		ready := make(chan struct{})
		announce := sync.OnceFunc(func() { close(ready) })
		f.workers.Go(func() {
			_ = channel.Follow(f.life, channel.FollowConfig{
				Masters:   f.minions[i : i+1],
				OnConnect: func(context.Context, *channel.Client) error { announce(); return nil },
				OnJob:     func(ctx context.Context, c *channel.Client, load payload.Raw) { answer(ctx, c, i, load) },
			})
		})
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// answer returns true for test.ping, the grains for grains.items, and for blob.of a value of that many bytes.
func answer(ctx context.Context, c *channel.Client, i int, load payload.Raw) {
	id, tgt := minionID(i), load.Get("tgt")
	if !slices.ContainsFunc(tgt.Strings(), func(glob string) bool { return match.Glob(glob, id) }) {
		return
	}
	value := payload.Bool(true)
	switch fun, _ := load.Get("fun").Text(); fun {
	case "grains.items":
		value = grains(i)
	case "saltutil.find_job": // a slow master must not make the client give up
		value = new(payload.Builder).Int("pid", 1).Build()
	case "blob.of":
		for arg := range load.Get("arg").Items() {
			size, _ := arg.Int()
			value = blob(int(size))
		}
		if held := int64(len(value)); answering.Acquire(ctx, held) == nil {
			defer answering.Release(held)
		}
	}
	fields := new(payload.Builder).Grow(len(value)+200).Raw("jid", load.Get("jid")).Raw("fun", load.Get("fun")).Raw("fun_args", load.Get("arg")).
		Raw("return", value).Int("retcode", 0).Bool("success", true).Build()
	_ = retry.DoIdempotent(ctx, retry.Policy{}, func(ctx context.Context) error {
		_, err := c.Do(ctx, "_return", fields)
		return err
	})
}

// answering keeps the load within its own host's memory. It lets 300 returns of 5 MiB be under way at once.
var answering = semaphore.NewWeighted(1500 << 20)

var blobs sync.Map

// blob is a text, or from 10 KiB to 1 MiB a map like the result of a highstate.
func blob(size int) payload.Raw {
	if made, ok := blobs.Load(size); ok {
		return made.(payload.Raw)
	}
	value := payload.Text(strings.Repeat("x", size))
	if size >= 10<<10 && size <= 1<<20 {
		var states payload.Builder
		for n := range size / 256 {
			name := fmt.Sprintf("/etc/app/conf.d/%05d.conf", n)
			states.Raw("file_|-"+name+"_|-"+name+"_|-managed", new(payload.Builder).Text("name", name).Bool("result", true).
				Raw("changes", new(payload.Builder).Build()).Text("comment", "File is in the correct state").Text("__sls__", "app.files").
				Int("__run_num__", int64(n)).Text("start_time", "10:00:00.000000").Float("duration", 1.5).Build())
		}
		value = states.Build()
	}
	blobs.Store(size, value)
	return value
}

// run publishes a job, and checks that n minions return the right value. A size of zero means test.ping.
func (f *fleet) run(c *client.Client, tgt target.Target, n, size int) {
	request, want := job.Request{Target: tgt, Fun: "test.ping", Timeout: 5 * time.Minute}, payload.Bool(true)
	if size > 0 {
		request.Fun, request.Args, want = "blob.of", []any{size}, blob(size)
	}
	run, err := c.Start(f.ctx, request)
	f.check(err)
	defer run.Close()
	for r, err := range client.Results[payload.Raw](f.ctx, run) {
		f.check(err)
		if f.check(r.Err); !slices.Equal(r.Value, want) && !slices.Equal(payload.Normalize(r.Value), want) {
			f.t.Fatalf("%s returned %.100s", r.Minion, r.Value)
		}
		n--
	}
	if n != 0 {
		f.t.Fatalf("%d returns are missing", n)
	}
}

// signIn asks as a real minion that knows its master: with a token, under RSA. The function that it returns checks the reply.
func (f *fleet) signIn(ctx context.Context, i int, requests *transport.RequestClient, master *crypt.PublicKey) (finish func() error, err error) {
	identity := f.identities[i]
	attempt, err := identity.Begin()
	if err != nil {
		return nil, err
	}
	load := attempt.Load()
	if alg := identity.Suite().Encryption; !alg.IsExchange() {
		f.finishing.Lock()
		token, err := master.Encrypt(alg, []byte(strings.Repeat("t", 76)))
		f.finishing.Unlock()
		if err != nil {
			return nil, err
		}
		load = new(payload.Builder).Copy(load).Bytes("token", token).Build()
	}
	reply, err := channel.DoClear(ctx, requests, load)
	return func() error {
		// One at a time, or the load's own RSA work would hold up its other requests.
		f.finishing.Lock()
		defer f.finishing.Unlock()
		_, err := attempt.Finish(reply)
		return err
	}, err
}

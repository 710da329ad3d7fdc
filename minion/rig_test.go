package minion_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var suite = crypt.Suite{Key: crypt.Ed25519}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// diary collects values from several goroutines. As a writer it takes a log's lines.
type diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *diary) add(entry string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entry)
}

func (d *diary) Write(p []byte) (int, error) {
	d.add(string(p))
	return len(p), nil
}

func (d *diary) with(text string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.entries), func(entry string) bool { return !strings.Contains(entry, text) })
}

// rig is a network in a bubble, with the masters a and b, each of whose ports is behind a faulty link.
type rig struct {
	*testing.T
	protocol transport.Protocol
	network  memnet.Network
	links    map[string]*relay.Link
	key      *crypt.PrivateKey
	log      diary
	ids      job.IDSource
	onDial   atomic.Pointer[func()]
}

func inBubble(t *testing.T, protocol transport.Protocol, test func(*rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := &rig{T: t, protocol: protocol, key: must(crypt.GenerateKey(suite)), links: map[string]*relay.Link{}}
		for _, addr := range []string{"a:4506", "a:4505", "b:4506", "b:4505"} {
			link := new(relay.Link)
			r.links[addr] = link
			t.Cleanup(func() { _ = link.Close() })
		}
		t.Cleanup(func() {
			if lines := r.log.with(""); t.Failed() {
				t.Log(strings.Join(lines[max(0, len(lines)-15):], ""))
			}
		})
		test(r)
	})
}

func onZeroMQ(t *testing.T, test func(*rig)) { inBubble(t, zeromq.Protocol(), test) }

func onEveryTransport(t *testing.T, test func(*rig)) {
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		t.Run(protocol.Name(), func(t *testing.T) {
			t.Parallel()
			inBubble(t, protocol, test)
		})
	}
}

func (r *rig) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if f := r.onDial.Load(); f != nil {
		(*f)()
	}
	return r.links[addr].Dialer(r.network.Dial)(ctx, network, addr)
}

// each applies a fault to both ports of a master.
func (r *rig) each(host string, fault func(*relay.Link)) {
	fault(r.links[host+":4506"])
	fault(r.links[host+":4505"])
}

func discard(l *relay.Link) { l.Discard(relay.Both) }

func (r *rig) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			r.Error("Run failed")
		}
	})
	r.Cleanup(stop)
	return stop
}

// await fails unless a condition holds within some time of the bubble's clock.
func (r *rig) await(within time.Duration, what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(within); ; time.Sleep(within / 200) {
		if synctest.Wait(); holds() {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("waited %v for %s", within, what)
		}
	}
}

type testMaster struct {
	*master.Master
	rig  *rig
	stop func()
}

func (r *rig) master(host string, adjust ...func(*master.Config)) *testMaster {
	cfg := master.Config{
		Key: r.key, ID: host, Suite: suite,
		Endpoints: []master.Endpoint{{Protocol: r.protocol, RequestAddr: host + ":4506", PublishAddr: host + ":4505"}},
		Listen:    func(_, addr string) (net.Listener, error) { return r.network.Listen(addr) },
		Auth:      auth.Policy{Decide: auth.InsecureAcceptAll},
	}
	for _, f := range adjust {
		f(&cfg)
	}
	m := must(master.New(cfg))
	return &testMaster{m, r, r.background(m.Run)}
}

type testMinion struct {
	*minion.Minion
	stop func()
}

// config is that of the minion "m", under the master a.
func (r *rig) config() minion.Config {
	return minion.Config{
		ID: "m", Masters: []string{"a"}, Ephemeral: true, Suite: suite, GrainSources: minion.GrainSources{NoCore: true},
		Transport: transport.ClientConfig{Protocol: r.protocol, Dial: r.dial}, Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
}

func (r *rig) launch(adjust ...func(*minion.Config)) *testMinion {
	cfg := r.config()
	for _, f := range adjust {
		f(&cfg)
	}
	cfg.Ephemeral = cfg.Dir+cfg.PKIDir == ""
	m := must(minion.New(cfg))
	return &testMinion{m, r.background(m.Run)}
}

// minion is launch, and waits until the minion is ready.
func (r *rig) minion(adjust ...func(*minion.Config)) *testMinion {
	r.Helper()
	m := r.launch(adjust...)
	r.await(2*time.Second, "the minion to connect", func() bool { return m.Stats().Connected > 0 })
	return m
}

// start publishes a function with command-line words to the minion "m".
func (m *testMaster) start(fun string, words ...string) (jid string) {
	args, kwargs := job.ParseWords(words)
	return m.publish(job.Request{Fun: fun, Args: args, Kwargs: kwargs})
}

func (m *testMaster) publish(r job.Request) (jid string) {
	if r.Target.Type == "" {
		r.Target = target.List("m")
	}
	if r.JID == "" {
		r.JID = m.rig.ids.Next()
	}
	return must(m.Publish(m.rig.Context(), r)).JID
}

func (m *testMaster) returns(jid string) []job.Return {
	record, _ := m.Lookup(m.rig.Context(), jid)
	return record.Returns
}

func (m *testMaster) result(within time.Duration, jid string) job.Return {
	m.rig.Helper()
	m.rig.await(within, "the return of "+jid, func() bool { return len(m.returns(jid)) > 0 })
	return m.returns(jid)[0]
}

func (m *testMaster) run(fun string, words ...string) payload.Raw {
	m.rig.Helper()
	return m.result(5*time.Second, m.start(fun, words...)).Value
}

// awaitPing pings until one is answered.
func (m *testMaster) awaitPing(within time.Duration) {
	m.rig.Helper()
	jid := ""
	m.rig.await(within, "an answer to a ping", func() bool {
		if len(m.returns(jid)) > 0 {
			return true
		}
		receipt, _ := m.Publish(m.rig.Context(), job.Request{Target: target.List("m"), Fun: "test.ping", JID: m.rig.ids.Next()})
		jid = receipt.JID
		return false
	})
}

func (r *rig) expect(got any, want string) {
	r.Helper()
	if text := fmt.Sprint(got); !strings.HasPrefix(text, strings.TrimSuffix(want, "...")) || !strings.HasSuffix(want, "...") && text != want {
		r.Errorf("got %.400s\nwant %s", text, want)
	}
}

// fleet has the minion "m" in real time, for tests that touch the host.
type fleet struct {
	*salttest.Fleet
	t *testing.T
}

func newFleet(t *testing.T, adjust func(*minion.Config)) fleet {
	return fleet{salttest.Config{Minion: adjust}.New(t, "m"), t}
}

func (f fleet) start(fun string, words ...string) *client.Run {
	args, kwargs := job.ParseWords(words)
	return must(f.Client.Start(f.t.Context(), job.Request{Target: target.List("m"), Fun: fun, Args: args, Kwargs: kwargs}))
}

func (f fleet) run(fun string, words ...string) job.Return {
	for r, err := range client.Results[payload.Raw](f.t.Context(), f.start(fun, words...)) {
		return must(r, err).Return
	}
	return job.Return{}
}

// await polls in real time.
func (f fleet) await(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("waited in vain for " + what)
		}
	}
}

package salttest

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/transport"
)

// patience bounds the wait for a minion that a test has misconfigured.
const patience = time.Minute

// TB is the part of testing.TB that a fleet needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Config shapes a [Fleet]. The zero value is ready.
type Config struct {
	// Loopback uses real sockets on 127.0.0.1, which other processes can reach.
	Loopback bool
	// Protocol defaults to zeromq.
	Protocol transport.Protocol
	// Suite defaults to Ed25519 with X25519, whose keys are quick to make. Set its Key
	// to crypt.RSA for the defaults of Salt's own minions.
	Suite crypt.Suite
	// Master may change the master's configuration, as to give it files or a pillar,
	// and Minion that of each minion.
	Master func(*master.Config)
	Minion func(*minion.Config)
	// Client configures the fleet's client.
	Client client.Config
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Fleet is a running master with its minions, and a client of it. Its methods, which
// fail the test on an error, are for the test's own goroutine.
type Fleet struct {
	Master *master.Master
	Client *client.Client

	t       TB
	cfg     Config
	network memnet.Network
	minions map[string]*Minion
}

// New starts a fleet in memory, and returns once the minions take jobs.
func New(t TB, ids ...string) *Fleet {
	t.Helper()
	return Config{}.New(t, ids...)
}

// New is the package's [New] under this configuration.
func (cfg Config) New(t TB, ids ...string) *Fleet {
	t.Helper()
	if cfg.Suite == (crypt.Suite{}) {
		cfg.Suite.Key = crypt.Ed25519
	}
	f := &Fleet{t: t, cfg: cfg, minions: map[string]*Minion{}}
	own := master.Config{ID: "master", Suite: cfg.Suite, Endpoints: []master.Endpoint{master.Loopback(cfg.Protocol)}, Logger: cfg.Logger}
	if !cfg.Loopback {
		own.Listen = func(_, addr string) (net.Listener, error) { return f.network.Listen(addr) }
	}
	if cfg.Master != nil {
		cfg.Master(&own)
	}
	own.Ephemeral = own.Ephemeral || own.Dir+own.PKIDir+own.CacheDir == ""
	var err error
	f.Master, err = master.New(own)
	f.check(err)
	f.background(f.Master.Run)
	f.Client, err = client.New(f.Master, cfg.Client)
	f.check(err)
	f.Add(ids...)
	return f
}

func (f *Fleet) check(err error) {
	if f.t.Helper(); err != nil {
		f.t.Fatalf("salttest: %v", err)
	}
}

// background runs until the returned function is called or the test ends.
func (f *Fleet) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		f.check(<-done)
	})
	f.t.Cleanup(stop)
	return stop
}

// Add starts more minions, and returns once they take jobs.
func (f *Fleet) Add(ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		if f.minions[id] != nil {
			f.t.Fatalf("salttest: there is a minion %q already", id)
		}
		m, cfg := new(Minion), f.MinionConfig(id)
		m.script(&cfg)
		var err error
		m.Minion, err = minion.New(cfg)
		f.check(err)
		m.Stop, f.minions[id] = f.background(m.Run), m
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, id := range ids {
		f.check(f.minions[id].Ready(ctx))
	}
}

// MinionConfig accepts a new key for an id, and returns the configuration for a minion
// of your own with it. If you never run one, the id is that of an absent minion.
// It has none of the host's grains, so that a test is the same on every host.
func (f *Fleet) MinionConfig(id string) minion.Config {
	f.t.Helper()
	key, err := crypt.GenerateKey(f.cfg.Suite)
	f.check(err)
	cfg := minion.Config{
		ID: id, Masters: []string{f.Master.Addr()}, Key: key, Suite: f.cfg.Suite, Logger: f.cfg.Logger,
		Transport: transport.ClientConfig{Protocol: f.cfg.Protocol, Dial: f.Dial}, GrainSources: minion.GrainSources{NoCore: true},
	}
	if f.cfg.Minion != nil {
		f.cfg.Minion(&cfg)
	}
	f.check(f.Master.Keys().Seed(context.Background(), id, cfg.Key.Public()))
	return cfg
}

// Dial reaches the master's ports, in memory too.
func (f *Fleet) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if f.cfg.Loopback {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return f.network.Dial(ctx, network, addr)
}

// Minion returns the minion with an id.
func (f *Fleet) Minion(id string) *Minion {
	if f.t.Helper(); f.minions[id] == nil {
		f.t.Fatalf("salttest: there is no minion %q", id)
	}
	return f.minions[id]
}

// Rotate replaces the master's symmetric keys, so that each minion has to sign in again.
func (f *Fleet) Rotate() {
	f.t.Helper()
	f.check(f.Master.Rotate(context.Background()))
}

package clienttest

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
)

// Password is that of every user, for the back end sharedsecret.
const Password = "open-sesame-7391"

// User returns the credentials of alice, who may do everything, or of bob, who may only ping.
func User(name string) job.Credentials {
	return job.Credentials{Eauth: "sharedsecret", User: name, Password: Password}
}

// ExternalAuth returns the users as the master's option of that name.
func ExternalAuth() map[string]any {
	return map[string]any{"sharedsecret": map[string]any{
		"alice": []string{".*", "@events", "@jobs", "@runner", "@wheel"}, "bob": []string{"test.ping"},
	}}
}

// Rig is our master with a fleet, on a network in memory. It suits testing/synctest.
type Rig struct {
	Master *master.Master
	Fleet  Fleet
	// Requests, Events and HTTP carry a client's connections, for faults.
	Requests, Events, HTTP relay.Link

	t          testing.TB
	network    memnet.Network
	cfg        master.Config
	stopMaster func()
}

// NewRig starts a master, the minions of [Live], and leaves the key of "absent".
func NewRig(t testing.TB, adjust ...func(*master.Config)) *Rig {
	t.Helper()
	r := &Rig{t: t}
	users := map[string]eauth.ACL{}
	for name, list := range Must(payload.Marshal(ExternalAuth())).Get("sharedsecret").Fields() {
		text, _ := name.Text()
		users[text] = Must(eauth.ParseACL(list))
	}
	suite := crypt.Suite{Key: crypt.Ed25519}
	r.cfg = master.Config{
		Key: Must(crypt.GenerateKey(suite)), Suite: suite, CacheDir: t.TempDir(),
		Stores:    master.Stores{Keys: new(auth.MemoryKeys)},
		Endpoints: []master.Endpoint{{RequestAddr: "127.0.0.1:4506", PublishAddr: "127.0.0.1:4505"}},
		Listen:    func(_, addr string) (net.Listener, error) { return r.network.Listen(addr) },
		Auth:      auth.Policy{Decide: auth.InsecureAcceptAll},
		Operators: eauth.Config{Backends: map[string]eauth.Backend{"sharedsecret": {Authenticator: eauth.SharedSecret(Password), Users: users}}},
	}
	for _, f := range adjust {
		f(&r.cfg)
	}
	t.Cleanup(func() { _, _, _ = r.Requests.Close(), r.Events.Close(), r.HTTP.Close() })
	r.StartMaster(event.Bare)
	Check(t, r.Master.Keys().Seed(t.Context(), "absent", r.cfg.Key.Public()))
	r.Fleet.Start(t, minion.Config{Masters: []string{r.Master.Addr()}, Suite: suite, Transport: r.wire(r.network.Dial)}, Live()...)
	return r
}

// Over is an adjustment for [NewRig]: the master, its minions and its clients speak the transport with this name.
func Over(name string) func(*master.Config) {
	return func(cfg *master.Config) {
		cfg.Endpoints[0].Protocol = map[string]transport.Protocol{"tcp": tcp.Protocol(), "ws": ws.Protocol()}[name]
	}
}

func (r *Rig) wire(dial relay.DialFunc) transport.ClientConfig {
	return transport.ClientConfig{Protocol: r.Master.Endpoints()[0].Protocol, Dial: dial}
}

// StartMaster starts the master, with a bus that trims large events as Salt's does.
func (r *Rig) StartMaster(framing event.Framing) {
	m, bus := Must(master.New(r.cfg)), event.NewBus(event.BusConfig{})
	all := Must(m.Subscribe(context.Background()))
	server := Must(event.NewServer(bus, event.ServerConfig{Framing: framing, MaxEventSize: 1 << 20}))
	sockets := event.Listeners{Pub: Must(r.network.Listen("127.0.0.1:4512")), Pull: Must(r.network.Listen("127.0.0.1:4513"))}
	stopBus := Background(r.t, func(ctx context.Context) error { return server.Serve(ctx, sockets) })
	stopCopy := Background(r.t, func(ctx context.Context) error {
		for e, err := range all.Events(ctx) {
			if err == nil {
				_ = bus.Forward(e) // it was valid on the master's bus
			}
		}
		return nil
	})
	stop := Background(r.t, m.Run)
	r.Master, r.stopMaster = m, func() { stopBus(); stopCopy(); stop() }
}

// StopMaster stops the master, and keeps its keys and jobs.
func (r *Rig) StopMaster() { r.stopMaster() }

// Local returns a back end that reaches the master as a program on its host does.
func (r *Rig) Local(adjust ...func(*client.LocalConfig)) *client.Local {
	cfg := client.LocalConfig{
		Transport: r.wire(r.Requests.Dialer(r.network.Dial)), CacheDir: r.cfg.CacheDir,
		Events:       event.ClientConfig{Address: event.TCPAddress("", event.MasterPubPort, event.MasterPullPort), Dial: r.Events.Dialer(r.network.Dial)},
		ExternalAuth: Must(payload.Marshal(ExternalAuth())),
	}
	for _, f := range adjust {
		f(&cfg)
	}
	local := Must(client.NewLocal(cfg))
	r.t.Cleanup(func() { _ = local.Close() })
	return local
}

// URL is where [Rig.Serve] serves.
const URL = "http://127.0.0.1:8000"

// Serve runs a handler at [URL], and returns a client for it.
func (r *Rig) Serve(h http.Handler) *http.Client {
	ln, server := Must(r.network.Listen("127.0.0.1:8000")), &http.Server{Handler: h, ReadHeaderTimeout: time.Minute}
	Background(r.t, func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		_ = server.Serve(ln) // it always has an error
		return nil
	})
	web := &http.Client{Transport: &http.Transport{DialContext: r.HTTP.Dialer(r.network.Dial)}}
	r.t.Cleanup(web.CloseIdleConnections)
	return web
}

// Remote returns alice's back end for what is served at [URL].
func (r *Rig) Remote() *saltapi.Remote {
	remote := Must(saltapi.NewRemote(saltapi.RemoteConfig{URL: URL, Auth: User("alice"), Dial: r.HTTP.Dialer(r.network.Dial)}))
	r.t.Cleanup(func() { _ = remote.Close() })
	return remote
}

// Backend returns the back end called "master", "local" or "remote". The last goes through a gateway and a Local.
func (r *Rig) Backend(name string) client.Backend {
	switch name {
	case "master":
		return r.Master
	case "local":
		return r.Local()
	}
	r.Serve(Must(saltapi.NewHandler(r.Local(), saltapi.Config{Clients: saltapi.Clients()})))
	return r.Remote()
}

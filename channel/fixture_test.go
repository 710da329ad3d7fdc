package channel

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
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

func quickKey() *crypt.PrivateKey { return must(crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})) }

// rig is both channels of a master, in memory.
type rig struct {
	t         testing.TB
	protocol  transport.Protocol
	network   memnet.Network
	link      relay.Link
	authority *auth.Authority
	server    *Server
	publishes *transport.PublishServer
	publisher *Publisher
	// effects counts the calls of the command "act", which answers with the sender's id.
	effects atomic.Int64
	// meddle, if set, stands between the transport and the server.
	meddle atomic.Pointer[func(msg []byte, serve func([]byte) ([]byte, error)) ([]byte, error)]
}

// onEveryTransport runs a test in a bubble with a master whose configuration adjust may change.
func onEveryTransport(t *testing.T, adjust func(*ServerConfig), test func(*testing.T, *rig)) {
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		t.Run(protocol.Name(), func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) { test(t, newRig(t, protocol, adjust)) })
		})
	}
}

func newRig(t testing.TB, protocol transport.Protocol, adjust func(*ServerConfig)) *rig {
	r := &rig{t: t, protocol: protocol}
	act := func(_ context.Context, request *Request) (payload.Raw, error) {
		r.effects.Add(1)
		return payload.Text(request.Minion), nil
	}
	cfg := ServerConfig{
		Authority: must(auth.NewAuthority(auth.AuthorityConfig{Key: quickKey(), Policy: auth.Policy{Decide: auth.InsecureAcceptAll}})),
		Sealed:    map[string]Route{"act": {Handler: act, Signed: true}, "secret": {Handler: act, Private: true}},
		Clear:     map[string]Handler{"open": act},
	}
	if adjust != nil {
		adjust(&cfg)
	}
	r.authority, r.server = cfg.Authority, must(NewServer(cfg))
	serverConfig, handler := transport.ServerConfig{Protocol: protocol}, r.server.Handler(2)
	requests := must(transport.NewRequestServer(func(ctx context.Context, peer *transport.Peer, msg []byte) ([]byte, error) {
		serve := func(msg []byte) ([]byte, error) { return handler(ctx, peer, msg) }
		if meddle := r.meddle.Load(); meddle != nil {
			return (*meddle)(msg, serve)
		}
		return serve(msg)
	}, serverConfig))
	r.publishes = must(transport.NewPublishServer(transport.PublishConfig{ServerConfig: serverConfig, Identify: Identify(r.authority, nil)}))
	r.publisher = must(NewPublisher(PublisherConfig{Authority: r.authority, Servers: []*transport.PublishServer{r.publishes}}))
	request, publish := must(r.network.Listen("master:1")), must(r.network.Listen("master:2"))
	var group sync.WaitGroup
	group.Go(func() { _ = requests.Serve(t.Context(), request) })
	group.Go(func() { _ = r.publishes.Serve(t.Context(), publish) })
	t.Cleanup(func() { group.Wait(); _ = r.link.Close() })
	return r
}

func (r *rig) intercept(f func(msg []byte, serve func([]byte) ([]byte, error)) ([]byte, error)) {
	r.meddle.Store(&f)
}

func (r *rig) client(id string, adjust ...func(*ClientConfig)) *Client {
	cfg := ClientConfig{
		Addr: "master:1", Identity: must(auth.NewIdentity(auth.IdentityConfig{ID: id, Key: quickKey()})),
		Transport: transport.ClientConfig{Protocol: r.protocol, Dial: r.link.Dialer(r.network.Dial)},
	}
	for _, f := range adjust {
		f(&cfg)
	}
	c := must(NewClient(cfg))
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (r *rig) subscribe(c *Client) *Subscription {
	sub := must(c.Subscribe(r.t.Context()))
	r.t.Cleanup(func() { _ = sub.Close() })
	return sub
}

func (r *rig) publish(n int, readers ...string) {
	check(r.t, r.publisher.Publish(r.t.Context(), Publication{Load: numbered(n), Readers: readers, Targeted: true}))
}

func numbered(n int) payload.Raw { return new(payload.Builder).Int("n", int64(n)).Build() }

func with(load payload.Raw, key string, value payload.Raw) payload.Raw {
	return new(payload.Builder).Copy(load, key).Optional(key, value).Build()
}

package transport_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var protocols = map[string]transport.Protocol{"zeromq": zeromq.Protocol(), "tcp": tcp.Protocol(), "ws": ws.Protocol()}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// filled returns a msgpack value with size bytes of content.
func filled(size int) []byte {
	return payload.AppendBytes(nil, bytes.Repeat([]byte("salt\xff\x00!"), size/7+1)[:size])
}

func echo(_ context.Context, _ *transport.Peer, msg []byte) ([]byte, error) { return msg, nil }

// rig holds the two ends of one protocol, and stops them when the test ends.
type rig struct {
	testing.TB
	server transport.ServerConfig
	client transport.ClientConfig
	listen func() (net.Listener, error)
	link   relay.Link // between the ends, in memory only
	log    logBook
}

func newRig(t testing.TB, p transport.Protocol) *rig {
	r := &rig{TB: t, server: transport.ServerConfig{Protocol: p}, client: transport.ClientConfig{Protocol: p}}
	r.server.Logger = slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.client.Dial = new(net.Dialer).DialContext
	r.listen = func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }
	return r
}

// inMemory runs test under synctest, on a network in memory.
func inMemory(t *testing.T, p transport.Protocol, test func(*rig)) {
	bubble.Test(t, func(t *testing.T) {
		r, network := newRig(t, p), new(memnet.Network)
		r.listen = func() (net.Listener, error) { return network.Listen("127.0.0.1:0") }
		r.client.Dial = r.link.Dialer(network.Dial)
		t.Cleanup(func() { r.link.Close() })
		test(r)
	})
}

// eachInMemory is inMemory for the named protocols, or for all.
func eachInMemory(t *testing.T, test func(*rig), names ...string) {
	if names == nil {
		names = []string{"zeromq", "tcp", "ws"}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { inMemory(t, protocols[name], test) })
	}
}

func (r *rig) protocol() string { return r.server.Protocol.Name() }

func (r *rig) run(serve func(context.Context, net.Listener) error) string {
	ln := must(r.listen())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := serve(r.Context(), ln); err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(serving.Wait)
	return ln.Addr().String()
}

func (r *rig) responder(h transport.Handler) (*transport.RequestServer, string) {
	s := must(transport.NewRequestServer(h, r.server))
	return s, r.run(s.Serve)
}

// publisher takes any hello that is a text for an id.
func (r *rig) publisher(cfg transport.PublishConfig) (*transport.PublishServer, string) {
	cfg.ServerConfig = r.server
	cfg.Identify = func(hello []byte) (string, bool) { return payload.Raw(hello).Text() }
	s := must(transport.NewPublishServer(cfg))
	return s, r.run(s.Serve)
}

func (r *rig) requester(addr string) *transport.RequestClient {
	c := must(transport.NewRequestClient(addr, r.client))
	r.Cleanup(func() { c.Close() })
	return c
}

func (r *rig) trySubscribe(addr, id string) (*transport.Subscription, error) {
	hello := func(context.Context) ([]byte, error) { return payload.Text(id), nil }
	sub, err := transport.Subscribe(r.Context(), addr, transport.SubscribeConfig{ClientConfig: r.client, ID: id, Syndic: id == "syndic", Hello: hello})
	if err == nil {
		r.Cleanup(func() { sub.Close() })
	}
	return sub, err
}

func (r *rig) subscriber(addr, id string) *transport.Subscription {
	return must(r.trySubscribe(addr, id))
}

func (r *rig) dial(addr string) net.Conn {
	conn := must(r.client.Dial(r.Context(), "tcp", addr))
	r.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) expectEcho(c *transport.RequestClient, msg []byte) {
	r.Helper()
	if reply, err := c.Do(r.within(time.Minute), msg); err != nil || !bytes.Equal(reply, msg) {
		r.Errorf("sent %d bytes and got %d: %v", len(msg), len(reply), err)
	}
}

func (r *rig) publish(s *transport.PublishServer, msg []byte, ids ...string) {
	r.Helper()
	if err := s.Publish(msg, ids); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expectNext(sub *transport.Subscription, want []byte) {
	r.Helper()
	if got, err := sub.Next(r.within(time.Minute)); err != nil || !bytes.Equal(got, want) {
		r.Fatalf("got %.40q (%d bytes), %v; want %.40q", got, len(got), err, want)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// secure gives the server a certificate, and if mutual the client too.
func (r *rig) secure(mutual bool) {
	cert, pool := selfSigned()
	r.server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	r.client.TLS = &tls.Config{RootCAs: pool}
	if mutual {
		cert, r.server.TLS.ClientCAs = selfSigned()
		r.server.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		r.client.TLS.Certificates = []tls.Certificate{cert}
	}
}

func selfSigned() (tls.Certificate, *x509.CertPool) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, pool
}

// logBook collects a server's log.
type logBook struct {
	mu    sync.Mutex
	lines []string
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = append(b.lines, string(p))
	return len(p), nil
}

// about returns what was logged of a peer.
func (b *logBook) about(peer net.Addr) (text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		if strings.Contains(line, "peer="+peer.String()) {
			text += line
		}
	}
	return text
}

package event

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/payload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fromJSON(tag, data string) Event { return Event{tag, must(payload.FromJSON([]byte(data)))} }

// source is a Bus or a Client.
type source interface {
	Fire(context.Context, Event) error
	Subscribe(context.Context, ...string) (*Subscription, error)
}

func subscribe(t testing.TB, s source, globs ...string) *Subscription {
	sub := must(s.Subscribe(t.Context(), globs...))
	t.Cleanup(func() { sub.Close() })
	return sub
}

func fire(t testing.TB, s source, e Event) {
	t.Helper()
	if err := s.Fire(t.Context(), e); err != nil {
		t.Fatal(err)
	}
}

func tryNext(t testing.TB, sub *Subscription) (Event, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return sub.Next(ctx)
}

func next(t testing.TB, sub *Subscription) Event {
	t.Helper()
	e, err := tryNext(t, sub)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func nextGap(t testing.TB, sub *Subscription) *GapError {
	t.Helper()
	e, err := tryNext(t, sub)
	gap, ok := errors.AsType[*GapError](err)
	if !ok || !errors.Is(err, ErrGap) {
		t.Fatalf("got %q, %v; want a gap", e.Tag, err)
	}
	return gap
}

func roundTrip(t testing.TB, s source, sub *Subscription, tag string) {
	t.Helper()
	fire(t, s, Event{Tag: tag})
	if e := next(t, sub); e.Tag != tag {
		t.Fatalf("got %q, want %q", e.Tag, tag)
	}
}

func expectSame(t testing.TB, got, want Event) {
	t.Helper()
	if got.Tag != want.Tag || !bytes.Equal(got.Data, want.Data) {
		t.Errorf("got %s %.300s, want %s %.300s", got.Tag, got.Data, want.Tag, want.Data)
	}
}

// startServer serves bus until stop is called or the test ends.
func startServer(t testing.TB, bus *Bus, cfg ServerConfig, ln Listeners) (server *Server, stop func()) {
	server = must(NewServer(bus, cfg))
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(ctx, ln); err != nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); serving.Wait() }
	t.Cleanup(stop)
	return server, stop
}

func newClient(t testing.TB, addr Address, cfg ClientConfig) *Client {
	cfg.Address = addr
	c := must(NewClient(cfg))
	t.Cleanup(func() { c.Close() })
	return c
}

// fixture is a bus on a network in memory, for use under synctest.
type fixture struct {
	t       *testing.T
	network memnet.Network
	addr    Address
	bus     *Bus
}

func newFixture(t *testing.T) *fixture {
	return &fixture{t: t, addr: Address{"unix", "pub.ipc", "pull.ipc"}, bus: NewBus(BusConfig{})}
}

func (f *fixture) listen() Listeners {
	return Listeners{must(f.network.Listen(f.addr.Pub)), must(f.network.Listen(f.addr.Pull))}
}

func (f *fixture) serve(cfg ServerConfig) (*Server, func()) {
	defer synctest.Wait()
	return startServer(f.t, f.bus, cfg, f.listen())
}

func (f *fixture) client(cfg ClientConfig) *Client {
	cfg.Dial = f.network.Dial
	return newClient(f.t, f.addr, cfg)
}

func (f *fixture) dial(addr string) net.Conn {
	conn := must(f.network.Dial(f.t.Context(), "unix", addr))
	f.t.Cleanup(func() { conn.Close() })
	return conn
}

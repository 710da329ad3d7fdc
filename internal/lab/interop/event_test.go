//go:build salt

package interop

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// busEcho answers the event "ask" with "answer", through Salt's own bus client.
// It waits in one piece, as the reader of 3007 reconnects at each timeout.
const busEcho = `
import sys, salt.config, salt.utils.event
opts = salt.config.client_config(sys.argv[1] + "/master")
with salt.utils.event.get_event("master", opts["sock_dir"], opts=opts, listen=True) as bus:
    bus.fire_event({}, "echo/ready")
    ask = bus.get_event(wait=100, tag="echo/ask")
    bus.fire_event({"text": ask["text"], "size": len(ask["bulk"])}, "echo/answer")
    bus.get_event(wait=100, tag="echo/answer")
`

// busWatch is a client with a subscription to everything.
type busWatch struct {
	t      *testing.T
	client *event.Client
	sub    *event.Subscription
}

func watchBus(t *testing.T, addr event.Address) *busWatch {
	t.Helper()
	client, err := event.NewClient(event.ClientConfig{Address: addr, Retry: retry.Policy{Backoff: retry.Exponential(50*time.Millisecond, 200*time.Millisecond)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	w := &busWatch{t: t, client: client}
	saltlab.Await(t, "the event bus", func() bool {
		w.sub, err = client.Subscribe(t.Context())
		return err == nil
	})
	return w
}

// await returns the first event whose tag has this prefix, or for "" the first gap.
func (w *busWatch) await(prefix string) event.Event {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), saltlab.Patience)
	defer cancel()
	for {
		e, err := w.sub.Next(ctx)
		if prefix == "" && errors.Is(err, event.ErrGap) || prefix != "" && strings.HasPrefix(e.Tag, prefix) {
			return e
		} else if err != nil {
			w.t.Fatalf("waiting for %q: %v", prefix, err)
		}
	}
}

func (w *busWatch) fire(ctx context.Context, tag string, data map[string]any) error {
	e, err := event.New(tag, data)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, saltlab.Patience)
	defer cancel()
	return retry.Do(ctx, retry.Policy{}, func(ctx context.Context) error { return w.client.Fire(ctx, e) })
}

// converse has Salt's client of the node's release read an event of ours, and answer it.
func (w *busWatch) converse(node *saltlab.Node, bulk int) {
	w.t.Helper()
	// The script fires only once, so the pull socket must be up.
	if err := w.fire(w.t.Context(), "echo/prepare", nil); err != nil {
		w.t.Fatal(err)
	}
	ready, err := w.client.Subscribe(w.t.Context(), "echo/ready")
	if err != nil {
		w.t.Fatal(err)
	}
	defer ready.Close()
	asked := make(chan error, 1)
	go func() {
		_, err := ready.Next(w.t.Context())
		asked <- errors.Join(err, w.fire(w.t.Context(), "echo/ask", map[string]any{"text": "hé " + node.Release, "bulk": strings.Repeat("x", bulk)}))
	}()
	node.Python(busEcho)
	ready.Close()
	if err := <-asked; err != nil {
		w.t.Fatal(err)
	}
	answer := w.await("echo/answer")
	text, _ := answer.Data.Get("text").Text()
	size, _ := answer.Data.Get("size").Int()
	if _, stamped := answer.Time(); text != "hé "+node.Release || int(size) != bulk || !stamped {
		w.t.Errorf("%s answered %s", node.Release, answer.Data)
	}
}

// busOf returns a master's bus, which it first moves to TCP if asked.
func busOf(t *testing.T, master *saltlab.Master, network string) event.Address {
	if network == "unix" {
		return event.MasterAddress(master.SockDir)
	}
	pub, pull := saltlab.FreePort(t), saltlab.FreePort(t)
	master.Configure(saltlab.Options{
		"ipc_mode": "tcp", "tcp_master_pub_port": pub, "tcp_master_pull_port": pull,
		"tcp_master_publish_pull": saltlab.FreePort(t), "tcp_master_workers": saltlab.FreePort(t),
	})
	return event.TCPAddress("", pub, pull)
}

func TestEventBusOfAnUpgradedMaster(t *testing.T) {
	t.Parallel()
	for _, network := range []string{"unix", "tcp"} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			master := saltlab.NewMaster(t, saltlab.StaleSessionKey, nil)
			addr := busOf(t, master, network)
			master.Launch()
			watch := watchBus(t, addr)
			watch.converse(master.Node, 0)
			for _, release := range []string{saltlab.V3006, saltlab.V3008} {
				master.Kill()
				master.Release = release
				master.Launch()
				watch.await("")
				watch.converse(master.Node, 0)
			}
			if network == "unix" {
				checkMinionBus(t, master, watch)
			}
		})
	}
}

// checkMinionBus sends an event up through a real minion's bus.
func checkMinionBus(t *testing.T, master *saltlab.Master, watch *busWatch) {
	master.AwaitReady()
	minion := master.NewMinionFor(t, saltlab.Latest, "web1", nil)
	minion.Start()
	typed, err := event.Parse(watch.await("salt/minion/web1/start"))
	if start, ok := typed.(event.Start); !ok || start.Minion != "web1" {
		t.Errorf("the start event is %+v, %v", typed, err)
	}
	addr, err := event.MinionAddress(minion.SockDir, "web1", "")
	if err != nil {
		t.Fatal(err)
	}
	local := watchBus(t, addr)
	up := map[string]any{"tag": "app/up", "data": map[string]int{"n": 7}, "events": nil, "pretag": nil}
	if err := local.fire(t.Context(), "fire_master", up); err != nil {
		t.Fatal(err)
	}
	local.await("fire_master")
	typed, err = event.Parse(watch.await("app/up"))
	if sent, ok := typed.(event.MinionEvent); !ok || sent.Minion != "web1" || string(sent.Value.Get("n")) != string(payload.AppendInt(nil, 7)) {
		t.Errorf("the master got %+v, %v", typed, err)
	}
}

func TestEventBusServesSaltsClients(t *testing.T) {
	t.Parallel()
	for release, framing := range map[string]event.Framing{
		saltlab.StaleSessionKey: event.Bare, saltlab.V3006: event.Prefixed, saltlab.V3007: event.Bare, saltlab.V3008: event.Bare,
	} {
		t.Run(release, func(t *testing.T) {
			master := saltlab.NewMaster(t, release, nil)
			ln, err := event.Listen(event.MasterAddress(master.SockDir), 0)
			if err != nil {
				t.Fatal(err)
			}
			bus := event.NewBus(event.BusConfig{})
			server, err := event.NewServer(bus, event.ServerConfig{Framing: framing})
			if err != nil {
				t.Fatal(err)
			}
			served := make(chan error)
			go func() { served <- server.Serve(t.Context(), ln) }()
			t.Cleanup(func() {
				if err := <-served; err != nil {
					t.Error(err)
				}
			})
			watchBus(t, ln.Address()).converse(master.Node, 24e6)
		})
	}
}

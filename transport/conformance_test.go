package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// sizes lie around every length at which a framing or a buffer changes.
var sizes = []int{0, 1, 121, 122, 123, 124, 253, 254, 255, 256, 2030, 2048, 32 << 10, 65529, 65532, 65533, 65536, 1<<20 + 1}

func TestConformance(t *testing.T) {
	wires := map[string]func(*rig){
		"plain":      func(*rig) {},
		"TLS":        func(r *rig) { r.secure(false) },
		"mutual TLS": func(r *rig) { r.secure(true) },
		"IPv6": func(r *rig) {
			r.listen = func() (net.Listener, error) { return net.Listen("tcp", "[::1]:0") }
			ln, err := r.listen()
			if err != nil {
				r.Skipf("this host has no IPv6 loopback: %v", err)
			}
			ln.Close()
		},
	}
	for name, p := range protocols {
		for wire, prepare := range wires {
			t.Run(name+"/"+wire, func(t *testing.T) {
				r := newRig(t, p)
				if prepare(r); r.server.TLS != nil && name == "zeromq" {
					if _, err := transport.NewRequestServer(echo, r.server); err == nil {
						t.Error("zeromq took a TLS configuration that it would ignore")
					}
					return
				}
				_, addr := r.responder(echo)
				c := r.requester(addr)
				var callers sync.WaitGroup
				for _, size := range sizes {
					callers.Go(func() { r.expectEcho(c, filled(size)) })
				}
				callers.Wait()

				s, addr := r.publisher(transport.PublishConfig{})
				subs := []*transport.Subscription{r.subscriber(addr, "a"), r.subscriber(addr, "b")}
				for _, size := range sizes {
					r.publish(s, filled(size))
				}
				for _, sub := range subs {
					for _, size := range sizes {
						r.expectNext(sub, filled(size))
					}
				}
			})
		}
	}
}

func TestMessagesAroundTheLimit(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		const limit = 100 << 10
		atLimit, over := filled(limit-5), filled(limit-4)
		r.server.Limits.MaxMessage = limit
		_, addr := r.responder(echo)
		lax := r.requester(addr)
		r.client.Limits.MaxMessage = limit
		strict := r.requester(addr)

		_, err := strict.Do(r.Context(), over)
		if e, _ := errors.AsType[*transport.Error](err); !errors.Is(err, transport.ErrTooLarge) || e.Sent || retry.Classify(err) != retry.Permanent {
			r.Errorf("over our own limit: %v", err)
		}
		if _, err := lax.Do(r.Context(), over); err == nil {
			r.Error("the server took a message over its limit")
		}
		if _, err := lax.Do(r.Context(), filled(2*limit)); err == nil || r.protocol() == "ws" && !errors.Is(err, transport.ErrTooLarge) {
			r.Errorf("far over the server's limit: %v", err)
		}
		r.expectEcho(lax, atLimit)
		r.expectEcho(strict, atLimit)
	})
}

func TestA24MBRequest(t *testing.T) {
	for _, p := range protocols {
		r := newRig(t, p)
		_, addr := r.responder(echo)
		r.expectEcho(r.requester(addr), filled(24e6))
	}
}

func TestTargetedPublishes(t *testing.T) {
	for _, test := range []struct {
		protocol transport.Protocol
		syndics  bool
		want     []string
	}{
		{zeromq.Protocol(), false, []string{"a", "b", "syndic"}},
		{zeromq.Filtered(), false, []string{"a"}},
		{zeromq.Filtered(), true, []string{"a", "syndic"}},
		{protocols["tcp"], false, []string{"a"}},
		{protocols["tcp"], true, []string{"a", "b", "syndic"}},
		{protocols["ws"], false, []string{"a", "b", "syndic"}},
	} {
		inMemory(t, test.protocol, func(r *rig) {
			s, addr := r.publisher(transport.PublishConfig{OrderMasters: test.syndics})
			subs := map[string]*transport.Subscription{"a": r.subscriber(addr, "a"), "syndic": r.subscriber(addr, "syndic")}
			r.client.Protocol = protocols[r.protocol()] // b does not filter
			subs["b"] = r.subscriber(addr, "b")
			r.publish(s, []byte("targeted"), "a", "absent")
			r.publish(s, []byte("all"))
			for id, sub := range subs {
				if slices.Contains(test.want, id) {
					r.expectNext(sub, []byte("targeted"))
				}
				r.expectNext(sub, []byte("all"))
			}
		})
	}
}

func TestPresenceFollowsIdentifiedConnections(t *testing.T) {
	inMemory(t, protocols["tcp"], func(r *rig) {
		changes := make(chan string, 10)
		s, addr := r.publisher(transport.PublishConfig{OnPresence: func(id string, present bool) { changes <- fmt.Sprint(id, " ", present) }})
		first := r.subscriber(addr, "a")
		r.subscriber(addr, "a")
		r.subscriber(addr, "b")
		first.Close()
		s.Disconnect("b")
		if _, err := r.trySubscribe(addr, ""); !errors.Is(err, transport.ErrUnidentified) || retry.Classify(err) != retry.SignIn {
			r.Errorf("a refused hello: %v", err)
		}
		synctest.Wait()
		if got := []string{<-changes, <-changes, <-changes}; !slices.Equal(got, []string{"a true", "b true", "b false"}) || len(changes) > 0 || !slices.Equal(s.Present(), []string{"a"}) {
			r.Errorf("changes %q and %d more; present %q", got, len(changes), s.Present())
		}
	})
}

func TestAFailingHandlerCostsOnlyItsRequest(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		_, addr := r.responder(func(_ context.Context, _ *transport.Peer, msg []byte) ([]byte, error) {
			switch text, _ := payload.Raw(msg).Text(); text {
			case "panic":
				panic("on purpose")
			case "refuse":
				return nil, errors.New("no reply")
			}
			return msg, nil
		})
		c := r.requester(addr)
		for _, text := range []string{"panic", "refuse"} {
			if _, err := c.Do(r.within(time.Minute), payload.Text(text)); retry.Classify(err) != retry.Unknown {
				r.Errorf("%s: %v", text, err)
			}
			r.expectEcho(c, filled(1))
		}
	})
}

func TestCloseEndsWaitingCalls(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		_, addr := r.responder(func(ctx context.Context, _ *transport.Peer, _ []byte) ([]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		c := r.requester(addr)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := c.Do(r.Context(), filled(1)); !errors.Is(err, transport.ErrClosed) {
					r.Errorf("got %v", err)
				}
			})
		}
		time.Sleep(10 * time.Minute) // a slow handler is no silence
		c.Close()
		callers.Wait()
	})
}

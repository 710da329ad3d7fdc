package transport_test

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// The defaults of transport.Limits.
const (
	silence          = time.Minute
	handshakeTimeout = 20 * time.Second
)

func TestSubscriberNoticesAMuteLink(t *testing.T) {
	for _, dir := range []relay.Direction{relay.Up, relay.Down, relay.Both} {
		eachInMemory(t, func(r *rig) {
			s, addr := r.publisher(transport.PublishConfig{})
			sub := r.subscriber(addr, "a")
			time.Sleep(time.Hour + time.Second)
			if _, total := r.link.Connections(); total != 1 || s.Stats().Subscribers != 1 {
				r.Errorf("an idle hour took %d connections, and left %d", total, s.Stats().Subscribers)
			}
			r.link.Discard(dir)
			bound := silence
			if dir == relay.Up {
				bound *= 2 // it hears the master until that gives up
			}
			if _, err := sub.Next(r.within(bound)); retry.Classify(err) != retry.Transient || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), addr) {
				r.Errorf("got %v", err)
			}
			time.Sleep(2 * silence)
			if s.Stats().Subscribers != 0 {
				r.Error("the server keeps the dead subscriber")
			}
		}, "zeromq", "ws")
	}
}

func TestQuietTCPSubscriptionIsReplaced(t *testing.T) {
	inMemory(t, protocols["tcp"], func(r *rig) {
		s, addr := r.publisher(transport.PublishConfig{OnPresence: func(_ string, present bool) {
			if !present && r.Context().Err() == nil {
				r.Error("the minion was absent for a moment")
			}
		}})
		sub := r.subscriber(addr, "a")
		time.Sleep(10*time.Minute + 7*time.Second)
		r.link.Discard(relay.Down)
		r.publish(s, []byte("lost"), "a")
		synctest.Wait()
		r.link.Heal()
		time.Sleep(silence)
		r.publish(s, []byte("heard"), "a")
		r.expectNext(sub, []byte("heard"))
	})
}

func TestRequestsRecoverFromAMuteLink(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		_, addr := r.responder(echo)
		c := r.requester(addr)
		r.expectEcho(c, filled(1))
		r.link.Discard(relay.Both)
		_, err := c.Do(r.within(silence+time.Second), filled(2))
		if retry.Classify(err) != retry.Unknown || errors.Is(err, transport.ErrSilent) != (r.protocol() == "zeromq") {
			r.Errorf("got %v", err)
		}
		r.link.Heal()
		r.expectEcho(c, filled(3))
	})
}

func TestLateReplyIsNeverTakenForAnother(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		_, addr := r.responder(echo)
		c := r.requester(addr)
		r.expectEcho(c, filled(1))
		r.link.Delay(relay.Down, 6*time.Second)
		if _, err := c.Do(r.within(5*time.Second), filled(2)); !errors.Is(err, context.DeadlineExceeded) || retry.Classify(err) != retry.Unknown {
			r.Errorf("got %v", err)
		}
		r.expectEcho(c, filled(3))
		r.expectEcho(c, filled(4))
	})
}

func TestEveryRedialResolvesAfresh(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		var current string
		dial := r.client.Dial
		r.client.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr != "master.test:4506" {
				r.Errorf("dialed %q", addr)
			}
			return dial(ctx, network, current)
		}
		c := r.requester("master.test:4506")
		for range 2 {
			var s *transport.RequestServer
			s, current = r.responder(echo)
			r.link.Cut()
			synctest.Wait()
			if r.expectEcho(c, filled(1)); s.Connections() != 1 {
				r.Error("the request went to the old address")
			}
		}
	})
}

func TestFrozenSubscriberIsEvicted(t *testing.T) {
	for name, queueBytes := range map[string]int{"for its backlog": 1 << 20, "for its silence": 0} {
		t.Run(name, func(t *testing.T) {
			eachInMemory(t, func(r *rig) {
				r.server.Limits.QueueBytes = queueBytes
				s, addr := r.publisher(transport.PublishConfig{})
				healthy := r.subscriber(addr, "a")
				var frozen relay.Link
				defer frozen.Close()
				r.client.Dial = frozen.Dialer(r.client.Dial)
				r.subscriber(addr, "b")
				frozen.Stall(relay.Both)
				for i := range 40 {
					r.publish(s, filled(100<<10+i))
					r.expectNext(healthy, filled(100<<10+i))
				}
				if queueBytes == 0 {
					time.Sleep(silence + time.Second)
				}
				if synctest.Wait(); s.Stats().Evicted != 1 {
					r.Errorf("%+v", s.Stats())
				}
			})
		})
	}
}

// Like Salt's minion, the subscriber here asks for no answers, and does nothing at all while it is busy.
func TestBusySubscriberOfSaltsIsKeptForHalfAnHour(t *testing.T) {
	for name, c := range map[string]struct {
		protocol, start string
		size            int
	}{
		"mute on ws":     {"ws", string(opening("ws")), 1},
		"stalled on ws":  {"ws", string(opening("ws")), 4 << 20},
		"stalled on tcp": {"tcp", tcpStart + string(payload.Text("a")), 4 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, protocols[c.protocol], func(r *rig) {
				s, addr := r.publisher(transport.PublishConfig{})
				must(r.dial(addr).Write([]byte(c.start)))
				synctest.Wait()
				r.publish(s, filled(c.size), "a")
				time.Sleep(29 * silence)
				before := s.Stats()
				if time.Sleep(2 * silence); before.Subscribers != 1 || s.Stats().Evicted != 1 {
					r.Errorf("%+v, and later %+v", before, s.Stats())
				}
			})
		})
	}
}

func TestEndlessSilenceEndsNoLink(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.server.Limits = transport.Limits{Silence: math.MaxInt64, Heartbeat: time.Second}
		r.client.Limits = r.server.Limits
		s, addr := r.responder(echo)
		r.expectEcho(r.requester(addr), filled(1))
		if time.Sleep(silence); s.Connections() != 1 {
			r.Errorf("%d connections", s.Connections())
		}
	})
}

func TestAbandonedWSConnectionsAreClosed(t *testing.T) {
	inMemory(t, protocols["ws"], func(r *rig) {
		s, addr := r.responder(echo)
		must(r.dial(addr).Write(opening("ws")))
		time.Sleep(silence)
		before := s.Connections()
		if time.Sleep(2 * silence); before != 1 || s.Connections() != 0 {
			r.Errorf("%d connections, and later %d", before, s.Connections())
		}
	})
}

func TestBadTLSHandshakes(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.secure(true)
		s, addr := r.responder(echo)
		good, goodTLS := r.requester(addr), r.client.TLS
		r.expectEcho(good, filled(1))
		stranger, strangers := selfSigned()
		for name, spoil := range map[string]func(){
			"no TLS":             func() { r.client.TLS = nil },
			"unknown authority":  func() { r.client.TLS.RootCAs = strangers },
			"wrong name":         func() { r.client.TLS.ServerName = "other.test" },
			"no certificate":     func() { r.client.TLS.Certificates = nil },
			"a false":            func() { r.client.TLS.Certificates = []tls.Certificate{stranger} },
			"stalled":            func() { r.link.Stall(relay.Down) },
			"aborted in between": func() { r.link.Delay(relay.Up, 2*time.Second); time.AfterFunc(3*time.Second, r.link.Cut) },
		} {
			r.client.TLS = goodTLS.Clone()
			spoil()
			start := time.Now()
			_, err := r.requester(addr).Do(r.Context(), filled(100))
			if e, ok := errors.AsType[*transport.Error](err); !ok || e.Peer != addr || time.Since(start) > handshakeTimeout {
				r.Errorf("%s: %v after %v", name, err, time.Since(start))
			}
			r.link.Heal()
			r.expectEcho(good, filled(1))
		}
		r.dial(addr)
		if time.Sleep(handshakeTimeout + time.Second); s.Connections() > 1 {
			r.Errorf("%d connections remain", s.Connections())
		}
	}, "tcp", "ws")
}

func TestFailedConnectsLeaveNothingBehind(t *testing.T) {
	// Where there is no /dev/fd, only goroutines are counted.
	usage := func() (goroutines, descriptors int) {
		open, _ := os.ReadDir("/dev/fd")
		return runtime.NumGoroutine(), len(open)
	}
	for name, wrong := range map[string]string{"zeromq": "ws", "tcp": "zeromq", "ws": "tcp"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, protocols[name])
			_, addr := r.responder(echo)
			r.expectEcho(r.requester(addr), filled(1)) // so the server has all that it needs for itself
			refusing := must(relay.Listen(addr))
			defer refusing.Close()
			refusing.Refuse()
			clients := []*transport.RequestClient{r.requester(refusing.Addr())}
			r.client.Protocol = protocols[wrong]
			clients = append(clients, r.requester(addr))
			goroutines, descriptors := usage()
			for i := range 1000 {
				if _, err := clients[i%2].Do(r.Context(), filled(1)); err == nil {
					t.Fatal("a request succeeded")
				}
			}
			r.await("the baseline", func() bool {
				g, d := usage()
				return g <= goroutines && d <= descriptors
			})
		})
	}
}

package transport_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/transport"
)

// elsewhere makes connections come from another host while away is set.
type elsewhere struct {
	net.Listener
	away *atomic.Bool
}

type foreign struct{ net.Conn }

func (foreign) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)} }

func (l elsewhere) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && l.away.Load() {
		conn = foreign{conn}
	}
	return conn, err
}

// knownSubscriber is a minion that has made a request. Later connections come from another host.
func (r *rig) knownSubscriber() (s *transport.PublishServer, addr string, sub *transport.Subscription, away *atomic.Bool) {
	r.direct()
	listen, away := r.listen, new(atomic.Bool)
	r.listen = func() (net.Listener, error) { return elsewhere{must(listen()), away}, nil }
	r.server.Hosts = new(transport.Hosts)
	_, requests := r.responder(trusting)
	s, addr = r.publisher(transport.PublishConfig{})
	sub = r.subscriber(addr, "a")
	r.expectEcho(r.requester(requests), filled(1))
	away.Store(true)
	return s, addr, sub, away
}

// lurk subscribes without proving anything, and never reads.
func (r *rig) lurk(addr string) {
	hello := string(opening(r.protocol()))
	if r.protocol() == "zeromq" {
		hello = strings.Replace(hello, "REQ", "SUB", 1) + "\x00\x01\x01"
	}
	_, _ = io.WriteString(r.dial(addr), hello)
	synctest.Wait()
}

func TestAnonymousSubscribersCannotFillThePublishPort(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.server.Limits.MaxConnections = 10
		s, addr, known, away := r.knownSubscriber()
		for range 30 {
			r.lurk(addr)
		}
		away.Store(false)
		late := r.subscriber(addr, "b")
		r.publish(s, filled(1))
		r.expectNext(known, filled(1))
		r.expectNext(late, filled(1))
	})
}

func TestStrangersQueuesShareABudget(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		const strangers, jobs = 10, 3000
		r.server.Limits.UntrustedBytes = 1 << 10
		r.client.Limits.QueueBytes = 1 // so the known subscriber's jobs wait on the server too
		s, addr, known, _ := r.knownSubscriber()
		for range strangers {
			r.lurk(addr)
		}
		for range jobs {
			r.publish(s, filled(500))
		}
		synctest.Wait()
		if stats := s.Stats(); stats.Evicted != strangers {
			r.Errorf("%+v", stats)
		}
		for range jobs {
			r.expectNext(known, filled(500))
		}
	})
}

func TestOneMinionCannotFillTheRequestPort(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.server.Limits.MaxConnections = 40
		_, addr := r.responder(trusting)
		for range 60 {
			r.expectEcho(r.requester(addr), filled(1))
		}
	})
}

// send writes a request's frame, without the opening.
func (r *rig) send(conn net.Conn, size int) {
	frame := strings.TrimPrefix(announce(r.protocol(), uint32(size)), string(opening(r.protocol())))
	must(conn.Write(append([]byte(frame), make([]byte, size)...)))
}

func TestAStrangerHasFewRequestsInHand(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		var active atomic.Int32
		_, addr := r.responder(func(ctx context.Context, _ *transport.Peer, _ []byte) ([]byte, error) {
			active.Add(1)
			<-ctx.Done()
			return nil, ctx.Err()
		})
		conn := r.dial(addr)
		must(conn.Write(opening(r.protocol())))
		for range 20 {
			r.send(conn, 1)
		}
		if synctest.Wait(); active.Load() != 2 {
			r.Errorf("%d requests are being handled", active.Load())
		}
	}, "zeromq", "tcp")
}

func TestAStrangerCannotKeepTheBudgetByReadingSlowly(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.direct()
		r.server.Limits.UntrustedBytes = 1 << 10
		_, addr := r.responder(echo)
		conn := r.dial(addr)
		must(conn.Write(opening(r.protocol())))
		r.send(conn, 2<<20)
		go func() {
			for ; r.Context().Err() == nil; pause(r.Context(), 10*time.Second) {
				_, _ = io.CopyN(io.Discard, conn, 64<<10)
			}
		}()
		synctest.Wait()
		r.expectEcho(r.requester(addr), filled(100<<10))
	})
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

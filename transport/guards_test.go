package transport_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/transport"
)

const (
	zmtpGreeting = "\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x01NULL"
	tcpStart     = "\x82\xa4head\x80\xa4body"
)

func greeting() string { return zmtpGreeting + strings.Repeat("\x00", 64-len(zmtpGreeting)) }

// opening returns what a requester sends before its first message.
func opening(protocol string) []byte {
	return []byte(map[string]string{
		"zeromq": greeting() + "\x04\x19\x05READY\x0bSocket-Type\x00\x00\x00\x03REQ",
		"ws":     "GET / HTTP/1.1\r\nupgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a\r\n\r\n",
	}[protocol])
}

// announce returns an opening and the start of a message of size bytes.
func announce(protocol string, size uint32) string {
	length := string(binary.BigEndian.AppendUint32(nil, size))
	return string(opening(protocol)) + map[string]string{
		"zeromq": "\x01\x00\x02\x00\x00\x00\x00" + length,
		"tcp":    tcpStart + "\xc6" + length,
		"ws":     "\x82\xff\x00\x00\x00\x00" + length + "\x00\x00\x00\x00",
	}[protocol]
}

func badStreams(protocol string) map[string]error {
	open := string(opening(protocol))
	streams := map[string]error{announce(protocol, 1<<31): transport.ErrTooLarge, announce(protocol, 100) + "half": transport.ErrSilent}
	for _, stream := range map[string][]string{
		"zeromq": {
			"GET /", greeting() + "\x06\x40\x00\x00\x00\x00\x00\x00\x00", greeting() + "\x04\x08\x05READY\x01a",
			greeting() + "\x04\x06\x05READY", greeting() + "\x04\x19\x05READY\x0bSocket-Type\x00\x00\x00\x03PUB",
			open + "\x80\x00", open + "\x04\x01\x09", open + strings.Repeat("\x01\x00", 1000),
		},
		"tcp": {"\xc1", "GET /", "\x80", tcpStart + strings.Repeat("\x91", 600)},
		"ws": {
			"\x82", "GET / HTTP/1.1\r\n\r\n", "GET /" + strings.Repeat("a", 9000),
			open + "\x82\x00", open + "\xc2\x80", open + "\x89\xfe", open + "\x80\x80\x00\x00\x00\x00",
		},
	}[protocol] {
		streams[stream] = transport.ErrProtocol
	}
	return streams
}

func TestBadPeersCostOnlyTheirConnection(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		_, addr := r.responder(echo)
		c := r.requester(addr)
		for stream, want := range badStreams(r.protocol()) {
			conn := r.dial(addr)
			must(io.WriteString(conn, stream))
			r.expectEcho(c, filled(1))
			_ = conn.SetReadDeadline(time.Now().Add(silence + time.Second))
			_, err := io.Copy(io.Discard, conn)
			synctest.Wait()
			if logged := r.log.about(conn.LocalAddr()); err != nil || !strings.Contains(logged, want.Error()) {
				r.Errorf("%.120q: %v; logged %q", stream, err, logged)
			}
		}
	})
}

func liveBytes() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}

func trusting(_ context.Context, peer *transport.Peer, msg []byte) ([]byte, error) {
	peer.Trust("known")
	return msg, nil
}

// direct takes the fault link out of a rig in memory, for its buffers are large.
func (r *rig) direct() {
	network := new(memnet.Network)
	r.listen = func() (net.Listener, error) { return network.Listen("127.0.0.1:0") }
	r.client.Dial = network.Dial
}

func TestStrangersShareABudget(t *testing.T) {
	const strangers, sent, budget = 40, 4 << 20, 4 << 20
	eachInMemory(t, func(r *rig) {
		r.direct()
		r.server.Limits.UntrustedBytes = budget
		_, addr := r.responder(trusting)
		known := r.requester(addr)
		r.expectEcho(known, filled(1))
		stream := append([]byte(announce(r.protocol(), sent+1)), make([]byte, sent)...)
		before := liveBytes()
		for range strangers {
			conn := r.dial(addr)
			go func() { _, _ = conn.Write(stream) }()
		}
		synctest.Wait()
		// One stranger may overdraw, and the network's own buffers count too.
		if grown, bound := liveBytes()-before, budget+2*sent+strangers*(2*memnet.Buffer+64<<10); grown > bound {
			r.Errorf("memory grew by %d bytes, over %d", grown, bound)
		}
		start := time.Now()
		r.expectEcho(known, filled(1<<20))
		r.expectEcho(r.requester(addr), filled(2000))
		if waited := time.Since(start); waited > 0 {
			r.Errorf("a minion and a sign-in waited for %v", waited)
		}
	})
}

func TestLargeFirstRequestsTakeTurns(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.server.Limits.UntrustedBytes = 100 << 10
		_, addr := r.responder(echo)
		c, done := r.requester(addr), make(chan bool)
		for range 8 {
			go func() { r.expectEcho(c, filled(300<<10)); done <- true }()
		}
		for range 8 {
			<-done
		}
	})
}

func TestStrangersDisplaceOnlyStrangers(t *testing.T) {
	eachInMemory(t, func(r *rig) {
		r.server.Limits.MaxConnections = 10
		s, addr := r.responder(trusting)
		known := r.requester(addr)
		r.expectEcho(known, filled(1))
		for range 100 {
			r.dial(addr)
		}
		synctest.Wait()
		r.expectEcho(known, filled(1))
		r.expectEcho(r.requester(addr), filled(1))
		if _, total := r.link.Connections(); total != 102 || s.Connections() > 10 {
			r.Errorf("%d connections were made, and %d are open", total, s.Connections())
		}
	})
}

// fuzzProtocol feeds a stream to each of the four roles. None may panic, hang
// or leave a goroutine.
func fuzzProtocol(f *testing.F, name string) {
	for stream := range badStreams(name) {
		f.Add([]byte(stream))
	}
	for _, c := range loadFrames(f).Captures {
		if c.Transport == name {
			f.Add(c.Request.join("minion_greeting", "minion_ready", "minion_http", "sign_in", "request"))
			f.Add(c.Request.join("master_greeting", "master_ready", "master_http", "reply"))
			f.Add(c.Publish.join("minion_greeting", "minion_ready", "minion_http", "subscribe", "subscriber_id", "pong"))
			f.Add(c.Publish.join("master_greeting", "master_ready", "master_http", "ping", "publish"))
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		inMemory(t, protocols[name], func(r *rig) {
			_, requests := r.responder(echo)
			s, publishes := r.publisher(transport.PublishConfig{})
			_, _ = r.dial(requests).Write(stream)
			_, _ = r.dial(publishes).Write(stream)
			synctest.Wait()
			r.expectEcho(r.requester(requests), filled(1))
			sub := r.subscriber(publishes, "a")
			r.publish(s, filled(1))
			r.expectNext(sub, filled(1))

			master := r.scriptedMaster(stream)
			_, _ = r.requester(master).Do(r.within(time.Second), filled(1))
			_, _ = r.trySubscribe(master, "a")
		})
	})
}

func FuzzZeroMQ(f *testing.F) { fuzzProtocol(f, "zeromq") }
func FuzzTCP(f *testing.F)    { fuzzProtocol(f, "tcp") }
func FuzzWS(f *testing.F)     { fuzzProtocol(f, "ws") }

package event

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// saltBus is a daemon that, like Salt's, ignores a writer with the wrong framing.
type saltBus struct {
	pub, pull Framing
	ln        Listeners

	mu             sync.Mutex
	conns, readers []net.Conn
}

func (f *fixture) saltBus(pub, pull Framing) *saltBus {
	d := &saltBus{pub: pub, pull: pull, ln: f.listen()}
	go d.accept(d.ln.Pub, func(c net.Conn) { d.readers = append(d.readers, c) })
	go d.accept(d.ln.Pull, func(c net.Conn) { go d.copy(c) })
	f.t.Cleanup(d.kill)
	return d
}

func (d *saltBus) accept(ln net.Listener, use func(net.Conn)) {
	for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
		d.mu.Lock()
		d.conns = append(d.conns, conn)
		use(conn)
		d.mu.Unlock()
	}
}

// copy takes each read for one frame, which holds while writers wait for their events.
func (d *saltBus) copy(writer net.Conn) {
	buf := make([]byte, 4096)
	for n, err := writer.Read(buf); err == nil; n, err = writer.Read(buf) {
		frame := buf[:n]
		if prefixed := frame[0] == 0; prefixed != (d.pull == Prefixed) {
			continue
		} else if prefixed {
			frame = frame[prefixSize:]
		}
		if d.pub == Prefixed {
			frame = append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
		}
		d.send(frame)
	}
}

func (d *saltBus) send(frame []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, reader := range d.readers {
		_, _ = reader.Write(frame)
	}
}

func (d *saltBus) kill() {
	d.ln.Close()
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.conns {
		conn.Close()
	}
}

func TestClientFollowsUpgradesThroughEveryDialect(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		daemon := f.saltBus(Bare, Bare)
		c := f.client(ClientConfig{})
		sub := subscribe(t, c)
		roundTrip(t, c, sub, "first")
		for _, dialect := range [][2]Framing{{Prefixed, Prefixed}, {Bare, Prefixed}, {Bare, Bare}} {
			daemon.send(daemon.pub.append(nil, benchEvent)[:40])
			daemon.kill()
			time.Sleep(time.Minute)
			daemon = f.saltBus(dialect[0], dialect[1])
			if gap := nextGap(t, sub); !errors.Is(gap.Cause, io.ErrUnexpectedEOF) || !strings.Contains(gap.Error(), f.addr.Pub) {
				t.Errorf("gap: %v", gap)
			}
			roundTrip(t, c, sub, fmt.Sprint(dialect))
		}
	})
}

func TestSubscribersShareOneConnectionAndSeeNoProbes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		server, _ := f.serve(ServerConfig{Framing: Prefixed})
		c := f.client(ClientConfig{})
		subs := []*Subscription{subscribe(t, f.bus), subscribe(t, c), subscribe(t, c, "a*"), subscribe(t, c, "b", "ab")}
		fire(t, c, Event{Tag: "ab"})
		for _, sub := range subs {
			if e := next(t, sub); e.Tag != "ab" {
				t.Errorf("got %q", e.Tag)
			}
		}
		synctest.Wait()
		if stats := server.Stats(); stats.Readers != 1 || stats.Writers != 1 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestManyEventsAreFiredInOrderOrNotAtAll(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.serve(ServerConfig{})
		c, sub := f.client(ClientConfig{}), subscribe(t, f.bus, "n*")
		var events []Event
		for i := range 300 { // more than one write takes
			events = append(events, Event{Tag: fmt.Sprint("n", i), Data: new(payload.Builder).Text("text", strings.Repeat("x", 10*i)).Build()})
		}
		if err := c.FireAll(t.Context(), Event{Tag: "never"}, Event{Tag: "a\n\nb"}); !errors.Is(err, ErrInvalid) {
			t.Errorf("with an invalid tag: %v", err)
		}
		if err := c.FireAll(t.Context(), events...); err != nil {
			t.Fatal(err)
		}
		for i, want := range events {
			if e := next(t, sub); e.Tag != want.Tag || e.Data.Get("text").Len() != 10*i {
				t.Fatalf("got %q, want %q", e.Tag, want.Tag)
			}
		}
	})
}

func TestUndecodableEventsAreSkipped(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		daemon := f.saltBus(Bare, Bare)
		sub := subscribe(t, f.client(ClientConfig{}))
		synctest.Wait()
		for _, body := range []string{"", "no data", "a\n\n\xc1", "a\n\n\x90", "a\n\n\x81\x01" + strings.Repeat("\x91", 600) + "\x01"} {
			daemon.send(payload.AppendBytes([]byte(envelopeStart), []byte(body)))
		}
		daemon.send([]byte("\x81\xa4body\x01"))
		daemon.send(Bare.append(nil, benchEvent))
		expectSame(t, next(t, sub), benchEvent)

		daemon.send([]byte{0xc1}) // a broken envelope costs the connection
		_ = nextGap(t, sub)
	})
}

func TestUnreachableBus(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.client(ClientConfig{Retry: retry.Policy{Backoff: func() backoff.BackOff {
			return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Second), 3)
		}}})
		_, subErr := c.Subscribe(t.Context())
		for _, err := range []error{subErr, c.Fire(t.Context(), benchEvent)} {
			if !errors.Is(err, syscall.ECONNREFUSED) || retry.Classify(err) != retry.Transient {
				t.Errorf("without a daemon: %v", err)
			}
		}

		daemon := f.saltBus(Bare, Bare)
		sub := subscribe(t, c)
		daemon.kill()
		if _, err := tryNext(t, sub); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("after the policy gave up: %v", err)
		}

		f.saltBus(Bare, Prefixed)
		sub = subscribe(t, c)
		roundTrip(t, c, sub, "again")
		c.Close()
		if _, err := sub.Next(t.Context()); !errors.Is(err, ErrClosed) || !errors.Is(c.Fire(t.Context(), benchEvent), ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestSilenceIsNoAnswerToAProbe(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		defer f.listen().Close()
		if err := f.client(ClientConfig{}).Fire(t.Context(), benchEvent); err == nil || !strings.Contains(err.Error(), "no probe came back") {
			t.Errorf("got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.client(ClientConfig{}).Fire(ctx, benchEvent); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		fire(t, f.client(ClientConfig{Framing: Bare}), benchEvent)
	})
}

func TestStalledReaderIsCutOffAndOthersGetAll(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		server, _ := f.serve(ServerConfig{Limits: transport.Limits{QueueBytes: 1 << 20}})
		f.dial(f.addr.Pub)
		sub := subscribe(t, f.client(ClientConfig{}))
		synctest.Wait()
		for burst := range 100 {
			for i := range 1000 {
				fire(t, f.bus, Event{Tag: fmt.Sprint(burst, i)})
			}
			for i := range 1000 {
				if e := must(sub.Next(t.Context())); e.Tag != fmt.Sprint(burst, i) {
					t.Fatalf("got %q in place %d %d", e.Tag, burst, i)
				}
			}
		}
		synctest.Wait()
		if stats := server.Stats(); stats.Evicted != 1 || stats.Readers != 1 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestGapInTheBusReachesSocketReaders(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.serve(ServerConfig{})
		c := f.client(ClientConfig{})
		sub := subscribe(t, c)
		synctest.Wait()
		f.bus.Gap(errors.New("the cluster was away"))
		_ = nextGap(t, sub)
		synctest.Wait()
		roundTrip(t, c, sub, "after")
	})
}

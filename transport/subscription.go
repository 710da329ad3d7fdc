package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/stream"
	"github.com/saltwire/saltwire/retry"
)

// helloGrace is how long a subscriber waits for an answer to its hello. A
// PublishServer answers at once. Salt never does, and this is its time to check
// the hello.
const helloGrace = time.Second

// SubscribeConfig configures a Subscription.
type SubscribeConfig struct {
	ClientConfig
	// ID is the minion's id, by which filtered zeromq targets it.
	ID string
	// Syndic asks a filtering master for the syndics' copy of each publish.
	Syndic bool
	// Hello returns the message with which a tcp subscriber names itself. It is
	// called for every new connection, and not on other protocols. If it is nil
	// the subscriber stays anonymous and misses targeted publishes.
	Hello func(ctx context.Context) ([]byte, error)
}

// Subscription is a minion's end of the publish port.
//
// On zeromq and ws it pings, and fails within Limits.Silence if the master is
// mute. On tcp, which has no ping, it replaces a connection that has been quiet
// for that long. The two connections overlap, so a publish can come twice.
// The ws master of Salt 3007 answers no pings either; there TCP keepalive finds
// a dead link, and a quiet one is replaced after 30 times Limits.Silence.
type Subscription struct {
	dialer dialer
	config SubscribeConfig
	ctx    context.Context // ends with the subscription, and its cause says why
	cancel context.CancelCauseFunc
	group  crew
	filled chan struct{} // wakes Next
	room   chan struct{} // wakes a reader that found the queue full

	mu      sync.Mutex
	queue   [][]byte
	backlog backlog
}

// feed is one of a subscription's connections.
type feed struct {
	link  *link
	pongs chan struct{}
	stale chan struct{} // it has been quiet for too long
}

// Subscribe connects to the publish port at addr, a host and a port, and
// returns once the master has the subscription. Salt's tcp master never says
// so; it is given one second. On tcp without a Hello nothing can be asked, so the
// first publishes may be missed. The subscription outlives ctx.
//
// An error is an [*Error], or wraps the one that cfg.Hello returned.
func Subscribe(ctx context.Context, addr string, cfg SubscribeConfig) (*Subscription, error) {
	d, err := newDialer(addr, cfg.ClientConfig)
	if err != nil {
		return nil, retry.Mark(err, retry.Permanent)
	}
	s := &Subscription{dialer: d, config: cfg, filled: make(chan struct{}, 1), room: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	f, err := s.open(ctx)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.group.Go(func() { s.cancel(s.follow(f)) })
	return s, nil
}

// Next returns the next publish, without the protocol's wrapping. The caller
// owns it. When the link is lost, Next returns what had arrived and then an
// [*Error] for good; subscribe again. If ctx ends first, Next returns its error
// and the subscription goes on.
func (s *Subscription) Next(ctx context.Context) ([]byte, error) {
	for ctx.Err() == nil {
		ended := s.ctx.Err() != nil
		if msg, ok := s.pop(); ok {
			return msg, nil
		}
		if ended {
			return nil, context.Cause(s.ctx)
		}
		select {
		case <-s.filled:
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// Publishes yields what Next returns, up to its first error.
func (s *Subscription) Publishes(ctx context.Context) iter.Seq2[[]byte, error] {
	return stream.Of(ctx, s.Next)
}

// Buffered reports whether Next would return without waiting.
func (s *Subscription) Buffered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) > 0 || s.ctx.Err() != nil
}

// Close ends the subscription, drops what is queued and waits for its
// goroutines. It always returns nil.
func (s *Subscription) Close() error {
	s.cancel(s.fail(opReceive, ErrClosed))
	s.group.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, s.backlog = nil, backlog{}
	return nil
}

func (s *Subscription) fail(op string, err error) error {
	return &Error{Op: op, Peer: s.dialer.addr, Err: err}
}

// follow keeps a working connection, and returns when it cannot.
func (s *Subscription) follow(f *feed) error {
	for {
		select {
		case <-s.ctx.Done():
			f.link.close(ErrClosed)
			return nil
		case <-f.link.ctx.Done():
			return s.fail(opReceive, f.link.err())
		case <-f.stale:
			s.dialer.log.Debug("replacing a quiet connection", "peer", s.dialer.addr)
			next, err := s.open(s.ctx)
			s.retire(f, err == nil)
			if err != nil {
				return err
			}
			f = next
		}
	}
}

// retire closes a replaced connection, after a last moment for publishes that
// were sent before the master knew the new one.
func (s *Subscription) retire(f *feed, linger bool) {
	if linger {
		select {
		case <-time.After(min(helloGrace, s.dialer.Heartbeat)):
		case <-s.ctx.Done():
		}
	}
	f.link.close(ErrClosed)
}

func (s *Subscription) open(ctx context.Context) (*feed, error) {
	var hello []byte
	if s.dialer.Hello && s.config.Hello != nil {
		var err error
		if hello, err = s.config.Hello(ctx); err != nil {
			return nil, fmt.Errorf("%s %s: %w", opSubscribe, s.dialer.addr, err)
		}
	}
	l, err := s.dialer.dial(ctx, End{Role: RoleSubscriber, ID: s.config.ID, Syndic: s.config.Syndic}, &s.group)
	if err != nil {
		return nil, s.fail(opSubscribe, err)
	}
	f := &feed{link: l, pongs: make(chan struct{}, 1), stale: make(chan struct{}, 1)}
	patience := l.Silence
	if l.Deaf {
		l.ping, patience = nil, longPatience*l.Silence // such a master never frees a replaced connection
	}
	l.onBeat = func() error {
		if l.ping == nil && !l.Local && l.outlasts(l.quiet, patience) {
			signal(f.stale)
		}
		return nil
	}
	s.group.Go(func() { l.close(s.receive(f)) })
	if err := f.confirm(ctx, hello); err != nil {
		l.close(err)
		return nil, s.fail(opSubscribe, err)
	}
	return f, nil
}

// confirm waits until the master has the subscription, as far as can be known.
func (f *feed) confirm(ctx context.Context, hello []byte) error {
	l := f.link
	switch {
	case hello != nil:
		err := f.roundTrip(ctx, slices.Concat(l.codec.Frame(hello, nil)), helloGrace)
		if errors.Is(err, errNoReply) {
			return nil
		} else if errors.Is(err, io.EOF) {
			return ErrUnidentified
		}
		return err
	case l.Deaf:
		if err := f.roundTrip(ctx, l.codec.Ping(), helloGrace); !errors.Is(err, errNoReply) {
			return err
		}
	case l.codec.Ping() != nil:
		// libzmq answers a ping before it passes on a subscription that came
		// in the same read, so only a second answer proves anything.
		for range 2 {
			if err := f.roundTrip(ctx, l.codec.Ping(), l.HandshakeTimeout); errors.Is(err, errNoReply) {
				return fmt.Errorf("no answer to a ping: %w", os.ErrDeadlineExceeded)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *feed) roundTrip(ctx context.Context, frame []byte, timeout time.Duration) error {
	f.link.enqueue(nil, frame)
	select {
	case <-f.pongs:
		return nil
	case <-time.After(timeout):
		return errNoReply
	case <-f.link.ctx.Done():
		return f.link.err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Subscription) receive(f *feed) error {
	for {
		m, _, err := f.link.read()
		if err != nil {
			return err
		}
		if m.Kind == KindPong {
			f.link.ping = f.link.codec.Ping()
			signal(f.pongs)
		}
		if m.Kind != KindData {
			continue
		}
		for !s.push(m.Body) {
			signal(f.pongs) // a full queue is proof of a subscription too
			if err := f.link.pause(s.room); err != nil {
				return err
			}
		}
	}
}

func (s *Subscription) push(msg []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog.over(s.dialer.QueueBytes) {
		return false
	}
	s.queue = append(s.queue, msg)
	s.backlog.add(len(msg))
	signal(s.filled)
	return true
}

func (s *Subscription) pop() ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil, false
	}
	msg := s.queue[0]
	s.queue[0], s.queue = nil, s.queue[1:]
	s.backlog.remove(len(msg))
	signal(s.room)
	if len(s.queue) > 0 {
		signal(s.filled)
	} else {
		s.queue = nil
	}
	return msg, true
}

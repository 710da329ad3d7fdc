package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// RequestClient is a minion's or a client's end of the request port. It is safe
// for concurrent use.
//
// Each connection carries one request at a time and is closed if that request
// is abandoned, so a late reply can never be taken for another's.
type RequestClient struct {
	dialer dialer
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	group  crew

	mu    sync.Mutex
	conns []*requester             // oldest first
	lanes map[string]chan struct{} // each has one entry for each of its requests under way
}

// requester is one pooled connection. The client's lock guards its fields.
type requester struct {
	link    *link
	replies chan []byte
	busy    bool // a call has the connection
	awaits  bool // and its reply has not come yet
	used    bool // since the last heartbeat
	idle    time.Duration
}

// NewRequestClient returns a client of the server at addr, a host and a port.
// It dials when it is first used.
func NewRequestClient(addr string, cfg ClientConfig) (*RequestClient, error) {
	d, err := newDialer(addr, cfg)
	if err != nil {
		return nil, err
	}
	c := &RequestClient{dialer: d, lanes: map[string]chan struct{}{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Do sends msg, at most once, and returns the reply. Every error is an
// [*Error]. A server may choose not to reply, and only zeromq can tell a slow
// server from a lost one, so ctx should have a deadline.
func (c *RequestClient) Do(ctx context.Context, msg []byte) ([]byte, error) {
	return c.DoIn(ctx, "", msg)
}

// DoIn is [RequestClient.Do] for one of a few kinds of request, which lane names.
// Each kind has [Limits.Pool] places of its own, so requests that a server leaves
// unanswered hold up only their own kind. All kinds share the idle connections.
func (c *RequestClient) DoIn(ctx context.Context, lane string, msg []byte) ([]byte, error) {
	reply, sent, err := c.do(ctx, c.places(lane), msg)
	if err == nil {
		return reply, nil
	}
	if c.ctx.Err() != nil {
		err = ErrClosed
	} else if sent && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrSilent)) {
		c.closeUnused() // they took the same path
	}
	return nil, &Error{Op: opRequest, Peer: c.dialer.addr, Sent: sent, Err: err}
}

func (c *RequestClient) places(lane string) chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lanes[lane] == nil {
		c.lanes[lane] = make(chan struct{}, c.dialer.Pool)
	}
	return c.lanes[lane]
}

func (c *RequestClient) do(ctx context.Context, places chan struct{}, msg []byte) (reply []byte, sent bool, err error) {
	if err := c.dialer.checkSize(msg); err != nil {
		return nil, false, err
	}
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	case <-c.ctx.Done():
		return nil, false, ErrClosed
	}
	for ctx.Err() == nil {
		r := c.take()
		pooled := r != nil
		if !pooled {
			if r, err = c.connect(ctx); err != nil {
				return nil, false, err
			}
		}
		reply, sent, err = r.exchange(ctx, msg)
		c.mu.Lock()
		r.busy, r.awaits, r.used = false, false, true
		c.mu.Unlock()
		if sent || !pooled {
			return reply, sent, err
		}
	}
	return nil, false, ctx.Err()
}

// exchange leaves the link closed unless it is fit for another request.
func (r *requester) exchange(ctx context.Context, msg []byte) (reply []byte, sent bool, err error) {
	l := r.link
	if ctx.Done() != nil {
		stop := context.AfterFunc(ctx, func() { l.close(ctx.Err()) })
		defer func() {
			if !stop() {
				l.close(ctx.Err())
			}
		}()
	}
	if sent, err := l.write(l.codec.Frame(msg, nil)); err != nil || l.OneWay {
		return nil, sent, err
	}
	reply, ok := <-r.replies
	if !ok {
		return nil, true, l.err()
	}
	return reply, true, nil
}

// take claims the oldest free connection, which lets the others go idle.
func (c *RequestClient) take() *requester {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.conns {
		if !r.busy && r.link.err() == nil {
			r.busy, r.awaits = true, !r.link.OneWay
			return r
		}
	}
	return nil
}

func (c *RequestClient) connect(ctx context.Context) (*requester, error) {
	if c.ctx.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	l, err := c.dialer.dial(ctx, End{Role: RoleRequester}, &c.group)
	if err != nil {
		return nil, err
	}
	r := &requester{link: l, replies: make(chan []byte, 1), busy: true, awaits: !l.OneWay}
	l.onBeat = func() error { return c.checkIdle(r) }

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		l.close(ErrClosed)
		return nil, ErrClosed
	}
	c.conns = append(c.conns, r)
	c.group.Go(func() {
		l.close(c.receive(r))
		close(r.replies)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.conns = slices.DeleteFunc(c.conns, func(o *requester) bool { return o == r })
	})
	return r, nil
}

func (c *RequestClient) receive(r *requester) error {
	for {
		m, _, err := r.link.read()
		if err != nil {
			return err
		}
		if m.Kind != KindData {
			continue
		}
		c.mu.Lock()
		awaited := r.awaits
		r.awaits = false
		c.mu.Unlock()
		if !awaited {
			return fmt.Errorf("%w: a reply without a request", ErrProtocol)
		}
		r.replies <- m.Body
	}
}

// checkIdle closes a connection that has been unused for Silence, unless it is
// the pool's first and pings show that it works.
func (c *RequestClient) checkIdle(r *requester) error {
	l := r.link
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.busy || r.used || l.Local || l.ping != nil && c.conns[0] == r {
		r.used, r.idle = false, 0
	} else if r.idle += l.Heartbeat; l.outlasts(r.idle, l.Silence) {
		r.busy = true
		return errIdle
	}
	return nil
}

func (c *RequestClient) closeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.conns {
		if !r.busy {
			r.link.close(errIdle)
		}
	}
}

// Close ends the requests under way with ErrClosed, and waits for the client's
// goroutines. It always returns nil.
func (c *RequestClient) Close() error {
	c.mu.Lock()
	c.cancel()
	for _, r := range c.conns {
		r.link.close(ErrClosed)
	}
	c.mu.Unlock()
	c.group.Wait()
	return nil
}

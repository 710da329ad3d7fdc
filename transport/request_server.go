package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/reply"
)

// A Handler answers one request. It owns msg, and may block. Its context ends
// with the connection; a request that has been read is handled even so.
//
// An error means that the peer gets no reply, which on ws takes closing the
// connection. A panic closes the connection and is logged.
type Handler func(ctx context.Context, peer *Peer, msg []byte) (reply []byte, err error)

// RequestServer is the master's end of the request port.
type RequestServer struct {
	acceptor *acceptor
	handler  Handler
}

// NewRequestServer returns a server that passes each request to h.
func NewRequestServer(h Handler, cfg ServerConfig) (*RequestServer, error) {
	if h == nil {
		return nil, errors.New("transport: the Handler is nil")
	}
	a, err := newAcceptor(cfg, RoleResponder)
	if err != nil {
		return nil, err
	}
	return &RequestServer{acceptor: a, handler: h}, nil
}

// Serve answers requests until ctx ends, and then returns nil. It closes ln,
// and waits for its connections and their handlers. One server can serve
// several listeners at once.
func (s *RequestServer) Serve(ctx context.Context, ln net.Listener) error {
	w := &workers{next: make(chan request)}
	defer w.stop()
	return s.acceptor.serve(ctx, ln, func(p *Peer) receiver {
		c := &responder{peer: p, handler: s.handler, workers: w}
		p.link.onBeat = c.checkIdle
		return c
	})
}

// Connections returns the number of open connections.
func (s *RequestServer) Connections() int { return s.acceptor.connections() }

// responder serves one connection.
type responder struct {
	peer    *Peer
	handler Handler
	workers *workers

	mu       sync.Mutex
	active   int
	backlog  backlog
	used     bool          // a request ended since the last heartbeat
	finished chan struct{} // wakes a reader that waits for room
	idle     time.Duration
}

type request struct {
	from      *responder
	body, tag []byte
	held      hold
	later     *reply.Later // set once its handler has put it off
}

func (c *responder) receive(m Message, held hold) error {
	if m.Kind != KindData {
		c.peer.account.release(held)
		return nil
	}
	if err := c.reserve(len(m.Body)); err != nil {
		c.peer.account.release(held)
		return err
	}
	c.workers.requests.Add(1)
	if r := (request{c, m.Body, m.Tag, held, nil}); c.peer.link.OneWay {
		r.handle()
	} else {
		c.workers.start(r)
	}
	return nil
}

func (*responder) end() {}

// reserve waits until the connection may have one more request in hand.
func (c *responder) reserve(size int) error {
	l := c.peer.link
	c.mu.Lock()
	for c.active >= l.Pipeline || c.active >= strangerPipeline && c.peer.account.limited() || c.backlog.over(l.QueueBytes) {
		if c.finished == nil {
			c.finished = make(chan struct{}, 1)
		}
		c.mu.Unlock()
		if err := l.pause(c.finished); err != nil {
			return err
		}
		c.mu.Lock()
	}
	c.active++
	c.backlog.add(size)
	c.mu.Unlock()
	return nil
}

func (r request) handle() {
	p := r.from.peer
	var later *reply.Later
	defer func() {
		if later == nil {
			r.finish()
		}
	}()
	defer p.contain()
	var answer []byte
	var err error
	if r.later != nil {
		answer, err = r.later.Finish()
	} else {
		answer, err = r.from.handler(p.link.ctx, p, r.body)
	}
	if later = reply.LaterOf(err); later != nil {
		r.putOff(later)
	} else {
		r.answer(answer, err)
	}
}

func (r request) putOff(later *reply.Later) {
	later.Wait(func() { r.from.workers.start(request{r.from, r.body, r.tag, r.held, later}) })
}

func (r request) answer(reply []byte, err error) {
	p, l := r.from.peer, r.from.peer.link
	lent := p.loanOf(reply)
	if lent == nil {
		lent = new(loan)
	}
	defer p.repay(lent)
	if err == nil {
		if err = l.checkSize(reply); err != nil {
			l.close(err)
		} else if lent.buffer == nil {
			err = p.reserve(&lent.held, len(reply))
		}
	}
	switch {
	case l.OneWay:
	case err == nil:
		r.send(reply, lent.held)
	case l.Serial:
		l.close(errNoReply)
	}
}

// send writes a reply. It and its request hold their share of the budget until it has left, so
// a peer that reads it too slowly is cut off: a stranger always, and any other if it is in the way.
func (r request) send(reply []byte, held hold) {
	p, l := r.from.peer, r.from.peer.link
	if stranger := p.account.limited(); stranger || held.pool != nil {
		sending, sent := context.WithCancel(context.Background())
		defer sent()
		var check func()
		check = func() {
			if sending.Err() == nil && (stranger || held.inTheWay()) {
				l.close(errSlow)
			} else if sending.Err() == nil {
				time.AfterFunc(l.Heartbeat, check)
			}
		}
		defer time.AfterFunc(l.Heartbeat+time.Duration(len(reply)/minRate)*time.Second, check).Stop()
	}
	_, _ = l.write(l.codec.Frame(reply, r.tag)) // a failure closes the link, and its reader reports it
}

func (r request) finish() {
	c := r.from
	defer c.workers.requests.Done()
	c.peer.account.release(r.held)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active--
	c.backlog.remove(len(r.body))
	c.used = true
	signal(c.finished)
}

// checkIdle ends unused connections that no ping would ever find dead. Salt's
// ws client leaves one behind for every request.
func (c *responder) checkIdle() error {
	l := c.peer.link
	c.mu.Lock()
	defer c.mu.Unlock()
	busy := c.used || c.active > 0 || l.in.partial
	c.used = false
	if busy || l.ping != nil || !l.Serial && !c.peer.account.limited() {
		c.idle = 0
	} else if c.idle += l.Heartbeat; c.idle >= l.Idle {
		return errIdle
	}
	return nil
}

// maxSpareWorkers bounds the goroutines that wait for a request.
const maxSpareWorkers = 32

// workers runs every request at once, on a spare goroutine if there is one,
// because a new goroutine would first have to grow its stack.
type workers struct {
	next     chan request
	spare    atomic.Int32
	group    sync.WaitGroup
	requests sync.WaitGroup // also those that wait without a goroutine
}

func (w *workers) start(r request) {
	select {
	case w.next <- r:
	default:
		w.group.Add(1)
		go w.work(r)
	}
}

func (w *workers) work(r request) {
	defer w.group.Done()
	for ok := true; ok; {
		r.handle()
		if ok = w.spare.Add(1) <= maxSpareWorkers; ok {
			r, ok = <-w.next
		}
		w.spare.Add(-1)
	}
}

func (w *workers) stop() {
	w.requests.Wait()
	close(w.next)
	w.group.Wait()
}

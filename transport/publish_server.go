package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// maxSubscriberMessage bounds what a subscriber may send: a topic or a hello.
const maxSubscriberMessage = 16 << 10

// PublishConfig configures a PublishServer.
type PublishConfig struct {
	ServerConfig
	// Identify checks the hello of a tcp subscriber and returns its id. If it
	// refuses, the connection is closed: a minion then signs in and comes back,
	// where it would otherwise miss every targeted job without knowing. If
	// Identify is nil, nobody is identified and everybody gets every publish.
	Identify func(msg []byte) (id string, ok bool)
	// OnPresence is told when an id gets its first connection or loses its last.
	// Calls come one at a time, in order, and may use the server.
	OnPresence func(id string, present bool)
	// OrderMasters sends targeted publishes to syndics too (Salt's order_masters),
	// which on tcp means that everybody does.
	OrderMasters bool
}

// PublishStats counts a PublishServer's work.
type PublishStats struct {
	Subscribers int    // connections that get publishes now
	Anonymous   int    // those of them on a protocol where subscribers have no names
	Published   uint64 // messages published
	Queued      uint64 // copies handed to subscribers' queues
	Evicted     uint64 // subscribers dropped for being too far behind or silent
}

// PublishServer is the master's end of the publish port. It is safe for
// concurrent use.
//
// It drops a subscriber that is Limits.QueueBytes behind, or mute or stalled for
// Limits.Silence. Salt's own minions on tcp and ws get 30 times as long, since they
// do not read while they are busy, and those of Salt 3007 may never come back.
// Any subscriber there counts as Salt's unless it pings or wants its hello answered.
type PublishServer struct {
	acceptor *acceptor
	config   PublishConfig
	presence chan struct{} // full while presence changes and is reported

	mu     sync.Mutex
	all    []*subscriber
	byID   map[string][]*subscriber
	topics topicIndex
	round  uint64 // counts deliveries that must reach nobody twice
	drawn  int    // sum of the subscribers'
	stats  PublishStats
}

// subscriber is one connection. The server's lock guards its fields.
type subscriber struct {
	server *PublishServer
	peer   *Peer
	link   *link
	drawn  int // what a stranger's queue cost beyond its allowance when it last grew
	index  int // in PublishServer.all, or -1
	id     string
	topics []string
	round  uint64
}

// NewPublishServer returns a server without subscribers.
func NewPublishServer(cfg PublishConfig) (*PublishServer, error) {
	a, err := newAcceptor(cfg.ServerConfig, RolePublisher)
	if err != nil {
		return nil, err
	}
	return &PublishServer{acceptor: a, config: cfg, presence: make(chan struct{}, 1), byID: map[string][]*subscriber{}}, nil
}

// Serve accepts subscribers until ctx ends, and then returns nil. It closes ln
// and its connections, and waits for its goroutines. One server can serve
// several listeners at once.
func (s *PublishServer) Serve(ctx context.Context, ln net.Listener) error {
	return s.acceptor.serve(ctx, ln, s.open)
}

// Publish queues msg for the subscribers and returns without waiting for any.
// They get messages in the order of the calls. It does not keep msg.
//
// No ids means everybody. Otherwise tcp and filtered zeromq send only to those
// ids; that saves bandwidth and is not access control.
func (s *PublishServer) Publish(msg []byte, ids []string) error {
	a := s.acceptor
	if err := a.checkSize(msg); err != nil {
		return &Error{Op: opPublish, Peer: a.protocol.Name() + " subscribers", Err: err}
	}
	pub := a.protocol.Publication(msg, ids, s.config.OrderMasters)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Published++
	s.round++
	switch {
	case len(pub.Topics) > 0:
		for _, topic := range pub.Topics {
			s.round++
			for sub := range s.topics.match(topic.Name) {
				s.deliver(sub, topic.Prefix, pub.Frame)
			}
		}
	case len(ids) > 0 && s.identifies() && !s.config.OrderMasters:
		for _, id := range ids {
			for _, sub := range s.byID[id] {
				s.deliver(sub, nil, pub.Frame)
			}
		}
	default:
		for _, sub := range s.all {
			s.deliver(sub, nil, pub.Frame)
		}
	}
	return nil
}

func (s *PublishServer) identifies() bool { return s.acceptor.Hello && s.config.Identify != nil }

func (s *PublishServer) deliver(sub *subscriber, prefix, frame []byte) {
	if sub.round != s.round {
		sub.round = s.round
		s.stats.Queued++
		s.charge(sub, sub.link.enqueue(prefix, frame))
	}
}

// charge bounds what strangers' queues cost together. Frames are shared, but a
// place in a queue is not.
func (s *PublishServer) charge(sub *subscriber, entries int) {
	drawn := 0
	if sub.peer.account.limited() {
		drawn = max(0, entries*entryCost-allowance)
	}
	if a := s.acceptor; drawn > 0 && s.drawn-sub.drawn+drawn > a.UntrustedBytes {
		a.mu.Lock()
		spared := sub.peer.spare()
		a.mu.Unlock()
		if drawn = 0; !spared {
			sub.link.close(errSlow)
		}
	}
	s.drawn, sub.drawn = s.drawn-sub.drawn+drawn, drawn
}

// Disconnect closes the connections that are identified as id, and drops what
// is queued for them. On zeromq and ws nobody is identified.
func (s *PublishServer) Disconnect(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.byID[id] {
		sub.link.close(ErrClosed)
	}
}

// DisconnectAll closes every subscriber's connection, which tells them that
// they may have missed something.
func (s *PublishServer) DisconnectAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.all {
		sub.link.close(ErrClosed)
	}
}

// Backlog returns the most bytes that wait for one subscriber, among those
// that have taken some of theirs within patience.
func (s *PublishServer) Backlog(patience time.Duration) (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.all {
		most = max(most, sub.link.out.moving(patience))
	}
	return most
}

// IsPresent reports whether an id has an identified connection.
func (s *PublishServer) IsPresent(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID[id]) > 0
}

// Present returns the sorted ids that have an identified connection.
func (s *PublishServer) Present() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.byID))
}

// Stats returns the server's counters.
func (s *PublishServer) Stats() PublishStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	if stats.Subscribers = len(s.all); !s.identifies() {
		stats.Anonymous = len(s.all)
	}
	return stats
}

func (s *PublishServer) open(p *Peer) receiver {
	p.link.in.max = maxSubscriberMessage
	p.link.lenient.Store(p.link.Deaf)
	sub := &subscriber{server: s, peer: p, link: p.link, index: -1}
	if !p.link.Topics {
		s.join(p, sub, "")
	}
	return sub
}

func (sub *subscriber) receive(m Message, held hold) error {
	s, p := sub.server, sub.peer
	defer p.account.release(held)
	switch {
	case m.Kind == KindIgnored:
		p.link.lenient.Store(false) // a ping, which Salt's minions never send
	case m.Kind == KindJoin:
		if len(m.Body) > maxTopic || len(sub.topics) >= maxTopics {
			return fmt.Errorf("%w: over %d topics, or one of over %d bytes", ErrProtocol, maxTopics, maxTopic)
		}
		s.join(p, sub, string(m.Body))
	case m.Kind == KindLeave:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.leave(sub, string(m.Body))
	case m.Kind == KindData && p.link.Hello:
		if s.identifies() && sub.id == "" {
			p.link.lenient.Store(m.Tag == nil) // Salt's minions ask for no answer
			s.identify(p, sub, m.Body)
		}
		if m.Tag != nil {
			p.link.sendControl(slices.Concat(p.link.codec.Frame(nil, m.Tag)))
		}
	}
	return nil
}

// join subscribes sub to topic. A protocol without topics has only the empty one.
func (s *PublishServer) join(p *Peer, sub *subscriber, topic string) {
	p.anonymous.Store(!s.identifies())
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(sub.topics, topic) {
		return
	}
	sub.topics = append(sub.topics, topic)
	s.topics.add(topic, sub)
	if sub.index < 0 {
		sub.index = len(s.all)
		s.all = append(s.all, sub)
	}
}

func (s *PublishServer) leave(sub *subscriber, topic string) {
	i := slices.Index(sub.topics, topic)
	if i < 0 {
		return
	}
	s.topics.remove(topic, sub)
	if sub.topics = slices.Delete(sub.topics, i, i+1); len(sub.topics) == 0 {
		last := len(s.all) - 1
		s.all[sub.index], s.all[last].index = s.all[last], sub.index
		s.all = slices.Delete(s.all, last, last+1)
		sub.index = -1
	}
}

func (s *PublishServer) identify(p *Peer, sub *subscriber, hello []byte) {
	defer p.contain()
	id, ok := s.config.Identify(hello)
	if !ok || id == "" {
		p.link.close(ErrUnidentified)
		return
	}
	p.Trust(id)
	s.changePresence(p, id, func(subs []*subscriber) []*subscriber {
		sub.id = id
		return append(subs, sub)
	})
}

// changePresence edits the connections of id, and reports a first or a last one.
func (s *PublishServer) changePresence(p *Peer, id string, edit func([]*subscriber) []*subscriber) {
	defer p.contain()
	s.presence <- struct{}{}
	defer func() { <-s.presence }()
	s.mu.Lock()
	was := len(s.byID[id]) > 0
	s.byID[id] = edit(s.byID[id])
	is := len(s.byID[id]) > 0
	if !is {
		delete(s.byID, id)
	}
	s.mu.Unlock()
	if is != was && s.config.OnPresence != nil {
		s.config.OnPresence(id, is)
	}
}

func (sub *subscriber) end() {
	s := sub.server
	s.mu.Lock()
	for len(sub.topics) > 0 {
		s.leave(sub, sub.topics[0])
	}
	s.charge(sub, 0)
	if err := sub.link.err(); errors.Is(err, errSlow) || errors.Is(err, ErrSilent) {
		s.stats.Evicted++
	}
	s.mu.Unlock()
	if sub.id != "" {
		s.changePresence(sub.peer, sub.id, func(subs []*subscriber) []*subscriber {
			return slices.DeleteFunc(subs, func(o *subscriber) bool { return o == sub })
		})
	}
}

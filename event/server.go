package event

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

const (
	// MaxSize is the most data that a [Client] fires in one event, and that a
	// [Server] sends whole. Readers of Salt 3008 drop the connection at 50 MiB.
	MaxSize = 48 << 20
	// batchSize is how many bytes of waiting events go to the readers at once.
	batchSize = 64 << 10
)

// ServerConfig configures a Server. The zero value is ready.
type ServerConfig struct {
	// Framing is how events are packed for readers.
	// The default, Bare, suits every reader but
	// the commands of Salt 3006.26 and later 3006 releases, which need Prefixed.
	// The pull socket takes both.
	Framing Framing
	// MaxEventSize bounds an event's data (Salt's max_event_size).
	// In larger data the largest values
	// become [Trimmed], on the pub socket only. Salt's default is 1 MiB, which
	// loses results that its readers could take. Here the default, and the most,
	// is [MaxSize].
	MaxEventSize int
	// Divert, if set, gets what writers fire in place of the bus, one event of each
	// writer at a time. An error is logged.
	Divert func(context.Context, Event) error
	// Limits bounds the connections. A reader that is QueueBytes behind, or takes nothing
	// for Silence, is cut off alone. Writers, and [Bus.Deliver], wait for one that is reading.
	Limits transport.Limits
	// Logger is silent if nil.
	Logger *slog.Logger
}

// ServerStats counts a Server's connections.
type ServerStats struct {
	Readers, Writers int    // connections that are open now
	Evicted          uint64 // readers that were cut off for being too slow
}

// Server puts a Bus on Salt's sockets: readers get all of its events, and what
// writers fire goes into it unchanged.
type Server struct {
	divert  func(context.Context, Event) error
	bus     *Bus
	framing Framing
	maxSize int
	log     *slog.Logger
	pub     *transport.PublishServer
	pull    *transport.RequestServer
	idle    chan *Subscription // empty during Serve; before the first, it holds what waits for it
}

// NewServer returns a server of bus. A bus may have several, such as one for
// each framing. Events wait for the server from now on, so go on to Serve.
func NewServer(bus *Bus, cfg ServerConfig) (*Server, error) {
	if bus == nil || cfg.Framing > Prefixed || cfg.MaxEventSize < 0 {
		return nil, errors.New("event: a Server needs a Bus, a known Framing and a MaxEventSize that is not negative")
	}
	s := &Server{
		bus:     bus,
		framing: cmp.Or(cfg.Framing, Bare),
		maxSize: min(cmp.Or(cfg.MaxEventSize, MaxSize), MaxSize),
		log:     logs.Limited(cfg.Logger),
		idle:    make(chan *Subscription, 1),
	}
	s.divert = cfg.Divert
	sockets := transport.ServerConfig{Protocol: busProtocol{}, Logger: cfg.Logger, Limits: cfg.Limits}
	var err error
	if s.pub, err = transport.NewPublishServer(transport.PublishConfig{ServerConfig: sockets}); err != nil {
		return nil, err
	}
	if s.pull, err = transport.NewRequestServer(s.receive, sockets); err != nil {
		return nil, err
	}
	sub, err := bus.Subscribe(context.Background())
	if err != nil {
		return nil, err
	}
	s.idle <- sub
	return s, nil
}

// Serve runs until ctx ends or the bus closes, and then returns nil. It closes
// the listeners and the connections, and waits for its goroutines. On Unix
// systems a reader gets every event that is fired after its connect has returned.
func (s *Server) Serve(ctx context.Context, ln Listeners) error {
	defer ln.Close()
	var sub *Subscription
	select {
	case sub = <-s.idle:
		defer func() { s.idle <- nil }()
	default:
		return errors.New("event: the Server is serving already; make one for each Address")
	}
	if sub == nil {
		var err error
		if sub, err = s.bus.Subscribe(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	defer sub.Close()
	door := newDoor(ln.Pub)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.pub.Serve(ctx, door) })
	group.Go(func() error { return s.pull.Serve(ctx, ln.Pull) })
	group.Go(func() error { return s.relay(ctx, sub, door) })
	if err := group.Wait(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// Stats returns the server's counters.
func (s *Server) Stats() ServerStats {
	pub := s.pub.Stats()
	return ServerStats{Readers: pub.Subscribers, Writers: s.pull.Connections(), Evicted: pub.Evicted}
}

func (s *Server) receive(ctx context.Context, peer *transport.Peer, body []byte) ([]byte, error) {
	e, err := decode(body)
	switch {
	case err != nil:
		s.log.Warn("skipped an event", "peer", peer.Addr(), "error", err)
	case strings.HasPrefix(e.Tag, probePrefix):
		s.send(s.framing.append(nil, s.fit(e)))
	case s.divert != nil:
		if err := s.divert(context.WithoutCancel(ctx), e); err != nil {
			s.log.Warn("lost an event", "tag", e.Tag, "error", err)
		}
	default:
		err = s.bus.deliver(ctx, e, true)
	}
	return nil, err
}

// relay sends the bus's events to the readers, as many at once as are waiting.
func (s *Server) relay(ctx context.Context, sub *Subscription, door *door) error {
	var batch []byte
	beyond := func() int { return s.pub.Backlog(stuckAfter) }
	for {
		sub.relayed(beyond)
		e, err := sub.Next(ctx)
		var large payload.Raw
		for more := true; more && err == nil; {
			if e = s.fit(e); len(e.Data) > batchSize {
				batch, large = s.framing.appendHead(batch, e), e.Data
				break
			}
			if batch = s.framing.append(batch, e); len(batch) >= batchSize {
				break
			}
			e, more, err = sub.pop()
		}
		if len(batch) > 0 {
			if door.awaitArrivals(); large != nil {
				s.send(large, string(batch))
			} else {
				s.send(bytes.Clone(batch))
			}
			batch = batch[:0]
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrGap):
			// The sockets have no other way to say so.
			s.log.Warn("disconnecting the event bus's readers", "error", err)
			s.pub.DisconnectAll()
		case err != nil:
			return fmt.Errorf("serve the event bus: %w", err)
		}
	}
}

// fit returns the event as Salt's readers can take it.
func (s *Server) fit(e Event) Event {
	if e.Data = payload.Normalize(e.Data); len(e.Data) > s.maxSize {
		s.log.Warn("trimming an event for the bus's sockets", "tag", e.Tag, "size", len(e.Data), "max_event_size", s.maxSize)
		e.Data = trim(e.Data, s.maxSize)
	}
	return e
}

// send keeps frames.
func (s *Server) send(frames []byte, head ...string) {
	if err := s.pub.Publish(frames, head); err != nil {
		s.log.Error("disconnecting the event bus's readers", "error", err)
		s.pub.DisconnectAll()
	}
}

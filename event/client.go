package event

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// ClientConfig configures a Client. The zero value is ready.
type ClientConfig struct {
	// Address is where the bus is. The default is that of a master with Salt's defaults.
	Address Address
	// Framing is how events are packed for the socket that takes them in.
	// By default the first Fire on each
	// connection finds it out, with probe events under saltwire/probe/ that
	// reactors and Salt's own readers can see. Set it to send none, or if the pub
	// socket may not be read. With the wrong one, Salt drops events silently.
	Framing Framing
	// QueueBytes bounds what waits for one subscriber, as in [BusConfig]. The default is 64 MiB.
	QueueBytes int
	// Retry paces reconnects. If it gives up, the subscriptions end with its error.
	Retry retry.Policy
	// Dial replaces a net.Dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Limits bounds the connections.
	Limits transport.Limits
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Client reads and fires events on the bus of a master or a minion, of any
// release. All of its subscriptions share one connection. It is safe for
// concurrent use.
type Client struct {
	config ClientConfig
	log    *slog.Logger
	bus    *Bus
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	group  sync.WaitGroup

	reading   gate.Gate // guards changes to the next two
	connected atomic.Bool
	lost      error // why the last connection ended

	firing gate.Gate // guards writer
	writer *writer
}

// NewClient returns a client of a bus. It connects when it is first used.
func NewClient(cfg ClientConfig) (*Client, error) {
	cfg.Address = cmp.Or(cfg.Address, MasterAddress(""))
	if err := cfg.Address.check(); err != nil {
		return nil, err
	}
	if cfg.Framing > Prefixed {
		return nil, fmt.Errorf("event: unknown %v", cfg.Framing)
	}
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	c := &Client{
		config: cfg, log: logs.Limited(cfg.Logger),
		bus:     NewBus(BusConfig{QueueBytes: cfg.QueueBytes}),
		reading: make(gate.Gate, 1), firing: make(gate.Gate, 1),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Subscribe is like [Bus.Subscribe]. If the bus cannot be reached it fails at
// once, with an error for package retry. From then on the client reconnects by
// itself, and each time that it is back the subscription yields a [*GapError].
// An event that cannot be decoded is logged and skipped.
func (c *Client) Subscribe(ctx context.Context, globs ...string) (*Subscription, error) {
	if err := c.reading.Enter(ctx); err != nil {
		return nil, err
	}
	defer c.reading.Leave()
	feed, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.start(feed)
	return c.bus.Subscribe(ctx, globs...)
}

// Connected reports whether events can reach the subscriptions now.
func (c *Client) Connected() bool { return c.connected.Load() && c.ctx.Err() == nil }

// Close ends the subscriptions with [ErrClosed], and waits for the client's
// goroutines. It always returns nil.
func (c *Client) Close() error {
	c.cancel()
	c.bus.Close()
	c.firing <- struct{}{}
	c.dropWriter()
	c.firing.Leave()
	// Whoever has the turn may still start a reader; nobody after that.
	c.reading <- struct{}{}
	c.reading.Leave()
	c.group.Wait()
	return nil
}

// bound returns a context that also ends at Close.
func (c *Client) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (c *Client) transport() transport.ClientConfig {
	dial := func(ctx context.Context, _, addr string) (net.Conn, error) {
		return c.config.Dial(ctx, c.config.Address.Network, addr)
	}
	return transport.ClientConfig{Protocol: busProtocol{}, Dial: dial, Logger: c.config.Logger, Limits: c.config.Limits}
}

func (c *Client) openPub(ctx context.Context) (*transport.Subscription, error) {
	return transport.Subscribe(ctx, c.config.Address.Pub, transport.SubscribeConfig{ClientConfig: c.transport()})
}

// connect returns a new connection for start, or nil if there is one already.
// The caller has the reading turn.
func (c *Client) connect(ctx context.Context) (*transport.Subscription, error) {
	if c.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if c.connected.Load() {
		return nil, nil
	}
	ctx, release := c.bound(ctx)
	defer release()
	feed, err := c.openPub(ctx)
	if err != nil {
		return nil, err
	}
	if c.connected.Store(true); c.lost != nil {
		c.log.Info("the event bus is back", "bus", c.config.Address.Pub)
		c.bus.Gap(c.lost)
	}
	return feed, nil
}

func (c *Client) start(feed *transport.Subscription) {
	if feed != nil {
		c.group.Go(func() { c.reconnect(c.read(feed)) })
	}
}

// read passes events to the subscribers until the connection ends.
func (c *Client) read(feed *transport.Subscription) error {
	defer feed.Close()
	for {
		body, err := feed.Next(c.ctx)
		if err != nil {
			return err
		}
		if e, err := decode(body); err != nil {
			c.log.Warn("skipped an event", "bus", c.config.Address.Pub, "error", err)
		} else if !strings.HasPrefix(e.Tag, probePrefix) {
			_ = c.bus.publish(e) // it fails only after Close, which ends this loop
		}
	}
}

// reconnect tries until there is a new connection, or nobody who needs one.
func (c *Client) reconnect(cause error) {
	if c.reading.Enter(c.ctx) != nil {
		return
	}
	c.connected.Store(false)
	c.lost = cause
	c.reading.Leave()
	if c.ctx.Err() == nil {
		c.log.Warn("lost the event bus", "bus", c.config.Address.Pub, "error", cause)
	}
	for loop := c.config.Retry.Loop(); cause != nil && !errors.Is(cause, ErrClosed); {
		cause = c.retry(loop.Next(c.ctx, cause))
	}
}

// retry makes one attempt, unless the policy has given up with verdict.
func (c *Client) retry(verdict error) error {
	if c.ctx.Err() != nil || c.reading.Enter(c.ctx) != nil {
		return ErrClosed
	}
	defer c.reading.Leave()
	if c.connected.Load() || c.bus.Stats().Subscriptions == 0 {
		return nil
	}
	if verdict != nil {
		c.bus.EndSubscriptions(verdict)
		return nil
	}
	feed, err := c.connect(c.ctx)
	c.start(feed)
	return err
}

package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// ClientConfig configures a [Client].
type ClientConfig struct {
	// Addr is the master's host and request port. It is required, like Identity
	// and the protocol in Transport, whose logger the client uses too.
	Addr      string
	Identity  *auth.Identity
	Transport transport.ClientConfig
	// PublishPort replaces the port that the master announces.
	PublishPort int
	// Syndic subscribes as a syndic, which matters under zmq_filtering.
	Syndic bool

	// RequestTimeout bounds one request. The default is 60 s.
	RequestTimeout time.Duration
	// SignInTimeout bounds one sign-in. The default is 30 s.
	SignInTimeout time.Duration
	// Retry paces [Call], and a subscription that has to sign in.
	Retry retry.Policy

	// SignRequests signs each request with the minion's key, for a master that asks for that (Salt's minion_sign_messages).
	SignRequests bool
	// InsecureUnsignedPublishes takes jobs without checking the master's signature.
	// Any minion that can tamper with the connection can then send one.
	InsecureUnsignedPublishes bool
	// Now dates requests. The default is time.Now. No timer depends on it.
	Now func() time.Time
}

// ClientStats counts a [Client]'s work.
type ClientStats struct {
	SignIns uint64 // that succeeded
	Dropped uint64 // publishes that were forged, or that no key opened
}

// Client is a minion's end of both channels to one master. It is safe for concurrent use.
// Sign-ins, returns, files, pillar, the mine and events do not wait for each other's connections.
type Client struct {
	cfg      ClientConfig
	host     string
	log      *slog.Logger
	requests *transport.RequestClient
	signing  gate.Gate // the turn to sign in
	reading  gate.Gate // the turn to subscribe
	inbox    inbox     // belongs to the holder of reading

	mu       sync.Mutex
	latest   grant
	valid    bool   // whether latest may still be used
	started  uint64 // sign-ins begun
	finished uint64 // number of the last that was not cancelled
	failure  error  // its error
	fleets   []*fleetKey
	replyKey *replyKey
	stats    ClientStats
}

// grant is the credentials of the sign-in with a number.
type grant struct {
	*auth.Credentials
	number uint64
}

// NewClient checks the configuration. It does not dial.
func NewClient(cfg ClientConfig) (*Client, error) {
	if cfg.Identity == nil {
		return nil, errors.New("a client needs an identity")
	}
	host, _, err := net.SplitHostPort(cfg.Addr)
	if err != nil {
		return nil, fmt.Errorf("master's address: %w", err)
	}
	requests, err := transport.NewRequestClient(cfg.Addr, cfg.Transport)
	if err != nil {
		return nil, err
	}
	cfg.RequestTimeout, cfg.SignInTimeout = cmp.Or(cfg.RequestTimeout, time.Minute), cmp.Or(cfg.SignInTimeout, 30*time.Second)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &Client{
		cfg: cfg, host: host, requests: requests, log: logs.Limited(cfg.Transport.Logger),
		signing: make(gate.Gate, 1), reading: make(gate.Gate, 1),
	}, nil
}

// Addr returns the master's address, as configured.
func (c *Client) Addr() string { return c.cfg.Addr }

// Stats returns the client's counters.
func (c *Client) Stats() ClientStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

// Close ends the requests under way. Close a subscription separately.
func (c *Client) Close() error { return c.requests.Close() }

// SignIn returns the current credentials, after one attempt to sign in if there
// are none. The other methods call it as needed. Concurrent callers share the attempt.
func (c *Client) SignIn(ctx context.Context) (*auth.Credentials, error) {
	g, err := c.grant(ctx)
	return g.Credentials, err
}

func (c *Client) grant(ctx context.Context) (grant, error) {
	c.mu.Lock()
	g, valid, seen := c.latest, c.valid, c.finished
	c.mu.Unlock()
	if valid {
		return g, nil
	}
	if err := c.signing.Enter(ctx); err != nil {
		return grant{}, retry.Mark(fmt.Errorf("sign in to %s: %w", c.cfg.Addr, err), retry.Transient)
	}
	defer c.signing.Leave()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.valid:
		return c.latest, nil
	case c.finished != seen && c.failure != nil:
		return grant{}, c.failure
	}
	c.started++
	number := c.started
	c.mu.Unlock()
	creds, err := c.signIn(ctx)
	c.mu.Lock()
	if err == nil || ctx.Err() == nil { // one caller's cancellation is not the others' failure
		c.finished, c.failure = number, err
	}
	if err != nil {
		return grant{}, err
	}
	c.latest, c.valid = grant{creds, number}, true
	c.stats.SignIns++
	c.learnFleet(creds.Fleet)
	return c.latest, nil
}

func (c *Client) signIn(ctx context.Context) (*auth.Credentials, error) {
	attempt, err := c.cfg.Identity.Begin()
	if err != nil {
		return nil, retry.Mark(err, retry.Permanent)
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.SignInTimeout)
	defer cancel()
	reply, err := DoClear(ctx, c.requests, attempt.Load())
	if err != nil {
		// Whatever became of the sign-in, the request that needed it was not sent.
		if retry.Classify(err) == retry.Unknown {
			err = retry.Mark(err, retry.Transient)
		}
		return nil, fmt.Errorf("sign in: %w", err)
	}
	creds, err := attempt.Finish(reply)
	if err != nil {
		return nil, fmt.Errorf("sign in to %s: %w", c.cfg.Addr, err)
	}
	return creds, nil
}

// expire makes the next caller sign in, unless that has happened since g.
func (c *Client) expire(g grant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest.number == g.number {
		c.valid = false
	}
}

// signInsBegun lets a caller tell later whether a grant is newer than this moment.
func (c *Client) signInsBegun() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.started
}

// fresh returns credentials that the master has confirmed since the call began.
func (c *Client) fresh(ctx context.Context) (grant, error) {
	for since := c.signInsBegun(); ; {
		g, err := c.grant(ctx)
		if err != nil || g.number > since {
			return g, err
		}
		if g.Joint {
			ctx, cancel := context.WithTimeout(ctx, c.cfg.SignInTimeout)
			reply, err := c.do(ctx, g, checkCommand, nil)
			cancel()
			if port, current := reply.Int(); err == nil && current {
				confirmed := *g.Credentials
				confirmed.PublishPort = int(port)
				return grant{&confirmed, g.number}, nil
			}
			if _, unreachable := errors.AsType[*transport.Error](err); unreachable {
				return grant{}, err
			}
		}
		c.expire(g)
	}
}

// DoClear sends an operator's request, a map with "cmd" and credentials, and returns
// the reply. It makes one attempt. Nothing protects either but the transport's TLS.
func DoClear(ctx context.Context, requests *transport.RequestClient, load payload.Raw) (payload.Raw, error) {
	reply, err := requests.Do(ctx, newEnvelope("clear", load, 0).Int("version", auth.Version).Build())
	if err != nil {
		return nil, err
	}
	raw, err := payload.Parse(reply)
	if err != nil {
		return nil, retry.Mark(fmt.Errorf("the master's reply: %w", err), retry.Unknown)
	}
	return raw, nil
}

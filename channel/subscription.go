package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/stream"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

const (
	// keptFleets is how many fleet keys are kept for publishes that are still on their way.
	keptFleets = 4
	// maxHeldBytes bounds what waits for a sign-in here. The transport's queue holds the rest.
	maxHeldBytes = 8 << 20
)

var errUnreadable = retry.Mark(errors.New("a job is sealed with a key that the master no longer gives out"), retry.SignIn)

// fleetKey is a fleet key with the highest serial seen under it. Signing in again
// does not reset that, so a recorded publish cannot be played again.
type fleetKey struct {
	cipher *crypt.Cipher
	serial int64
}

// learnFleet notes a sign-in's fleet key. The caller holds c.mu.
func (c *Client) learnFleet(cipher *crypt.Cipher) {
	key := &fleetKey{cipher: cipher}
	older := slices.DeleteFunc(slices.Clone(c.fleets), func(known *fleetKey) bool {
		if known.cipher.Equal(cipher) {
			key = known
		}
		return known == key
	})
	c.fleets = append([]*fleetKey{key}, older[:min(len(older), keptFleets-1)]...)
}

// inbox holds publishes that wait for a sign-in. It outlasts a subscription.
type inbox struct {
	held []held
	size int
}

type held struct {
	envelope
	// signIns had begun when it arrived. If a later one brings no key for it, none will.
	signIns uint64
}

// A Subscription yields the jobs that a master publishes, each once and in order.
// It is for one goroutine, but for Close.
type Subscription struct {
	client  *Client
	link    *transport.Subscription
	signIns *retry.Loop
	lost    error
	release sync.Once
}

// Subscribe makes one attempt to connect. When it succeeds, both channels work and
// the master has the subscription. A client has one subscription at a time.
func (c *Client) Subscribe(ctx context.Context) (*Subscription, error) {
	if !c.reading.TryEnter() {
		return nil, retry.Mark(errors.New("the client already has a subscription"), retry.Permanent)
	}
	link, err := c.subscribe(ctx)
	if err != nil {
		c.reading.Leave()
		return nil, err
	}
	return &Subscription{client: c, link: link, signIns: c.cfg.Retry.Loop()}, nil
}

func (c *Client) subscribe(ctx context.Context) (*transport.Subscription, error) {
	first, err := c.fresh(ctx)
	if err != nil {
		return nil, err
	}
	var greeted atomic.Bool
	hello := func(ctx context.Context) (msg []byte, err error) {
		// Salt's master ignores a hello under an old key without a word, and then sends no targeted job.
		g := first
		if greeted.Swap(true) {
			if g, err = c.fresh(ctx); err != nil {
				return nil, err
			}
		}
		token, err := c.cfg.Identity.Token()
		load := new(payload.Builder).Text("id", c.cfg.Identity.ID()).Bytes("tok", token).Build()
		return newEnvelope("aes", g.Fleet.Seal(load, ""), 0).Int("version", int64(g.Version)).Build(), err
	}
	addr := net.JoinHostPort(c.host, strconv.Itoa(cmp.Or(c.cfg.PublishPort, first.PublishPort)))
	return transport.Subscribe(ctx, addr, transport.SubscribeConfig{
		ClientConfig: c.cfg.Transport, ID: c.cfg.Identity.ID(), Syndic: c.cfg.Syndic, Hello: hello,
	})
}

// Close ends the subscription. Wait for a call of Next to return before subscribing again.
func (s *Subscription) Close() error {
	err := s.link.Close()
	s.release.Do(func() { <-s.client.reading })
	return err
}

// Next returns the load of the next job, whoever it is for. It skips publishes that
// are forged or replayed. After a key rotation it signs in again, and holds the jobs
// meanwhile. Any error but ctx's ends the subscription.
func (s *Subscription) Next(ctx context.Context) (payload.Raw, error) {
	c, box := s.client, &s.client.inbox
	for {
		if len(box.held) == 0 {
			if s.lost == nil {
				s.receive(ctx)
			}
			if err := cmp.Or(s.lost, ctx.Err()); err != nil && len(box.held) == 0 {
				return nil, err
			}
			continue
		}
		next := box.held[0]
		load, g, err := c.open(next.envelope)
		if errors.Is(err, crypt.ErrDecrypt) && g.number <= next.signIns {
			if err := s.signIn(ctx, g); err != nil {
				return nil, err
			}
			continue
		}
		box.held[0], box.held, box.size = held{}, box.held[1:], box.size-len(next.load)
		if len(box.held) == 0 {
			box.held = nil
		}
		if err != nil {
			c.drop(ctx, err)
		} else if load != nil {
			s.signIns.Reset()
			return load, nil
		}
	}
}

// Publishes yields what Next returns, up to its first error.
func (s *Subscription) Publishes(ctx context.Context) iter.Seq2[payload.Raw, error] {
	return stream.Of(ctx, s.Next)
}

// receive moves one publish into the inbox.
func (s *Subscription) receive(ctx context.Context) {
	c := s.client
	msg, err := s.link.Next(ctx)
	if err != nil {
		if ctx.Err() == nil { // also a sign-in that failed when a quiet tcp connection was replaced
			s.lost = err
		}
		return
	}
	e, err := parseEnvelope(msg)
	if err == nil && !e.sealed {
		err = errors.New("it is not sealed")
	}
	if err == nil {
		err = c.checkPublisher(e)
	}
	if err != nil {
		c.drop(ctx, err)
	} else {
		c.inbox.held, c.inbox.size = append(c.inbox.held, held{e, c.signInsBegun()}), c.inbox.size+len(e.load)
	}
}

func (c *Client) checkPublisher(e envelope) error {
	if c.cfg.InsecureUnsignedPublishes {
		return nil
	}
	if e.signature == nil {
		return errors.New("it is not signed (set sign_pub_messages on the master)")
	}
	c.mu.Lock()
	master := c.latest.Master
	c.mu.Unlock()
	ciphertext, _ := e.load.Bytes()
	return master.Verify(e.signing, ciphertext, e.signature)
}

// open returns a publish's load, or nil for one that has been seen, and the grant whose keys it tried.
func (c *Client) open(e envelope) (payload.Raw, grant, error) {
	c.mu.Lock()
	fleets, g := c.fleets, c.latest
	c.mu.Unlock()
	for _, key := range fleets {
		load, err := key.cipher.Open(e.load, "")
		if errors.Is(err, crypt.ErrDecrypt) {
			continue
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		// Publishes come in order, so the keys before this one are done with. A removed minion knows them.
		if i := slices.Index(c.fleets, key); i >= 0 {
			c.fleets = c.fleets[:i+1]
		}
		if serial, ok := load.Get("serial").Int(); ok { // Salt's cluster sends none
			if serial <= key.serial {
				return nil, g, nil
			}
			key.serial = serial
		}
		return load, g, err
	}
	return nil, g, crypt.ErrDecrypt
}

// signIn replaces the stale grant. It pauses first if the last sign-in opened nothing,
// and takes in what has queued up, so that one sign-in settles all of it.
func (s *Subscription) signIn(ctx context.Context, stale grant) error {
	c := s.client
	for err := errUnreadable; ; {
		if err = s.signIns.Next(ctx, err); err != nil {
			return err
		}
		for s.lost == nil && c.inbox.size < maxHeldBytes && ctx.Err() == nil && s.link.Buffered() {
			s.receive(ctx)
		}
		c.expire(stale)
		_, err = c.grant(ctx)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, auth.ErrPending), errors.Is(err, auth.ErrRejected):
			c.inbox = inbox{} // published while the minion was not accepted, so not meant for it
			return err
		case s.lost != nil:
			return s.lost
		}
	}
}

func (c *Client) drop(ctx context.Context, why error) {
	c.mu.Lock()
	c.stats.Dropped++
	c.mu.Unlock()
	c.log.WarnContext(ctx, "publish dropped", "error", fmt.Errorf("publish from %s: %w", c.host, why))
}

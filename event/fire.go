package event

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

const (
	probePrefix = "saltwire/probe/"
	// firstProbeWait doubles with each pair of probes.
	firstProbeWait = 100 * time.Millisecond
	probeRounds    = 6
)

var errWriterEnded = errors.New("the connection has ended")

// writer is one connection to the pull socket. It never dials a second time,
// because a daemon that restarts may be of a release with the other framing.
type writer struct {
	*transport.RequestClient
	framing Framing
}

// Fire sets the event's _stamp and writes it to the bus. Events that one
// goroutine fires keep their order. The bus acknowledges nothing, so an event
// written just as the daemon dies is lost.
//
// If the bus cannot be reached Fire fails at once, with an error for package
// retry. Data over [MaxSize] is [ErrInvalid].
func (c *Client) Fire(ctx context.Context, e Event) error { return c.FireAll(ctx, e) }

// FireAll is [Client.Fire] for several events, and much quicker than a call for each. If one of them is
// invalid, none is fired. After another error, the first ones may have been.
func (c *Client) FireAll(ctx context.Context, events ...Event) (err error) {
	events = slices.Clone(events)
	for i, e := range events {
		if e, err = e.stamped(); err != nil {
			return err
		} else if e.Data = payload.Normalize(e.Data); len(e.Data) > MaxSize {
			return fmt.Errorf("%w %.80q: the data has %d bytes, and the limit is %d", ErrInvalid, e.Tag, len(e.Data), MaxSize)
		}
		events[i] = e
	}
	if err := c.firing.Enter(ctx); err != nil {
		return err
	}
	defer c.firing.Leave()
	ctx, release := c.bound(ctx)
	defer release()
	for c.ctx.Err() == nil {
		fresh := c.writer == nil
		if fresh {
			c.writer, err = c.openWriter(ctx)
		}
		if c.writer != nil {
			if events, err = c.writer.write(ctx, events...); err == nil {
				return nil
			}
			c.dropWriter()
		}
		if c.ctx.Err() == nil && (fresh || !errors.Is(err, errWriterEnded)) {
			return err
		}
	}
	return ErrClosed
}

func (c *Client) dropWriter() {
	if c.writer != nil {
		c.writer.Close()
		c.writer = nil
	}
}

// write returns the events that have not left.
func (w *writer) write(ctx context.Context, events ...Event) ([]Event, error) {
	for len(events) > 0 {
		n, size := 0, 0
		for ; n < len(events) && (n == 0 || size+len(events[n].Data) < batchSize); n++ {
			size += len(events[n].Tag) + len(events[n].Data) + 32
		}
		frames := make([]byte, 0, size)
		for _, e := range events[:n] {
			frames = w.framing.append(frames, e)
		}
		if _, err := w.Do(ctx, frames); err != nil {
			return events, err
		}
		events = events[n:]
	}
	return nil, nil
}

func (c *Client) newWriter(framing Framing) (*writer, error) {
	cfg := c.transport()
	dial, dialed := cfg.Dial, false
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dialed {
			return nil, errWriterEnded
		}
		dialed = true
		return dial(ctx, network, addr)
	}
	client, err := transport.NewRequestClient(c.config.Address.Pull, cfg)
	if err != nil {
		return nil, retry.Mark(err, retry.Permanent)
	}
	return &writer{client, framing}, nil
}

func (c *Client) openWriter(ctx context.Context) (*writer, error) {
	if c.config.Framing != 0 {
		return c.newWriter(c.config.Framing)
	}
	w, err := c.probe(ctx)
	if err != nil && retry.Classify(err) == retry.Unknown {
		err = retry.Mark(err, retry.Transient) // only a probe may have arrived
	}
	return w, err
}

// probe fires an event in each framing, on two connections, and returns the
// connection whose event comes back. The pull socket itself never answers. Bare
// goes first, as a daemon that expects the other ignores it without a log line.
func (c *Client) probe(ctx context.Context) (found *writer, err error) {
	feed, err := c.openPub(ctx)
	if err != nil {
		return nil, err
	}
	defer feed.Close()
	var writers [2]*writer
	for i, framing := range []Framing{Bare, Prefixed} {
		if writers[i], err = c.newWriter(framing); err != nil {
			return nil, err
		}
		defer func() {
			if writers[i] != found {
				writers[i].Close()
			}
		}()
	}
	tag := probePrefix + rand.Text() + "/"
	for i := range 2 * probeRounds {
		w := writers[i%2]
		e, _ := Event{Tag: tag + w.framing.String()}.stamped()
		if _, err := w.write(ctx, e); err != nil {
			return nil, err
		}
		framing, err := awaitProbe(ctx, feed, tag, firstProbeWait<<(i/2))
		if err != nil {
			return nil, err
		} else if framing != 0 {
			return writers[framing-Bare], nil
		}
	}
	return nil, fmt.Errorf("fire at %s: no probe came back on %s; the daemon is stalled, or these are sockets of two buses", c.config.Address.Pull, c.config.Address.Pub)
}

// awaitProbe returns the framing of the first probe under tag, or zero after wait.
func awaitProbe(ctx context.Context, feed *transport.Subscription, tag string, wait time.Duration) (Framing, error) {
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		body, err := feed.Next(bounded)
		if err != nil && bounded.Err() != nil {
			return 0, ctx.Err()
		} else if err != nil {
			return 0, err
		}
		if rest, ours := bytes.CutPrefix(body, []byte(tag)); ours {
			name, _, _ := bytes.Cut(rest, []byte(separator))
			return ParseFraming(string(name))
		}
	}
}

package uplink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// attempts bounds a request whose caller waits for the answer.
const attempts = 5

// Link is the client of one master. It is safe for concurrent use.
type Link struct {
	*channel.Client
	// Key is our own.
	Key *crypt.PublicKey

	policy    retry.Policy
	log       *slog.Logger
	line      line
	delivered atomic.Uint64
	// abandoned says that a stop has ended a delivery which could not reach the master, so those behind it need not try.
	abandoned atomic.Bool

	mu sync.Mutex
	up bool
	// next ends when the link next comes up.
	next context.Context
	wake context.CancelFunc
}

func newLink(client *channel.Client, cfg channel.ClientConfig) *Link {
	return &Link{Client: client, Key: cfg.Identity.Key().Public(), policy: cfg.Retry, log: logs.Limited(cfg.Transport.Logger)}
}

// Find returns the position of the link with a client.
func Find(links []*Link, client *channel.Client) int {
	return slices.IndexFunc(links, func(l *Link) bool { return l.Client == client })
}

// SetUp records whether both channels work. Deliveries that pause go on when they do.
func (l *Link) SetUp(up bool) {
	l.line.setOpen(up)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up = up; up && l.wake != nil {
		l.wake()
		l.next, l.wake = nil, nil
	}
}

// Up reports whether both channels work.
func (l *Link) Up() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.up
}

// pause is loop.Next, cut short when the link comes up.
func (l *Link) pause(ctx context.Context, loop *retry.Loop, cause error) error {
	l.mu.Lock()
	if l.next == nil {
		l.next, l.wake = context.WithCancel(context.Background())
	}
	next := l.next
	l.mu.Unlock()
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(next, stop)()
	err := loop.Next(waiting, cause)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", context.Cause(ctx), cause)
	case next.Err() != nil && errors.Is(err, context.Canceled):
		return nil
	}
	return err
}

// Ask sends a command that is harmless to repeat, up to five times.
func Ask[R any](ctx context.Context, l *Link, q message.Request[R]) (R, error) {
	return request(ctx, l, q, true)
}

// Tell is [Ask] for a command that must not take effect twice.
func Tell[R any](ctx context.Context, l *Link, q message.Request[R]) (R, error) {
	return request(ctx, l, q, false)
}

func request[R any](ctx context.Context, l *Link, q message.Request[R], harmless bool) (R, error) {
	loop := l.policy.Loop()
	for attempt := 1; ; attempt++ {
		reply, err := channel.Ask(ctx, l.Client, q)
		if err == nil || attempt == attempts || errors.Is(err, channel.ErrFailed) || !harmless && l.policy.Class(err) == retry.Unknown {
			return reply, err
		}
		if err := loop.Next(ctx, err); err != nil {
			return reply, err
		}
	}
}

// Announce fires the start events of a role, "Minion" or "Syndic". The grains may be nil.
func (l *Link) Announce(ctx context.Context, role, id string, grains payload.Raw, legacy bool) error {
	name := strings.ToLower(role)
	tags := []string{"salt/" + name + "/" + id + "/start"}
	if legacy {
		tags = slices.Insert(tags, 0, name+"_start")
	}
	text := payload.Text(fmt.Sprintf("%s %s started at %s", role, id, time.Now().Format(time.ANSIC)))
	for _, tag := range tags {
		if _, err := Ask(ctx, l, message.Event{Tag: tag, Data: text, Grains: grains}); err != nil {
			return err
		}
	}
	return nil
}

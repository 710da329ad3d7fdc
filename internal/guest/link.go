package guest

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/retry"
)

// patience bounds a function that takes no context.
const patience = 10 * time.Second

// A Dialer is the type of transport.ClientConfig's Dial.
type Dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// Dialer guards dial, which may be nil. Its panic costs one attempt, and a connection that comes too late is closed.
func (h *Host) Dialer(dial Dialer, places int) Dialer {
	if dial == nil {
		return nil
	}
	lane := h.Lane("Transport.Dial", places, time.Hour)
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := call(ctx, lane, func(ctx context.Context) (net.Conn, error) { return dial(ctx, network, addr) }, net.Conn.Close)
		if errors.Is(err, ErrPanic) {
			err = retry.Mark(err, retry.Transient)
		}
		return conn, err
	}
}

// Clock guards now, which may be nil. After a stall or a panic the system's clock stands in.
func (h *Host) Clock(now func() time.Time) func() time.Time {
	if now == nil {
		return nil
	}
	lane := h.Lane("Security.Now", Many, patience)
	return func() time.Time { return orElse(lane, now, time.Now) }
}

// Policy guards the functions of p. After a stall or a panic the default stands in. OnRetry goes through the hook.
func (h *Host) Policy(p retry.Policy, retries *Hook) retry.Policy {
	if classify := p.Classify; classify != nil {
		lane := h.Lane("Retry.Classify", Many, patience)
		p.Classify = func(err error) retry.Class {
			return orElse(lane, func() retry.Class { return classify(err) }, func() retry.Class { return retry.Classify(err) })
		}
	}
	if create := p.Backoff; create != nil {
		lane := h.Lane("Retry.Backoff", Many, patience)
		p.Backoff = func() backoff.BackOff { return &guardedBackoff{lane: lane, create: create} }
	}
	if onRetry := p.OnRetry; onRetry != nil {
		p.OnRetry = func(err error, class retry.Class, pause time.Duration) {
			retries.Post("Retry.OnRetry", 0, func(context.Context) { onRetry(err, class, pause) }).Await()
		}
	}
	return p
}

// orElse returns the value of a function that takes no context, or that of ours if it panics or stalls.
func orElse[T any](l *Lane, f, ours func() T) T {
	value, err := Call(context.Background(), l, func(context.Context) (T, error) { return f(), nil })
	if err == nil {
		return value
	} else if l.host.Life.Err() == nil {
		l.host.Log.Error("the default takes its place", "error", err)
	}
	return ours()
}

// guardedBackoff is a user's, until that fails once. From then on each pause is five seconds.
type guardedBackoff struct {
	lane   *Lane
	create func() backoff.BackOff
	pauses backoff.BackOff
	failed bool
}

// Reset does nothing, as a loop makes a new backoff instead.
func (*guardedBackoff) Reset() {}

func (b *guardedBackoff) NextBackOff() time.Duration {
	ours := func() time.Duration {
		b.failed = true
		return 5 * time.Second
	}
	if b.failed {
		return ours()
	}
	return orElse(b.lane, func() time.Duration {
		if b.pauses == nil {
			b.pauses = b.create()
			b.pauses.Reset()
		}
		return b.pauses.NextBackOff()
	}, ours)
}

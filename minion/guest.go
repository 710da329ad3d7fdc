package minion

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/retry"
)

// guestTime is how long a hook or a source of grains may take.
const guestTime = time.Minute

// crew counts the minion's goroutines. Unlike with a sync.WaitGroup, one can stop waiting for it.
type crew struct {
	mu   sync.Mutex
	busy int
	idle chan struct{} // nil unless someone waits
}

func (c *crew) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy += n; c.busy == 0 && c.idle != nil {
		close(c.idle)
		c.idle = nil
	}
}

func (c *crew) run(f func()) {
	c.add(1)
	go func() {
		defer c.add(-1)
		f()
	}()
}

// wait reports whether all have ended within some time. It is for one caller.
func (c *crew) wait(within time.Duration) bool {
	idle := make(chan struct{})
	c.mu.Lock()
	c.idle = idle
	c.mu.Unlock()
	c.add(0)
	return awaitFor(idle, within)
}

func awaitFor(done <-chan struct{}, within time.Duration) bool {
	timer := time.NewTimer(within)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}

// contain is deferred around users' code, and logs its panic.
func contain(log *slog.Logger, name string) {
	if p := recover(); p != nil {
		log.Error(name+" panicked", "panic", p, "stack", string(debug.Stack()))
	}
}

// A guest is users' code whose answer is needed.
type guest struct {
	name string
	log  *slog.Logger
	// places bounds the calls that have not returned, also those that nobody waits for any more.
	places gate.Gate
}

func (m *Minion) newGuest(name string, places int) guest {
	return guest{name, m.log, make(gate.Gate, places)}
}

// visit calls f, and stops waiting for it when ctx ends. A value that comes later goes to discard, if that is set.
func visit[T any](ctx context.Context, g guest, f func(context.Context) (T, error), discard func(T)) (none T, _ error) {
	if g.places.Enter(ctx) != nil {
		return none, fmt.Errorf("%s was not called, as %d calls are under way: %w", g.name, len(g.places), ctx.Err())
	}
	var value T
	err, returned := errors.New(g.name+" panicked (see the minion's log)"), make(chan struct{})
	go func() {
		defer g.places.Leave()
		defer func() {
			select {
			case returned <- struct{}{}:
			case <-ctx.Done():
				if err == nil && discard != nil {
					discard(value)
				}
			}
		}()
		defer contain(g.log, g.name)
		value, err = f(ctx)
	}()
	select {
	case <-returned:
		return value, err
	case <-ctx.Done():
		return none, fmt.Errorf("%s has not returned: %w", g.name, ctx.Err())
	}
}

// guardLinks wraps the functions in the configuration that the links call.
func (m *Minion) guardLinks() {
	cfg := &m.cfg
	if dial := cfg.Transport.Dial; dial != nil {
		dialer := m.newGuest("Transport.Dial", 256*len(cfg.Masters))
		cfg.Transport.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return visit(ctx, dialer, func(ctx context.Context) (net.Conn, error) { return dial(ctx, network, addr) }, func(late net.Conn) {
				defer contain(m.log, dialer.name)
				_ = late.Close()
			})
		}
	}
	if now := cfg.Security.Now; now != nil {
		clock := m.newGuest("Security.Now", manyHooks)
		cfg.Security.Now = func() time.Time { return orElse(m, clock, now, time.Now) }
	}
	if classify := cfg.Retry.Classify; classify != nil {
		classifier := m.newGuest("Retry.Classify", manyHooks)
		cfg.Retry.Classify = func(err error) retry.Class {
			return orElse(m, classifier, func() retry.Class { return classify(err) }, func() retry.Class { return retry.Classify(err) })
		}
	}
	if newBackoff := cfg.Retry.Backoff; newBackoff != nil {
		pacer := m.newGuest("Retry.Backoff", manyHooks)
		cfg.Retry.Backoff = func() backoff.BackOff { return &guardedBackoff{minion: m, guest: pacer, create: newBackoff} }
	}
	if onRetry := cfg.Retry.OnRetry; onRetry != nil {
		retries := &hook{minion: m, width: manyHooks}
		cfg.Retry.OnRetry = func(err error, class retry.Class, pause time.Duration) {
			retries.post("Retry.OnRetry", 0, func(context.Context) { onRetry(err, class, pause) }).wait()
		}
	}
}

// orElse returns the value of a function that takes no context, or that of ours if it panics or stalls.
func orElse[T any](m *Minion, g guest, f, ours func() T) T {
	ctx, cancel := context.WithTimeout(m.sending, patience)
	defer cancel()
	value, err := visit(ctx, g, func(context.Context) (T, error) { return f(), nil }, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		m.log.Error("the default takes its place", "error", err)
	}
	if err != nil {
		return ours()
	}
	return value
}

// guardedBackoff is a user's, until that fails once. From then on each pause is five seconds.
type guardedBackoff struct {
	minion *Minion
	guest  guest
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
	return orElse(b.minion, b.guest, func() time.Duration {
		if b.pauses == nil {
			b.pauses = b.create()
			b.pauses.Reset()
		}
		return b.pauses.NextBackOff()
	}, ours)
}

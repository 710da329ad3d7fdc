package event

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/gate"
)

// BusConfig configures a Bus. The zero value is ready.
type BusConfig struct {
	// QueueBytes bounds what waits for one subscriber. One that is further behind
	// misses events until it has read half of that, and gets a [*GapError] in
	// their place. The default is 64 MiB.
	QueueBytes int
}

// BusStats counts a Bus's work.
type BusStats struct {
	Subscriptions int    // open now
	Events        uint64 // fired or forwarded
	Dropped       uint64 // copies that slow subscribers missed
}

// Bus passes events to subscribers in this process, all in one order. It has no
// goroutines, and is safe for concurrent use.
type Bus struct {
	queueBytes int
	waiting    gate.Gate

	mu     sync.Mutex
	subs   map[*Subscription]struct{}
	index  index
	stats  BusStats
	closed bool
}

// NewBus returns a bus without subscribers.
func NewBus(cfg BusConfig) *Bus {
	return &Bus{queueBytes: cmp.Or(max(cfg.QueueBytes, 0), 64<<20), waiting: make(gate.Gate, 1), subs: map[*Subscription]struct{}{}}
}

// Fire sets the event's _stamp and queues a copy for the subscribers. It never
// waits for a reader, so it fires even if the context has ended. Its errors are
// [ErrInvalid] and [ErrClosed].
func (b *Bus) Fire(_ context.Context, e Event) error {
	e, err := e.stamped()
	if err != nil {
		return err
	}
	return b.publish(e)
}

// Forward is Fire for an event from another bus: it keeps the stamp, and keeps
// e.Data, which the caller must not change afterwards.
func (b *Bus) Forward(e Event) error {
	e, err := e.checked()
	if err != nil {
		return err
	}
	return b.publish(e)
}

func (b *Bus) publish(e Event) error {
	_, err := b.offer(e, false)
	return err
}

// offer queues an event, unless it is paced and should wait.
func (b *Bus) offer(e Event, paced bool) (done bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.crowded(e.Tag, paced) {
		if paced {
			return false, nil
		}
		b.mu.Unlock()
		time.Sleep(paceEvery)
		b.mu.Lock()
	}
	if b.closed {
		return true, ErrClosed
	}
	b.stats.Events++
	for s := range b.index.match(e.Tag) {
		if s.last == b.stats.Events {
			continue // another of its globs matched
		}
		if s.last = b.stats.Events; !s.push(e) {
			b.stats.Dropped++
		}
	}
	return true, nil
}

// Gap tells every subscriber that events may be missing at this point, because
// of cause. Call it once the source works again, so that a subscriber that then
// catches up from elsewhere misses nothing.
func (b *Bus) Gap(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.subs {
		s.pushGap(cause)
	}
}

// Subscribe returns a subscription to the events from now on whose tag matches
// one of the globs, or to all if there are none. A glob is read as Salt reads
// it, so "*" crosses slashes. An event costs nothing for subscriptions whose
// globs start with other text. The subscription outlives ctx; close it.
func (b *Bus) Subscribe(ctx context.Context, globs ...string) (*Subscription, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &Subscription{bus: b, globs: compileGlobs(globs), ready: make(chan struct{}, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, ErrClosed
	}
	b.subs[s] = struct{}{}
	b.index.add(s)
	return s, nil
}

// Stats returns the bus's counters.
func (b *Bus) Stats() BusStats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats
	stats.Subscriptions = len(b.subs)
	return stats
}

// Close ends the bus. Subscribers get what is queued, and then [ErrClosed]. It
// always returns nil.
func (b *Bus) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.EndSubscriptions(ErrClosed)
	return nil
}

// EndSubscriptions gives the present subscribers what is queued, and then err
// for good. It is for a source that has given up; the bus stays usable.
func (b *Bus) EndSubscriptions(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.subs {
		s.end(cmp.Or(err, ErrClosed))
	}
	clear(b.subs)
	b.index = index{}
}

func (b *Bus) remove(s *Subscription) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, ok := b.subs[s]; ok {
		delete(b.subs, s)
		b.index.remove(s)
	}
}

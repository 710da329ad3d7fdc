package event

import (
	"context"
	"time"
)

const (
	// maxHold is the longest that [Bus.Deliver] waits with one event.
	maxHold = 30 * time.Second
	// stuckAfter is how long a reader may take nothing, and still be waited for.
	stuckAfter = 3 * time.Second
	paceEvery  = time.Millisecond
)

// Deliver is [Bus.Fire] for a source that can be held back. It first waits for the readers
// of the event that are over half of QueueBytes behind and still reading, also those of a
// [Server]. It fires all the same after 30 seconds, or when ctx ends. A reader that has
// taken nothing for three seconds is not waited for.
func (b *Bus) Deliver(ctx context.Context, e Event) error { return b.deliver(ctx, e, false) }

// Relay is [Bus.Deliver] for an event from another bus, which it keeps as [Bus.Forward] does.
func (b *Bus) Relay(ctx context.Context, e Event) error {
	e, err := e.checked()
	if err != nil {
		return err
	}
	return b.deliver(ctx, e, true)
}

func (b *Bus) deliver(ctx context.Context, e Event, stamped bool) error {
	turn := false
	for crowded := b.isCrowded(e.Tag); ; crowded = true {
		if crowded && !turn { // those who wait go in order, and one of them watches
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, maxHold)
			defer cancel()
			if turn = b.waiting.Enter(ctx) == nil; turn {
				defer b.waiting.Leave()
			}
		}
		for turn && ctx.Err() == nil && b.isCrowded(e.Tag) {
			time.Sleep(paceEvery)
		}
		if !stamped { // only now, as it takes a copy
			var err error
			if e, err = e.stamped(); err != nil {
				return err
			}
			stamped = true
		}
		if done, err := b.offer(e, ctx.Err() == nil); done {
			return err
		}
	}
}

func (b *Bus) isCrowded(tag string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.crowded(tag, true)
}

// crowded reports whether an event should wait. The bus is locked.
func (b *Bus) crowded(tag string, paced bool) bool {
	for s := range b.index.match(tag) {
		if s.crowded(paced) {
			return true
		}
	}
	return false
}

// crowded reports whether an event should wait for this subscription. One that is not paced
// waits only for a server's relay, which never waits for a reader, and so misses nothing.
func (s *Subscription) crowded(paced bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch limit := s.bus.queueBytes; {
	case s.beyond != nil:
		return s.bytes > limit || paced && s.bytes+s.inHand+s.beyond() > limit/2
	case !paced || s.bytes <= limit/2 || s.dropping:
		return false
	case s.taken != s.seenTaken || s.seenAt.IsZero(): // the clock is read only while the queue is long
		s.seenTaken, s.seenAt = s.taken, time.Now()
	}
	return time.Since(s.seenAt) < stuckAfter
}

package event

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"
)

const (
	// entryCost is what a place in a queue counts for, besides the event's bytes.
	entryCost = 96
	// spareEntries is how many places an empty queue keeps for the next burst.
	spareEntries = 8192
)

// ErrGap is what every [*GapError] is, to errors.Is.
var ErrGap = errors.New("events were missed")

var errSlow = errors.New("the subscriber is too slow")

// GapError takes the place of events that a subscription has missed. The stream
// goes on after it.
type GapError struct {
	// Missed counts the events that did not fit the subscription's queue. Those
	// that passed during a reconnect cannot be counted.
	Missed int
	// Cause says why. It is not unwrapped, as a gap is never the end of a stream.
	Cause error
}

func (e *GapError) Error() string {
	if e.Missed > 0 {
		return fmt.Sprintf("%d events were missed: %v", e.Missed, e.Cause)
	}
	return fmt.Sprintf("events may have been missed: %v", e.Cause)
}

// Is reports whether target is [ErrGap].
func (e *GapError) Is(target error) bool { return target == ErrGap }

// Subscription is a queue of the events that match its globs. It is safe for
// concurrent use.
type Subscription struct {
	bus   *Bus
	globs []glob
	last  uint64 // the number of the last event offered; the bus's lock guards it
	ready chan struct{}

	mu       sync.Mutex
	queue    []entry
	head     int // the entries before it have been read
	bytes    int
	dropping bool
	err      error // why nothing more will be queued
	closed   bool  // by its owner

	taken, seenTaken uint64    // events that have been read: now, and at seenAt
	seenAt           time.Time // when a source last saw that number change
	// beyond is set while a Server relays the subscription, and returns what waits for its
	// readers. inHand is what the relay has read and not yet passed on.
	beyond func() int
	inHand int
}

type entry struct {
	event Event
	gap   *GapError
}

func (e entry) size() int { return entryCost + len(e.event.Tag) + len(e.event.Data) }

// Next returns the next event. After a [*GapError], or the end of ctx, it may be
// called again. Any other error is final.
func (s *Subscription) Next(ctx context.Context) (Event, error) {
	for ctx.Err() == nil {
		if e, ok, err := s.pop(); ok {
			return e, err
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
		}
	}
	s.wake() // this call may have taken a wake-up that another needs
	return Event{}, ctx.Err()
}

// Buffered reports whether Next would return without waiting.
func (s *Subscription) Buffered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.head < len(s.queue) || s.err != nil
}

// Events yields what Next returns. It goes on after a [*GapError] and stops
// after any other error. The subscription's own Close ends it without one.
func (s *Subscription) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			e, err := s.Next(ctx)
			final := err != nil && !errors.Is(err, ErrGap)
			if final && s.isClosed() || !yield(e, err) || final {
				return
			}
		}
	}
}

// Close ends the subscription and drops what is queued. It always returns nil.
func (s *Subscription) Close() error {
	s.bus.remove(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, s.head, s.bytes = nil, 0, 0
	s.err, s.closed = ErrClosed, true
	s.wake()
	return nil
}

// relayed notes that a Server has passed on all that it has read.
func (s *Subscription) relayed(beyond func() int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beyond, s.inHand = beyond, 0
}

func (s *Subscription) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *Subscription) wake() {
	select {
	case s.ready <- struct{}{}:
	default:
	}
}

// pop is Next without the wait; it reports false if Next would have to.
func (s *Subscription) pop() (Event, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.head == len(s.queue) {
		if s.err != nil {
			s.wake()
		}
		return Event{}, s.err != nil, s.err
	}
	e := s.queue[s.head]
	s.queue[s.head] = entry{}
	s.bytes, s.inHand, s.taken = s.bytes-e.size(), s.inHand+e.size(), s.taken+1
	if s.head++; s.head < len(s.queue) {
		s.wake()
	} else if s.queue, s.head = s.queue[:0], 0; cap(s.queue) > spareEntries {
		s.queue = nil
	}
	if e.gap != nil {
		return Event{}, true, e.gap
	}
	return e.event, true, nil
}

// push queues e, or reports false and records a gap. An event is never too
// large by itself.
func (s *Subscription) push(e Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := s.bus.queueBytes
	if s.dropping {
		limit /= 2
	}
	if s.dropping = s.bytes > limit; s.dropping {
		s.openGap(errSlow).Missed++
		return false
	}
	s.append(entry{event: e})
	return true
}

func (s *Subscription) pushGap(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.openGap(cause).Cause = cause
}

// openGap returns the gap at the end of the queue, which it adds if need be.
func (s *Subscription) openGap(cause error) *GapError {
	if s.head == len(s.queue) || s.queue[len(s.queue)-1].gap == nil {
		s.append(entry{gap: &GapError{Cause: cause}})
	}
	return s.queue[len(s.queue)-1].gap
}

func (s *Subscription) append(e entry) {
	if len(s.queue) == cap(s.queue) && s.head > len(s.queue)/2 {
		n := copy(s.queue, s.queue[s.head:])
		clear(s.queue[n:])
		s.queue, s.head = s.queue[:n], 0
	}
	s.queue = append(s.queue, e)
	s.bytes += e.size()
	s.wake()
}

func (s *Subscription) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	s.wake()
}

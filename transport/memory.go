package transport

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// allowance is what a connection's first two messages in hand may each hold outside
	// the budget, so that sign-ins and ordinary requests never wait for it.
	allowance = 8 << 10
	// modest messages may also use the last quarter of a pool, so that large ones cannot keep them out.
	modest = 128 << 10
	// minRate is the bytes a second that a connection must move to keep its
	// share of the budget while others wait.
	minRate = 64 << 10
	// strangerPipeline is Limits.Pipeline for an untrusted connection. Each
	// request costs a goroutine, however small it is.
	strangerPipeline = 2
)

// Memory is the budget for the messages and replies of all servers that share it. Its size
// is Limits.MemoryBytes of the first of them. The zero value is ready.
type Memory struct {
	once                        sync.Once
	strangers, trusted, replies pool
}

func (m *Memory) size(l Limits) {
	m.once.Do(func() {
		m.strangers.limit, m.trusted.limit, m.replies.limit = l.UntrustedBytes, l.MemoryBytes/3, l.MemoryBytes/3
	})
}

// pool is one part of a budget. Readers that each hold part of a message could wait for one
// another for ever, and a message may be larger than the pool. So one at a time gets the
// spare place, and what it holds is not counted.
type pool struct {
	mu          sync.Mutex
	limit, used int
	spareTaken  bool
	waiting     list.List // of *waiter, oldest first
}

// hold is what one message has of a pool. The zero value holds nothing.
type hold struct {
	pool  *pool
	bytes int
	spare bool
}

type waiter struct {
	hold    *hold
	more    int
	granted chan struct{}
}

// try lets h grow if there is room. The pool is locked.
func (p *pool) try(h *hold, more int) bool {
	limit := p.limit
	if h.bytes+more > modest {
		limit -= limit / 4
	}
	switch {
	case p.used+more <= limit:
		p.used, h.bytes = p.used+more, h.bytes+more
	case !p.spareTaken:
		p.used, p.spareTaken, h.bytes, h.spare = p.used-h.bytes, true, 0, true
	default:
		return false
	}
	return true
}

// grow waits until h may hold more bytes. Meanwhile pause is called again and again, until it fails.
func (h *hold) grow(more int, pause func(granted <-chan struct{}) error) error {
	p := h.pool
	if h.spare || more <= 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.try(h, more) {
		if h.spare { // what it held is free now
			p.wake()
		}
		return nil
	}
	w := &waiter{h, more, make(chan struct{})}
	for place := p.waiting.PushBack(w); w.hold != nil; {
		p.mu.Unlock()
		err := pause(w.granted)
		if p.mu.Lock(); err != nil {
			p.waiting.Remove(place)
			return err
		}
	}
	return nil
}

// maxOvertaken bounds how many waiters one release looks past for one that fits.
const maxOvertaken = 4096

// wake serves the waiters that now fit. The pool is locked.
func (p *pool) wake() {
	for place, passed := p.waiting.Front(), 0; place != nil && passed < maxOvertaken; {
		w, next := place.Value.(*waiter), place.Next()
		if p.try(w.hold, w.more) {
			w.hold = nil
			close(w.granted)
			p.waiting.Remove(place)
		} else {
			passed++
		}
		place = next
	}
}

func (h *hold) release() {
	if h.bytes == 0 && !h.spare {
		return
	}
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used, p.spareTaken = p.used-h.bytes, p.spareTaken && !h.spare
	h.bytes, h.spare = 0, false
	p.wake()
}

// inTheWay reports whether h holds something while others wait.
func (h *hold) inTheWay() bool {
	if h.pool == nil {
		return false
	}
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	return (h.bytes > 0 || h.spare) && h.pool.waiting.Len() > 0
}

// account is one connection's use of a budget. Only its reader calls the methods, but for limited and release.
// A nil account, which a client's link has, is not limited.
type account struct {
	memory  *Memory // nil for a local peer
	exempt  atomic.Bool
	inHand  atomic.Int32 // messages that have been read and not released
	reading hold
	size    int  // of the buffers of the message being read
	free    int  // its allowance
	drawing bool // it drew on the budget at the last heartbeat
}

// limited reports whether the connection is a stranger's.
func (a *account) limited() bool { return a != nil && !a.exempt.Load() }

func (a *account) counted() bool { return a != nil && a.memory != nil }

// take waits until the message being read may grow by n bytes.
func (a *account) take(l *link, n int) error {
	if !a.counted() {
		return nil
	}
	if a.reading.pool == nil {
		if a.reading.pool = &a.memory.trusted; a.limited() {
			a.reading.pool = &a.memory.strangers
		}
		if a.free = 0; a.inHand.Load() < strangerPipeline {
			a.free = allowance
		}
	}
	a.size += n
	var since time.Time
	return a.reading.grow(min(n, a.size-a.free), func(granted <-chan struct{}) error {
		if a.drawing = false; since.IsZero() {
			since = time.Now()
		} else if time.Since(since) >= l.Idle {
			return errNoMemory
		}
		return l.pause(granted)
	})
}

// endMessage returns what the message just read holds, for release.
func (a *account) endMessage() (h hold) {
	if a.counted() {
		a.inHand.Add(1)
		h, a.reading, a.size, a.drawing = a.reading, hold{}, 0, false
	}
	return h
}

func (a *account) release(h hold) {
	if a.counted() {
		a.inHand.Add(-1)
		h.release()
	}
}

// hogs reports whether a message that others are waiting behind has grown too
// little in a whole heartbeat.
func (a *account) hogs(arrived int, heartbeat time.Duration) bool {
	if !a.counted() {
		return false
	}
	wholeBeat := a.drawing
	a.drawing = a.size > a.free
	return wholeBeat && a.reading.inTheWay() && float64(arrived) < minRate*heartbeat.Seconds()
}

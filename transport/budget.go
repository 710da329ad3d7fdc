package transport

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// allowance is what each untrusted connection may hold outside the budget,
	// so that sign-ins and ordinary returns never wait for it.
	allowance = 8 << 10
	// minRate is the bytes a second that a connection must bring to keep its
	// share of the budget while others wait.
	minRate = 64 << 10
	// strangerPipeline is Limits.Pipeline for an untrusted connection. Each
	// request costs a goroutine, however small it is.
	strangerPipeline = 2
)

// budget is the memory that a server's untrusted connections share. Readers
// that each hold part of a message could wait for one another for ever, so one
// at a time may overdraw it.
type budget struct {
	mu        sync.Mutex
	free      int
	overdrawn *account
	waiting   int
	changed   chan struct{} // closed when memory comes back; nil if nobody waits
}

// account is one connection's share of a budget. A nil account, like a trusted
// one, is not limited.
type account struct {
	budget   *budget
	exempt   atomic.Bool
	reading  int // bytes of the message being read
	handling int // bytes of messages read and not yet released
	waiting  bool
	drawing  bool // the message being read drew on the budget at the last heartbeat
}

func (a *account) limited() bool { return a != nil && !a.exempt.Load() }

func (a *account) drawn() int { return max(0, a.reading+a.handling-allowance) }

// adjust changes the account and the budget together. The budget is locked.
func (a *account) adjust(reading, handling int) {
	b, before := a.budget, a.drawn()
	a.reading += reading
	a.handling += handling
	b.free += before - a.drawn()
	// A connection may also be waiting for its own earlier messages.
	returned := a.drawn() < before || a.waiting && handling < 0
	if b.overdrawn == a && a.handling == 0 && (handling < 0 || a.reading == 0) {
		b.overdrawn, returned = nil, true
	}
	if returned && b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// take waits until the message being read may grow by n bytes.
func (a *account) take(l *link, n int) error {
	if !a.limited() {
		return nil
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	var since time.Time
	for a.limited() {
		need := max(0, a.reading+a.handling+n-allowance) - a.drawn()
		fits := need == 0 || need <= b.free
		if !fits && b.overdrawn == nil && a.handling == 0 {
			b.overdrawn = a
		}
		if fits || b.overdrawn == a && a.handling == 0 {
			a.adjust(n, 0)
			break
		}
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) >= l.Idle {
			return errDisplaced
		}
		if err := a.wait(l); err != nil {
			return err
		}
	}
	return nil
}

// wait unlocks the budget until it may have changed.
func (a *account) wait(l *link) error {
	b := a.budget
	a.waiting, a.drawing = true, false
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	changed := b.changed
	b.waiting++
	b.mu.Unlock()
	err := l.pause(changed)
	b.mu.Lock()
	b.waiting--
	a.waiting = false
	return err
}

// holds reports whether the message being read has taken n bytes or more.
func (a *account) holds(n int) bool {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.reading >= n
}

// endMessage returns what the message just read holds, to be released later.
func (a *account) endMessage() int {
	if !a.limited() {
		return 0
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	n := a.reading
	a.drawing = false
	a.adjust(-n, n)
	return n
}

func (a *account) release(n int) {
	if n == 0 || !a.limited() {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.limited() {
		a.adjust(0, -n)
	}
}

// settle gives everything back and ends the limit.
func (a *account) settle() {
	if !a.limited() {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.exempt.Store(true)
	a.adjust(-a.reading, -a.handling)
}

// hogs reports whether a message that others are waiting behind has grown too
// little in a whole heartbeat.
func (a *account) hogs(arrived int, heartbeat time.Duration) bool {
	if !a.limited() {
		return false
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	wholeBeat := a.drawing
	a.drawing = a.reading > allowance
	return wholeBeat && a.budget.waiting > 0 && float64(arrived) < minRate*heartbeat.Seconds()
}

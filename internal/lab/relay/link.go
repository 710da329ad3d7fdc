// Package relay puts faults between the two ends of connections, for tests.
//
// A [Link] holds the faults. A [Relay] is a Link behind a loopback port, for
// other processes; [Link.Dialer] is one behind a dial function, which also works
// with package memnet under testing/synctest.
package relay

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/saltwire/saltwire/internal/memnet"
)

// Direction is a way that bytes travel.
type Direction uint8

// The directions.
const (
	Up   Direction = 1 << iota // from the end that dialed
	Down                       // to it
	Both = Up | Down
)

// DialFunc has the signature of net.Dialer.DialContext.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Link carries connections. A fault holds for present and future ones, until
// Heal. The zero value is ready, and safe for concurrent use.
type Link struct {
	group sync.WaitGroup

	mu       sync.Mutex
	faults   [Down + 1]faults // by direction
	refusing bool
	closed   bool
	changed  chan struct{} // closed when the faults change; nil if nobody waits
	pairs    map[*pair]struct{}
	total    int
}

type faults struct {
	delay          time.Duration
	discard, stall bool
}

// Delay makes bytes arrive d after they were sent, in order.
func (l *Link) Delay(dir Direction, d time.Duration) { l.set(dir, func(f *faults) { f.delay = d }) }

// Discard drops bytes silently, and the close of a connection too. As a stream
// cannot have a hole, one that has lost a byte stays mute in that direction
// after Heal.
func (l *Link) Discard(dir Direction) { l.set(dir, func(f *faults) { f.discard = true }) }

// Stall stops carrying bytes, so that the sender's buffers fill. Nothing is lost.
func (l *Link) Stall(dir Direction) { l.set(dir, func(f *faults) { f.stall = true }) }

// Refuse turns new connections away. It leaves the present ones alone.
func (l *Link) Refuse() { l.set(Up, func(*faults) { l.refusing = true }) }

// Heal ends all faults.
func (l *Link) Heal() { l.set(Both, func(f *faults) { *f, l.refusing = faults{}, false }) }

func (l *Link) set(dir Direction, edit func(*faults)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range []Direction{Up, Down} {
		if dir&d != 0 {
			edit(&l.faults[d])
		}
	}
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Cut closes both ends of the present connections. What is on its way is lost.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p := range l.pairs {
		p.cut()
	}
}

// Connections returns how many connections are open, and how many were ever made.
func (l *Link) Connections() (open, total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.pairs), l.total
}

// Close cuts the link for good, and waits for its goroutines.
func (l *Link) Close() error {
	l.set(Up, func(*faults) { l.closed = true })
	l.Cut()
	l.group.Wait()
	return nil
}

// Dialer returns a function that dials with dial, through the link.
func (l *Link) Dialer(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if l.refuses() {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		server, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		near, far := memnet.Pipe(server.LocalAddr(), server.RemoteAddr())
		l.join(far, server)
		return near, nil
	}
}

func (l *Link) refuses() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refusing || l.closed
}

// await returns the faults of a direction once it is not stalled, or reports
// false if ctx ends first.
func (l *Link) await(ctx context.Context, dir Direction) (faults, bool) {
	for ctx.Err() == nil {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		f, changed := l.faults[dir], l.changed
		l.mu.Unlock()
		if !f.stall {
			return f, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return faults{}, false
}

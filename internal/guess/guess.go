// Package guess slows down the guessing of passwords, for each name and each address.
//
// Only different wrong passwords count. Callers who all retry one old password cost one
// check at a time, and do not keep out whoever has the new one.
package guess

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/job"
)

// ErrTooMany reports a password that was not checked.
var ErrTooMany = fmt.Errorf("%w: too many wrong passwords have come for this name or from this address; wait, or use a token", job.ErrOverloaded)

// A rate is how many wrong passwords may come at once, and how soon each is forgiven.
type rate struct {
	burst int
	every time.Duration
}

var (
	perName    = rate{30, time.Second}
	perAddress = rate{20, 2 * time.Second}
	// Gateways and proxies are on this host, and bring the mistakes of all their users.
	perLoopback = rate{256, 100 * time.Millisecond}
)

const remembered = 1 << 15

// A Limiter is safe for concurrent use. It keeps only keyed hashes of names and passwords.
type Limiter struct {
	seed maphash.Seed

	mu       sync.Mutex
	forgiven recent.Map[uint64, time.Time] // by name or address: when its last wrong password is
	wrong    recent.Map[uint64, struct{}]  // credentials that have been counted
	familiar recent.Map[uint64, struct{}]  // a name with an address from which it has logged in
	checking map[uint64]int                // by name or address
	flights  map[uint64]*flight            // by credentials
}

type flight struct {
	done    chan struct{}
	checked bool
	err     error
}

type account struct {
	key uint64
	rate
}

// New returns a limiter that has seen no password.
func New() *Limiter {
	l := &Limiter{seed: maphash.MakeSeed(), checking: map[uint64]int{}, flights: map[uint64]*flight{}}
	l.forgiven.Size, l.wrong.Size, l.familiar.Size = remembered, remembered, remembered
	return l
}

// Check calls verify, whose error for a wrong password is [job.ErrUnauthenticated], or
// returns [ErrTooMany]. The address has a port, and is empty for a caller in this process.
func (l *Limiter) Check(ctx context.Context, c job.Credentials, address string, verify func() error) error {
	hash := func(parts ...string) uint64 {
		var all [4]string
		copy(all[:], parts)
		return maphash.Comparable(l.seed, all)
	}
	host, from := hostOf(address)
	attempt, pair := hash("password", c.Eauth, c.User, c.Password), hash("pair", c.Eauth, strings.ToLower(c.User), host)
	accounts := []account{{hash("name", c.Eauth, strings.ToLower(c.User)), perName}, {hash("host", host), from}}

	l.mu.Lock()
	if _, known := l.familiar.Get(pair); known { // strangers elsewhere cannot use up this name's turns
		accounts[0].key = pair
	}
	if _, counted := l.wrong.Get(attempt); counted {
		accounts = nil
	}
	f, follows := l.flights[attempt]
	if !follows {
		f = &flight{done: make(chan struct{})}
		l.flights[attempt] = f
	}
	l.mu.Unlock()
	if follows {
		return f.follow(ctx, func() error { return l.Check(ctx, c, address, verify) }, verify)
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.flights, attempt)
		close(f.done)
	}()
	if err := l.begin(ctx, accounts); err != nil {
		return err
	}
	defer func() { l.end(accounts, f.err, attempt, pair) }()
	f.err = errors.ErrUnsupported // stands if verify panics
	f.err, f.checked = verify(), true
	return f.err
}

// follow shares the first caller's refusal. A success is not shared, as a password may be good for one use.
func (f *flight) follow(ctx context.Context, again, verify func() error) error {
	select {
	case <-f.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	switch {
	case !f.checked || errors.Is(f.err, context.Canceled) || errors.Is(f.err, context.DeadlineExceeded):
		return again()
	case f.err != nil:
		return f.err
	}
	return verify()
}

// hostOf counts an IPv6 network as one address, as each user has a whole one.
func hostOf(address string) (string, rate) {
	endpoint, err := netip.ParseAddrPort(address)
	host := endpoint.Addr().Unmap()
	if err != nil || host.IsLoopback() {
		return "", perLoopback
	}
	network, _ := host.Prefix(min(host.BitLen(), 64))
	return network.String(), perAddress
}

// begin waits until the checks under way could all fail without passing the limit.
func (l *Limiter) begin(ctx context.Context, accounts []account) error {
	for {
		spent, crowded := false, false
		l.mu.Lock()
		for _, a := range accounts {
			at, _ := l.forgiven.Get(a.key)
			owed := int((max(time.Until(at), 0) + a.every - 1) / a.every)
			spent, crowded = spent || owed >= a.burst, crowded || owed+l.checking[a.key] >= a.burst
		}
		for _, a := range accounts {
			if !crowded {
				l.checking[a.key]++
			}
		}
		if l.mu.Unlock(); spent {
			return ErrTooMany
		} else if !crowded {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *Limiter) end(accounts []account, verdict error, attempt, pair uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A caller who hangs up on a check that takes long has learnt that the password is wrong.
	wrong := errors.Is(verdict, job.ErrUnauthenticated)
	for _, a := range accounts {
		if l.checking[a.key]--; l.checking[a.key] == 0 {
			delete(l.checking, a.key)
		}
		if at, _ := l.forgiven.Get(a.key); wrong || errors.Is(verdict, context.Canceled) {
			l.forgiven.Put(a.key, time.Now().Add(max(time.Until(at), 0)+a.every))
		}
	}
	if wrong {
		l.wrong.Put(attempt, struct{}{})
	} else if verdict == nil {
		l.wrong.Delete(attempt)
		l.familiar.Put(pair, struct{}{})
	}
}

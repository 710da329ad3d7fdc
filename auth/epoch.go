package auth

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/crypt"
)

const (
	secretSize = 32
	// grace is how long the keys from before a rotation still open requests.
	grace = 10 * time.Minute
	// maxEarlier bounds the generations that do, as each is one more key to try on a request that none opens.
	maxEarlier = 8
)

// epoch is a generation with what is derived from it.
type epoch struct {
	Generation
	fleet   *crypt.Cipher
	proof   func() ([]byte, error) // the master's signature over the fleet key
	entered time.Time
	before  atomic.Pointer[epoch]

	mu       sync.RWMutex
	sessions map[string]*Session
	arrivals
}

// current returns the store's generation, and makes the first one.
func (a *Authority) current(ctx context.Context) (*epoch, error) {
	for {
		last := a.epoch.Load()
		g, err := a.cfg.Generations.Current(ctx)
		switch {
		case err != nil:
			return nil, fmt.Errorf("read the key generation: %w", err)
		case g.Number == 0:
			if err := a.replace(ctx, g); err != nil && !errors.Is(err, ErrRotated) {
				return nil, err
			}
			continue
		case last != nil && bytes.Equal(last.Secret, g.Secret):
			return last, nil
		}
		e := &epoch{Generation: g, entered: time.Now(), sessions: map[string]*Session{}, arrivals: newArrivals(last)}
		if e.fleet, err = crypt.DeriveCipher(a.cfg.Suite.Symmetric, g.Secret, "fleet"); err != nil {
			return nil, err
		}
		e.proof = sync.OnceValues(func() ([]byte, error) { return a.cfg.Key.Prove(fleetDigest(e.fleet)) })
		e.before.Store(last)
		if a.epoch.CompareAndSwap(last, e) {
			e.trimEarlier()
			return e, nil
		}
	}
}

func (a *Authority) replace(ctx context.Context, old Generation) error {
	next := Generation{Number: old.Number + 1, Secret: make([]byte, secretSize), Created: time.Now()}
	rand.Read(next.Secret)
	if err := a.cfg.Generations.Replace(ctx, next); err != nil {
		return fmt.Errorf("save a new key generation: %w", err)
	}
	return nil
}

// trimEarlier drops the oldest epochs, and keeps little more than the secrets of those before the last.
func (e *epoch) trimEarlier() {
	for n, earlier := 1, e.recent(); earlier != nil; n, earlier = n+1, earlier.recent() {
		if n == maxEarlier {
			earlier.before.Store(nil)
		}
		if n > 1 {
			earlier.mu.Lock()
			earlier.sessions, earlier.arrivals = map[string]*Session{}, newArrivals(nil)
			earlier.mu.Unlock()
		}
	}
}

// recent returns the epoch before this one during the grace period, and forgets it afterwards.
func (e *epoch) recent() *epoch {
	before := e.before.Load()
	if before != nil && time.Since(e.entered) > grace {
		e.before.Store(nil)
		return nil
	}
	return before
}

func (e *epoch) kept(id string) *Session {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.sessions[id]
}

// session derives a minion's key from the secret, and never from the fleet key, which every minion holds.
func (e *epoch) session(id string, key *crypt.PublicKey) (*Session, error) {
	if s := e.kept(id); s != nil && s.Key.Equal(key) {
		return s, nil
	}
	cipher, err := crypt.DeriveCipher(e.fleet.Algorithm(), e.Secret, "session "+holderOf(id, key).Fingerprint+" "+id)
	return &Session{ID: id, Key: key, Cipher: cipher, epoch: e}, err
}

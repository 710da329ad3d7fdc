package auth

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/crypt"
)

// KeyState is where a master has filed a minion's key.
type KeyState string

// The states. A denied key is a second key that was offered for a known id.
const (
	Accepted KeyState = "accepted"
	Pending  KeyState = "pending"
	Rejected KeyState = "rejected"
	Denied   KeyState = "denied"
)

// A KeyStore files minions' public keys, at most one for each state and id. It
// is safe for concurrent use. An [Authority] gives it only ids that can name a file.
type KeyStore interface {
	// Get returns a key. Its error wraps ErrNoKey if there is none, and
	// crypt.ErrKey if what is stored is not a key. It is called for every request.
	Get(ctx context.Context, state KeyState, id string) (*crypt.PublicKey, error)
	// Put adds or replaces a key.
	Put(ctx context.Context, state KeyState, id string, key *crypt.PublicKey) error
	// Delete removes a key, if there is one.
	Delete(ctx context.Context, state KeyState, id string) error
	// List returns the ids in a state, sorted.
	List(ctx context.Context, state KeyState) ([]string, error)
	// Revision returns a number that differs from the last one whenever the accepted
	// keys may have changed, whoever changed them. It is called for every publish.
	Revision(ctx context.Context) (uint64, error)
}

// MemoryKeys is a [KeyStore] that lasts as long as the process. The zero value is empty.
type MemoryKeys struct {
	mu       sync.RWMutex
	keys     map[KeyState]map[string]*crypt.PublicKey
	revision uint64
}

// Get implements [KeyStore].
func (s *MemoryKeys) Get(_ context.Context, state KeyState, id string) (*crypt.PublicKey, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if key := s.keys[state][id]; key != nil {
		return key, nil
	}
	return nil, ErrNoKey
}

// Put implements [KeyStore].
func (s *MemoryKeys) Put(_ context.Context, state KeyState, id string, key *crypt.PublicKey) error {
	s.change(state, func(keys map[string]*crypt.PublicKey) { keys[id] = key })
	return nil
}

// Delete implements [KeyStore].
func (s *MemoryKeys) Delete(_ context.Context, state KeyState, id string) error {
	s.change(state, func(keys map[string]*crypt.PublicKey) { delete(keys, id) })
	return nil
}

func (s *MemoryKeys) change(state KeyState, apply func(map[string]*crypt.PublicKey)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys == nil {
		s.keys = map[KeyState]map[string]*crypt.PublicKey{}
	}
	if s.keys[state] == nil {
		s.keys[state] = map[string]*crypt.PublicKey{}
	}
	apply(s.keys[state])
	if state == Accepted {
		s.revision++
	}
}

// List implements [KeyStore].
func (s *MemoryKeys) List(_ context.Context, state KeyState) ([]string, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.keys[state])), nil
}

// Revision implements [KeyStore].
func (s *MemoryKeys) Revision(context.Context) (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision, nil
}

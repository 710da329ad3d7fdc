package gate

import (
	"context"
	"sync"
)

// Keyed is a lock for each key, so that one key's holder never keeps another key waiting.
// It costs memory only for keys that are in use. The zero value is ready.
type Keyed[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{} // closed on release; nil while nobody waits
}

// Enter waits for the key's turn.
func (k *Keyed[K]) Enter(ctx context.Context, key K) error {
	for {
		k.mu.Lock()
		released, taken := k.held[key]
		if k.held == nil {
			k.held = map[K]chan struct{}{}
		}
		if taken && released == nil {
			released = make(chan struct{})
		}
		k.held[key] = released
		if k.mu.Unlock(); !taken {
			return nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Leave ends the key's turn.
func (k *Keyed[K]) Leave(key K) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if released := k.held[key]; released != nil {
		close(released)
	}
	delete(k.held, key)
}

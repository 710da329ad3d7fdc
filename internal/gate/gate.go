// Package gate bounds how many goroutines do a thing at once.
package gate

import "context"

// Gate is a semaphore with as many places as its capacity: make(gate.Gate, n).
// With one place it is a lock that a caller can stop waiting for.
type Gate chan struct{}

// Enter waits for a place. A context that has ended gets none, even if one is free.
func (g Gate) Enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TryEnter takes a place if one is free.
func (g Gate) TryEnter() bool {
	select {
	case g <- struct{}{}:
		return true
	default:
		return false
	}
}

// Leave gives a place back.
func (g Gate) Leave() { <-g }

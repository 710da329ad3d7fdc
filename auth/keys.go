package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/job"
)

// KeyChange is something that an operator did through [Keys].
type KeyChange struct {
	ID string
	// State is the key's new state. It is empty for a key that was deleted.
	State KeyState
	Key   *crypt.PublicKey
}

// Keys is what salt-key does. It is safe for concurrent use.
type Keys struct {
	store    KeyStore
	onChange func(context.Context, KeyChange)
	turns    gate.Keyed[string]
}

// List returns the ids in a state, sorted.
func (k *Keys) List(ctx context.Context, state KeyState) ([]string, error) {
	return k.store.List(ctx, state)
}

// Get returns the key of an id in a state, or an error that wraps [ErrNoKey].
func (k *Keys) Get(ctx context.Context, state KeyState, id string) (*crypt.PublicKey, error) {
	if err := job.CheckMinionID(id); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoKey, err)
	}
	key, err := k.store.Get(ctx, state, id)
	if err != nil {
		return nil, fmt.Errorf("%s key of %.80q: %w", state, id, err)
	}
	return key, nil
}

// Accept accepts an id's pending key; one that is accepted already is no error. With
// from, it takes the key in the first of those states that has one: [Denied] replaces
// the old key of a minion that was installed anew.
func (k *Keys) Accept(ctx context.Context, id string, from ...KeyState) error {
	return k.move(ctx, id, Accepted, from, Pending)
}

// Reject rejects an id's pending or accepted key; one that is rejected already is no
// error. With from, it takes the key in the first of those states that has one.
func (k *Keys) Reject(ctx context.Context, id string, from ...KeyState) error {
	return k.move(ctx, id, Rejected, from, Pending, Accepted)
}

func (k *Keys) move(ctx context.Context, id string, to KeyState, from []KeyState, usual ...KeyState) error {
	named := len(from) > 0
	if !named {
		from = usual
	}
	err := k.change(ctx, KeyChange{ID: id, State: to}, func(c *KeyChange) (err error) {
		for _, state := range from {
			if c.Key, err = k.Get(ctx, state, id); err == nil {
				return k.file(ctx, id, c.Key, to, slices.Clone(from)...)
			} else if !errors.Is(err, ErrNoKey) {
				return err
			}
		}
		return fmt.Errorf("%q among %s: %w", id, from, ErrNoKey)
	})
	if !named && errors.Is(err, ErrNoKey) {
		if _, missing := k.Get(ctx, to, id); missing == nil {
			return nil
		}
	}
	return err
}

// Seed accepts a key before its minion has asked, in place of any that the id has.
func (k *Keys) Seed(ctx context.Context, id string, key *crypt.PublicKey) error {
	return k.change(ctx, KeyChange{id, Accepted, key}, func(*KeyChange) error {
		return k.file(ctx, id, key, Accepted, Pending, Rejected, Denied)
	})
}

// Delete removes an id's keys in the given states, or in all. The minion cannot read
// the next job, but may sign in again with a new pending key.
func (k *Keys) Delete(ctx context.Context, id string, from ...KeyState) error {
	if len(from) == 0 {
		from = []KeyState{Accepted, Pending, Rejected, Denied}
	}
	return k.change(ctx, KeyChange{ID: id}, func(*KeyChange) error {
		found := slices.DeleteFunc(slices.Clone(from), func(state KeyState) bool {
			_, err := k.store.Get(ctx, state, id)
			return errors.Is(err, ErrNoKey)
		})
		if len(found) == 0 {
			return fmt.Errorf("delete key of %q: %w", id, ErrNoKey)
		}
		return k.remove(ctx, id, found)
	})
}

func (k *Keys) change(ctx context.Context, c KeyChange, apply func(*KeyChange) error) error {
	if err := job.CheckMinionID(c.ID); err != nil {
		return err
	}
	if err := k.turns.Enter(ctx, c.ID); err != nil {
		return err
	}
	err := apply(&c)
	k.turns.Leave(c.ID)
	if err == nil && k.onChange != nil {
		k.onChange(ctx, c)
	}
	return err
}

// file stores a key in one state and removes the id from others. The caller has the id's turn.
func (k *Keys) file(ctx context.Context, id string, key *crypt.PublicKey, to KeyState, from ...KeyState) error {
	if err := k.store.Put(ctx, to, id, key); err != nil {
		return fmt.Errorf("store %s key of %q: %w", to, id, err)
	}
	return k.remove(ctx, id, slices.DeleteFunc(from, func(state KeyState) bool { return state == to }))
}

func (k *Keys) remove(ctx context.Context, id string, from []KeyState) error {
	for _, state := range from {
		if err := k.store.Delete(ctx, state, id); err != nil {
			return fmt.Errorf("remove %s key of %q: %w", state, id, err)
		}
	}
	return nil
}

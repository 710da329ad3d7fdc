package auth

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/saltwire/saltwire/crypt"
)

// admit judges an applicant's key, and files it.
func (a *Authority) admit(ctx context.Context, who Applicant) (Outcome, error) {
	if a.cfg.Full != nil && a.cfg.Full(who.ID) {
		return OutcomeFull, nil
	}
	turn := a.keys.turnOf(who.ID)
	if err := turn.Enter(ctx); err != nil {
		return "", err
	}
	defer turn.Leave()
	state, known, err := a.lookUp(ctx, who.ID)
	switch same := who.Key.Equal(known); {
	case state == Accepted && same:
		return OutcomeAccept, nil
	case a.cfg.InsecureOpenMode:
		return OutcomeAccept, a.keys.file(ctx, who.ID, who.Key, Accepted, Pending, Rejected)
	case state == Rejected:
		return OutcomeReject, nil
	case err != nil:
		return "", err
	case state != "" && !same:
		if denied, _ := a.cfg.Keys.Get(ctx, Denied, who.ID); who.Key.Equal(denied) {
			return OutcomeDenied, nil
		}
		return OutcomeDenied, a.keys.file(ctx, who.ID, who.Key, Denied)
	}
	verdict := Pending
	if a.cfg.Decide != nil {
		verdict = a.cfg.Decide(ctx, who)
	}
	switch {
	case verdict == Accepted:
		return OutcomeAccept, a.keys.file(ctx, who.ID, who.Key, Accepted, Pending)
	case verdict == Rejected:
		if room, err := a.room(ctx, Rejected); !room {
			return OutcomeReject, err
		}
		return OutcomeReject, a.keys.file(ctx, who.ID, who.Key, Rejected, Pending)
	case state == Pending:
		return OutcomePend, nil
	}
	if room, err := a.room(ctx, Pending); !room {
		return OutcomeFull, err
	}
	return OutcomePend, a.keys.file(ctx, who.ID, who.Key, Pending)
}

// lookUp returns the state that counts for an id, or none. It reads in the
// direction in which salt-key moves files, so a key in motion is not missed.
func (a *Authority) lookUp(ctx context.Context, id string) (state KeyState, key *crypt.PublicKey, err error) {
	for _, candidate := range []KeyState{Pending, Accepted, Rejected} {
		found, getErr := a.keys.Get(ctx, candidate, id)
		switch {
		case errors.Is(getErr, ErrNoKey):
		case getErr != nil && !errors.Is(getErr, crypt.ErrKey):
			return "", nil, getErr
		case getErr != nil && candidate == Pending: // cut short by a power failure; file it again
		default:
			state, key, err = candidate, found, getErr
		}
	}
	return state, key, err
}

// quota counts the keys in a state without listing them for every sign-in.
type quota struct {
	mu      sync.Mutex
	used    int
	counted time.Time
}

// room takes a place for one more key that a stranger offered.
func (a *Authority) room(ctx context.Context, state KeyState) (bool, error) {
	q := a.filed[state]
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.counted) > time.Second {
		ids, err := a.cfg.Keys.List(ctx, state)
		if err != nil {
			return false, err
		}
		q.used, q.counted = len(ids), time.Now()
	}
	q.used++
	return q.used <= a.cfg.MaxPending, nil
}

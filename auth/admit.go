package auth

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/gate"
)

// admit judges an applicant's key, and files it.
func (a *Authority) admit(ctx context.Context, who Applicant) (Outcome, error) {
	if a.cfg.Full != nil && a.cfg.Full(who.ID) {
		return OutcomeFull, nil
	}
	outcome, err := a.judge(ctx, who, "")
	if outcome != "" || err != nil {
		return outcome, err
	}
	// Decide runs outside the id's turn, so that an operator can act meanwhile. The second look sees that.
	verdict := Pending
	if a.cfg.Decide != nil {
		verdict = cmp.Or(a.cfg.Decide(ctx, who), Pending)
	}
	return a.judge(ctx, who, verdict)
}

// judge goes by what is filed for an id. For a key that is new or pending it follows the
// verdict, and has no outcome without one.
func (a *Authority) judge(ctx context.Context, who Applicant, verdict KeyState) (Outcome, error) {
	if err := a.keys.turns.Enter(ctx, who.ID); err != nil {
		return "", err
	}
	defer a.keys.turns.Leave(who.ID)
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
	switch {
	case verdict == "":
		return "", nil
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
	turn    gate.Gate
	used    int
	counted time.Time
}

// room takes a place for one more key that a stranger offered.
func (a *Authority) room(ctx context.Context, state KeyState) (bool, error) {
	q := a.filed[state]
	if err := q.turn.Enter(ctx); err != nil {
		return false, err
	}
	defer q.turn.Leave()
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

package auth

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/saltwire/saltwire/internal/ticket"
)

// After a rotation, the first job that a minion hears makes it sign in. Until it has the keys
// that job is in danger twice. Were the keys to rotate again, the minion would get the new ones
// and have to discard the job. And Salt's minions open each publish in a task of its own (3006
// on every transport, later releases on tcp), so a later job can overtake it, and it is then
// dropped for its serial. So rotations and publishes both wait for the readers of earlier jobs.
const (
	// The wait ends when the sign-ins have stopped for drainQuiet, and after drainLimit at most.
	drainQuiet = 5 * time.Second
	drainLimit = 30 * time.Second
	// settleTime is how long a minion gets, after its sign-in, to take its new keys in.
	settleTime = time.Second
	// maxAbsent bounds the absent minions that one generation tells the next about.
	maxAbsent = 100_000
)

// arrivals follows the readers of one generation's jobs until they have its keys. The epoch's lock guards it.
type arrivals struct {
	awaited map[string]time.Time // when each was first sent a job
	// granted has the holders without a session here, as in a cluster or after a
	// restart, and when each was found. The time is zero if that was before its first job.
	granted map[string]time.Time
	// absent did not come when they were awaited, and are not waited for again until they sign in.
	absent map[string]struct{}
	latest time.Time // of the last sign-in of a minion that was awaited
	mute   int       // subscribers that have been given up on
}

func newArrivals(last *epoch) arrivals {
	a := arrivals{awaited: map[string]time.Time{}, granted: map[string]time.Time{}, absent: map[string]struct{}{}}
	if last != nil {
		last.mu.RLock()
		defer last.mu.RUnlock()
		if len(last.absent) <= maxAbsent {
			a.absent = maps.Clone(last.absent)
		}
	}
	return a
}

// arrive notes a holder of the keys. The caller holds e.mu.
func (e *epoch) arrive(id string) {
	if _, late := e.absent[id]; late { // its jobs are still waiting for it
		delete(e.absent, id)
		e.awaited[id] = time.Now()
	} else if _, awaited := e.awaited[id]; awaited {
		e.latest = time.Now()
	}
}

// greeted notes a subscriber that has shown that it holds this epoch's fleet key.
func (e *epoch) greeted(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.absent, id)
	delete(e.awaited, id)
	if s := e.sessions[id]; s != nil {
		s.granted = time.Time{}
	} else {
		e.granted[id] = time.Time{}
	}
}

// grantOf returns when a minion got the keys, or the zero time if it has since used them. The caller holds e.mu.
func (e *epoch) grantOf(id string) (at time.Time, granted bool) {
	if s := e.sessions[id]; s != nil && s.token.Load() != nil {
		return time.Time{}, true
	} else if s != nil {
		return s.granted, true
	}
	at, granted = e.granted[id]
	return at, granted
}

// lookAtHolders learns of the grants that this authority has not made.
func (a *Authority) lookAtHolders(ctx context.Context, e *epoch) error {
	holders, err := a.cfg.Generations.Holders(ctx, e.Number)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, h := range holders {
		if _, known := e.grantOf(h.ID); known {
			continue
		}
		e.granted[h.ID] = time.Time{}
		if _, awaited := e.awaited[h.ID]; awaited {
			e.granted[h.ID], e.latest = time.Now(), time.Now()
		}
		delete(e.absent, h.ID)
	}
	return err
}

// expect notes the readers of a job that is about to be sent.
func (a *Authority) expect(ctx context.Context, e *epoch, readers []string) error {
	var keyless []string
	unknown := false
	e.mu.RLock()
	for _, id := range readers {
		_, awaited := e.awaited[id]
		_, absent := e.absent[id]
		if at, granted := e.grantOf(id); !awaited && !absent && (!granted || time.Since(at) < settleTime) {
			keyless, unknown = append(keyless, id), unknown || !granted
		}
	}
	e.mu.RUnlock()
	if unknown {
		if err := a.lookAtHolders(ctx, e); errors.Is(err, ErrRotated) {
			return err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range keyless {
		e.awaited[id] = time.Now()
	}
	return nil
}

// straggling returns how long to pause for a reader that lacks the keys, or that got them less than settle ago.
// While the store fails, requests and the clock still end the wait.
func (a *Authority) straggling(ctx context.Context, e *epoch, settle time.Duration) (pause time.Duration, err error) {
	for looked := false; ; looked = true {
		id, left := a.straggler(e, settle)
		if id == "" {
			return 0, nil
		}
		if !looked {
			if err := a.lookAtHolders(ctx, e); errors.Is(err, ErrRotated) {
				return 0, err
			}
			continue
		}
		if _, err := a.acceptedKey(ctx, id); !errors.Is(err, ErrStale) {
			return 5*time.Millisecond + time.Duration(left)*10*time.Microsecond, nil
		}
		e.mu.Lock()
		delete(e.awaited, id)
		e.mu.Unlock()
	}
}

// straggler returns one minion that is worth waiting for, if there is one, and the size of the fleet in play.
func (a *Authority) straggler(e *epoch, settle time.Duration) (id string, fleet int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.awaited) == 0 {
		return "", 0
	}
	audience, size := a.audience.Load(), ticket.Countless
	if audience != nil {
		size = (*audience).Size()
	}
	// Subscribers on zeromq and ws have no names. But once as many minions have the keys as there are subscribers, the rest are not there.
	holders := len(e.sessions) + len(e.granted)
	unaccounted, gaveUp := size-holders-e.mute, false
	for id, sent := range e.awaited {
		at, granted := e.grantOf(id)
		mayCome := unaccounted > 0 || audience != nil && (*audience).Has(id)
		busy := time.Since(sent) < drainQuiet || time.Since(e.latest) < drainQuiet || a.fleetSigningIn()
		switch {
		case granted && time.Since(at) < settle, !granted && mayCome && busy && time.Since(sent) < drainLimit:
			return id, len(e.awaited) + holders
		case !granted:
			e.absent[id], gaveUp = struct{}{}, true
		}
		if !granted || time.Since(at) >= settleTime {
			delete(e.awaited, id)
		}
	}
	if gaveUp {
		e.mute += max(unaccounted, 0)
	}
	return "", 0
}

// fleetSigningIn leaves strangers' sign-ins out, so that they cannot hold publishes back.
func (a *Authority) fleetSigningIn() bool { return a.returning.queued.Load() > 0 }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

package auth

import (
	"context"
	"maps"
	"time"
)

// settleTime is how long a minion gets, after its sign-in, to take its new keys in.
const settleTime = time.Second

// KeepOrder waits until the ticket's publish cannot overtake an earlier one at any of
// these subscribers. Call it for one ticket at a time, in their order.
//
// On tcp, Salt 3007 and 3008 open each publish in a task of its own. Those that come during
// a sign-in resume in any order, and the earlier is then dropped for its serial. So a
// subscriber that lacks the keys gets one publish, and the next when it has them. That
// waits as a rotation does: until the sign-ins have stopped for 5 s, and for 30 s at most.
func (t Ticket) KeepOrder(ctx context.Context, subscribers []string) error {
	a, e := t.authority, t.epoch
	waiting := e.introduce(subscribers)
	granted, looked := map[string]bool{}, false
	for start := time.Now(); len(waiting) > 0 && time.Since(start) < drainLimit; {
		holders, err := a.cfg.Generations.Holders(ctx, e.Number)
		if err != nil {
			break // replaced meanwhile; sending late is all that is left
		}
		for _, h := range holders {
			if until, awaited := waiting[h.ID]; awaited && !granted[h.ID] {
				// One that had its keys by the first look, and was due by then, signed in long ago.
				if granted[h.ID] = true; until.After(start) || looked {
					waiting[h.ID] = time.Now().Add(settleTime)
				}
			}
		}
		looked = true
		e.mu.RLock()
		maps.DeleteFunc(waiting, func(id string, until time.Time) bool {
			return e.usesKeys(id) || time.Now().After(until) && (granted[id] || !a.fleetSigningIn())
		})
		e.mu.RUnlock()
		if len(waiting) == 0 {
			break
		}
		if err := pollPause(ctx, len(holders)); err != nil {
			return err
		}
	}
	return nil
}

// usesKeys reports whether a minion has made a request under this epoch. The caller holds e.mu.
func (e *epoch) usesKeys(id string) bool {
	s := e.sessions[id]
	return s != nil && s.token.Load() != nil
}

// introduce notes each subscriber's first publish. It returns those for whom this is the
// second and who may still be signing in, with the time at which to give up on them.
func (e *epoch) introduce(subscribers []string) map[string]time.Time {
	if len(subscribers) == 0 {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	waiting := map[string]time.Time{}
	for _, id := range subscribers {
		switch first, known := e.introduced[id]; {
		case e.usesKeys(id):
		case !known:
			e.introduced[id] = time.Now()
		case !first.IsZero():
			if e.introduced[id] = (time.Time{}); time.Since(first) < drainLimit {
				waiting[id] = first.Add(drainQuiet)
			}
		}
	}
	return waiting
}

// greeted notes a subscriber that has shown that it holds this epoch's fleet key.
func (e *epoch) greeted(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.introduced[id] = time.Time{}
}

// pollPause spaces out looks at a list of n holders.
func pollPause(ctx context.Context, n int) error {
	select {
	case <-time.After(20*time.Millisecond + time.Duration(n)*20*time.Microsecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

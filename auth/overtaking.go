package auth

import (
	"context"
	"errors"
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
//
// If the keys rotate meanwhile, the ticket is renewed. After an error the publish must
// not be sent, and the next one waits in its place.
func (t *Ticket) KeepOrder(ctx context.Context, subscribers []string) error {
	for {
		first, second := t.epoch.keyless(subscribers)
		err := t.authority.awaitKeys(ctx, t.epoch, maps.Clone(second))
		if err == nil {
			t.epoch.introduce(first, second)
		}
		if !errors.Is(err, ErrRotated) {
			return err
		}
		renewed, err := t.authority.Ticket(ctx, t.readers)
		if err != nil {
			return err
		}
		*t = renewed
	}
}

// awaitKeys waits until each minion has taken the epoch's keys in, or its time is up.
func (a *Authority) awaitKeys(ctx context.Context, e *epoch, waiting map[string]time.Time) error {
	granted, looked := map[string]bool{}, false
	for start := time.Now(); len(waiting) > 0 && time.Since(start) < drainLimit; {
		// While the store fails, requests and the clock still end the wait.
		holders, err := a.cfg.Generations.Holders(ctx, e.Number)
		if errors.Is(err, ErrRotated) {
			return err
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

// keyless returns the subscribers that may lack the keys: those for whom the next
// publish is the first, and those for whom it is the second, with the time at which to give up on them.
func (e *epoch) keyless(subscribers []string) (first []string, second map[string]time.Time) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, id := range subscribers {
		switch sent, known := e.introduced[id]; {
		case e.usesKeys(id):
		case !known:
			first = append(first, id)
		case !sent.IsZero() && time.Since(sent) < drainLimit:
			if second == nil {
				second = map[string]time.Time{}
			}
			second[id] = sent.Add(drainQuiet)
		}
	}
	return first, second
}

// introduce notes that a publish goes out to the subscribers that keyless returned.
func (e *epoch) introduce(first []string, second map[string]time.Time) {
	if len(first)+len(second) == 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range first {
		if _, greeted := e.introduced[id]; !greeted {
			e.introduced[id] = time.Now()
		}
	}
	for id := range second {
		e.introduced[id] = time.Time{}
	}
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

package auth

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/saltwire/saltwire/crypt"
)

const (
	// A rotation waits for the sign-ins of the one before, until they have stopped
	// for drainQuiet, and for drainLimit at most.
	drainQuiet = 5 * time.Second
	drainLimit = 30 * time.Second
	// auditEvery bounds how long a change that the key store did not report goes unseen.
	auditEvery = time.Minute
)

// audit is the last comparison of the holders with the accepted keys.
type audit struct {
	epoch    *epoch
	revision uint64
	at       time.Time
	gone     map[Holder]struct{}
}

// A Ticket lets one publish go out.
type Ticket struct {
	Fleet  *crypt.Cipher
	Serial uint64

	authority *Authority
	epoch     *epoch
	readers   []string
}

// Ticket returns the key and serial of the next publish, which the given minions are
// expected to read. It first rotates the keys if they are too old, or if anyone
// who holds them is no longer accepted. Send publishes in the order of their tickets.
func (a *Authority) Ticket(ctx context.Context, readers []string) (Ticket, error) {
	e, err := a.renew(ctx, func(*epoch) bool { return len(a.audit.gone) > 0 && !a.cfg.InsecureKeepKeys })
	if err != nil {
		return Ticket{}, err
	}
	defer a.rotating.Leave()
	e.await(readers)
	serial, err := a.cfg.Generations.NextSerial(ctx)
	return Ticket{e.fleet, serial, a, e, readers}, err
}

// Maintain does what should not wait for a publish: it revokes removed minions and
// rotates keys that are too old. Call it about once a second.
func (a *Authority) Maintain(ctx context.Context) error {
	_, err := a.renew(ctx, func(*epoch) bool { return false })
	if err == nil {
		a.rotating.Leave()
	}
	return err
}

// Rotate replaces all symmetric keys. Each minion signs in again when it next hears a job.
func (a *Authority) Rotate(ctx context.Context) error {
	old, err := a.current(ctx)
	if err == nil {
		_, err = a.renew(ctx, func(e *epoch) bool { return e == old })
	}
	if err == nil {
		a.rotating.Leave()
	}
	return err
}

// renew rotates until the keys are young and not due. On success the caller has a.rotating.
func (a *Authority) renew(ctx context.Context, due func(*epoch) bool) (*epoch, error) {
	if err := a.rotating.Enter(ctx); err != nil {
		return nil, err
	}
	for rotated := false; ; {
		e, err := a.current(ctx)
		if err == nil {
			err = a.check(ctx, e)
		}
		if err == nil {
			e.recent()
			aged := !rotated && a.cfg.KeyLifetime > 0 && time.Since(e.Created) >= a.cfg.KeyLifetime
			if !aged && !due(e) {
				return e, nil
			}
			rotated, err = true, a.rotate(ctx, e)
		}
		if err != nil && !errors.Is(err, ErrRotated) {
			a.rotating.Leave()
			return nil, err
		}
	}
}

// check finds the holders who are no longer accepted, however their keys went.
func (a *Authority) check(ctx context.Context, e *epoch) error {
	revision, err := a.cfg.Keys.Revision(ctx)
	if err != nil || a.audit.epoch == e && a.audit.revision == revision && time.Since(a.audit.at) < auditEvery {
		return err
	}
	holders, err := a.cfg.Generations.Holders(ctx, e.Number)
	if err != nil {
		return err
	}
	gone := map[Holder]struct{}{}
	for _, h := range holders {
		key, err := a.acceptedKey(ctx, h.ID)
		if err != nil && !errors.Is(err, ErrStale) {
			return err
		}
		if err == nil && holderOf(h.ID, key) == h {
			continue
		}
		gone[h] = struct{}{}
		if _, known := a.audit.gone[h]; !known {
			e.forget(h)
			if revoke := a.revoke.Load(); revoke != nil {
				(*revoke)(h.ID)
			}
		}
	}
	a.audit = audit{e, revision, time.Now(), gone}
	return nil
}

func (a *Authority) rotate(ctx context.Context, e *epoch) error {
	if err := a.drain(ctx, e); err != nil {
		return err
	}
	// A key may have gone during the wait, and the next generation will not know its holder.
	if err := a.check(ctx, e); err != nil {
		return err
	}
	if err := a.replace(ctx, e.Generation); err != nil {
		return err
	}
	if a.cfg.OnRotate != nil {
		a.cfg.OnRotate(ctx)
	}
	return nil
}

// drain waits for the minions that are signing in to read a job. Were the keys
// to change first, they would get the new ones and have to discard the job.
func (a *Authority) drain(ctx context.Context, e *epoch) error {
	e.mu.RLock()
	progress, waiting := e.asked, len(e.awaited)
	e.mu.RUnlock()
	for start := time.Now(); waiting > 0 && time.Since(start) < drainLimit; {
		holders, err := a.cfg.Generations.Holders(ctx, e.Number)
		if err != nil {
			return err
		}
		left := e.settle(holders, func(id string) bool {
			_, err := a.acceptedKey(ctx, id)
			return errors.Is(err, ErrStale)
		})
		if left < waiting {
			progress = time.Now()
		}
		if waiting = left; waiting == 0 || time.Since(progress) > drainQuiet && !a.fleetSigningIn() {
			break
		}
		if err := pollPause(ctx, len(holders)+waiting); err != nil {
			return err
		}
	}
	return nil
}

// fleetSigningIn leaves strangers' sign-ins out, so that they cannot hold publishes back.
func (a *Authority) fleetSigningIn() bool { return a.returning.queued.Load() > 0 }

func (e *epoch) await(readers []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	missing := false
	for _, id := range readers {
		if e.sessions[id] == nil {
			e.awaited[id], missing = struct{}{}, true
		}
	}
	if missing {
		e.asked = time.Now()
	}
}

// settle stops waiting for holders and for removed minions, and returns how many are left.
func (e *epoch) settle(holders []Holder, removed func(id string) bool) int {
	e.mu.Lock()
	for _, h := range holders {
		delete(e.awaited, h.ID)
	}
	ids := slices.Collect(maps.Keys(e.awaited))
	e.mu.Unlock()
	// One accepted id is enough to go on waiting, so a large absent fleet is not read.
	for i, id := range ids {
		if !removed(id) {
			return len(ids) - i
		}
		e.mu.Lock()
		delete(e.awaited, id)
		e.mu.Unlock()
	}
	return 0
}

func (e *epoch) forget(h Holder) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.sessions[h.ID]; s != nil && holderOf(h.ID, s.Key) == h {
		delete(e.sessions, h.ID)
	}
}

package auth

import (
	"context"
	"errors"
	"time"

	"github.com/saltwire/saltwire/internal/ticket"
)

// auditEvery bounds how long a change that the key store did not report goes unseen.
const auditEvery = time.Minute

// audit is the last comparison of the holders with the accepted keys.
type audit struct {
	epoch    *epoch
	revision uint64
	at       time.Time
	gone     map[Holder]struct{}
}

// desk is the authority as its publisher sees it.
type desk struct{ *Authority }

func (d desk) Serve(audience ticket.Audience) { d.audience.Store(&audience) }

func (d desk) Workers() int { return cap(d.workers) }

func (d desk) Wait(ctx context.Context) error {
	return d.inOrder(ctx, func(*epoch) error { return nil })
}

func (d desk) Take(ctx context.Context, readers []string) (t ticket.Ticket, err error) {
	err = d.inOrder(ctx, func(e *epoch) (err error) {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if t.Serial, err = d.cfg.Generations.NextSerial(ctx); err != nil {
			return err
		}
		t.Fleet = e.fleet
		return d.expect(ctx, e, readers)
	})
	return t, err
}

// inOrder calls f once a publish may go out, while the keys cannot rotate.
func (a *Authority) inOrder(ctx context.Context, f func(*epoch) error) error {
	for {
		e, err := a.renew(ctx, func(*epoch) bool { return len(a.audit.gone) > 0 && !a.cfg.InsecureKeepKeys })
		if err != nil {
			return err
		}
		pause, err := a.straggling(ctx, e, settleTime)
		if err == nil && pause == 0 {
			err = f(e)
		}
		if a.rotating.Leave(); pause == 0 && !errors.Is(err, ErrRotated) {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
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
			if audience := a.audience.Load(); audience != nil {
				(*audience).Revoke(h.ID)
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

// drain waits for the minions that are signing in to read a job.
func (a *Authority) drain(ctx context.Context, e *epoch) error {
	for {
		pause, err := a.straggling(ctx, e, 0)
		if pause == 0 {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (e *epoch) forget(h Holder) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.sessions[h.ID]; s != nil && holderOf(h.ID, s.Key) == h {
		delete(e.sessions, h.ID)
	}
}

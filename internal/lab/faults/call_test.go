package faults

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// verdictLag is how long before a client calls a minion silent its return may have been stored.
const verdictLag = 5 * time.Second

// call publishes one job through each of the sites at once, follows it there, and returns its number.
func (w *world) call(whom target.Target, takes time.Duration, sites ...*site) int {
	number, jid := w.ledger.open(sites)
	request := job.Request{Target: whom, Fun: workFun, Args: []any{number, takes.Milliseconds()}, JID: jid}
	for _, s := range sites {
		w.calls.Go(func() {
			if err := s.follow(number, request); err != nil {
				w.t.Errorf("job %d on master %d: %v", number, s.number, err)
			}
		})
	}
	return number
}

// follow runs a job, and reports any outcome that is not true.
func (s *site) follow(number int, request job.Request) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	run, err := s.client.Start(ctx, request)
	if _, unknown := errors.AsType[*client.UnknownError](err); unknown {
		return nil
	} else if errors.Is(err, client.ErrUnreachable) || errors.Is(err, job.ErrUnavailable) || errors.Is(err, job.ErrNoMatch) {
		s.ledger.noteRefusal(number)
		return nil
	} else if err != nil {
		return fmt.Errorf("refused for a reason that no fault explains: %w", err)
	}
	outcomes := map[string]error{}
	var end error
	for r, err := range client.Results[proof](ctx, run) {
		if end = err; err != nil {
			break
		}
		if _, twice := outcomes[r.Minion]; twice {
			return fmt.Errorf("%s has two outcomes", r.Minion)
		}
		if outcomes[r.Minion] = r.Err; r.Minion != syndicID && r.Minion != bystanderID {
			if err := s.judge(number, r); err != nil {
				return err
			}
		}
	}
	for _, id := range run.Minions {
		if _, ok := outcomes[id]; !ok && id != syndicID {
			return fmt.Errorf("%s has no outcome", id)
		}
	}
	if end != nil && !errors.Is(end, client.ErrUnreachable) && !errors.Is(end, client.ErrNoAnswer) {
		return fmt.Errorf("ended for a reason that no fault explains: %w", end)
	}
	return nil
}

func (s *site) judge(number int, r client.Result[proof]) error {
	p := proof{Job: number}
	if _, err := fmt.Sscanf(r.Minion, "m%d", &p.Member); err != nil {
		return fmt.Errorf("an outcome for %q: %w", r.Minion, err)
	}
	switch t := s.ledger.tally(p); {
	case r.Err == nil && (r.Value != p || t.runs == 0):
		return fmt.Errorf("%s succeeded with %+v after %d runs", r.Minion, r.Value, t.runs)
	case r.Err == nil, errors.Is(r.Err, client.ErrNoKey), errors.Is(r.Err, client.ErrUnreachable):
		return nil
	case !errors.Is(r.Err, client.ErrSilent):
		return r.Err
	case t.stored[s.number] > 0 && int64(s.ledger.age()-t.storedAt[s.number]) > verdictLag.Milliseconds():
		return fmt.Errorf("%w, though the master has its return", r.Err)
	}
	return nil
}

// rollCall sends a job to all, and names a minion that did not run it.
func (w *world) rollCall(sites ...*site) string {
	number := w.call(target.Glob("*"), 0, sites...)
	w.calls.Wait()
	for _, m := range w.members {
		if w.ledger.tally(proof{number, m.number}).runs == 0 {
			return fmt.Sprintf("%s did not run job %d", m.ID(), number)
		}
	}
	return ""
}

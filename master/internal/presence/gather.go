package presence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Gather publishes a quick job, and waits until all have answered or the request's timeout is over.
// A minion must not be called down for a return that the master missed, so then it fails.
func (t *Tracker) Gather(ctx context.Context, r job.Request) (expected []string, returns map[string]payload.Raw, err error) {
	r.JID = t.NewJID()
	sub, err := t.Master.Subscribe(ctx, "salt/job/"+r.JID+"/ret/*")
	if err != nil {
		return nil, nil, err
	}
	defer sub.Close()
	receipt, err := t.Master.Publish(ctx, r)
	if errors.Is(err, job.ErrNoMatch) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, job.DefaultTimeout))
	defer cancel()
	expected, returns = receipt.Minions, map[string]payload.Raw{}
	for left := len(expected); left > 0 || receipt.Syndics; {
		e, err := sub.Next(waiting)
		if err != nil && (errors.Is(err, event.ErrGap) || waiting.Err() == nil || ctx.Err() != nil) {
			return nil, nil, err
		} else if err != nil {
			break
		}
		ret, _ := job.ParseReturn(e.Data)
		if _, listed := slices.BinarySearch(expected, ret.Minion); listed && returns[ret.Minion] == nil {
			left--
		}
		returns[ret.Minion] = ret.Value
	}
	if len(returns) >= len(expected) && !receipt.Syndics {
		return expected, returns, nil
	}
	index, err := t.Jobs.Index(ctx, r.JID) // it has the minions below the syndics too
	for _, id := range index.Returned {
		if returns[id] == nil && err == nil { // its event is being held back
			var ret job.Return
			ret, err = index.Read(ctx, id)
			returns[id] = ret.Value
		}
	}
	for _, id := range index.Minions {
		if returns[id] == nil && t.Jobs.InDoubt(r.JID, id) {
			err = fmt.Errorf("%w: %q has answered, and the job store has not taken that", job.ErrUnavailable, id)
		}
	}
	return index.Minions, returns, err
}

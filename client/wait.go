package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// WaitFor sends test.ping until each of the minions has answered, or ctx ends. Call it
// after [Client.AcceptKey]: a minion misses the jobs that are published before it connects.
// It also waits for a key that is not accepted yet, and for a master that is away.
func (c *Client) WaitFor(ctx context.Context, ids ...string) error {
	waiting := slices.Clone(ids)
	loop := c.cfg.Retry.Loop()
	for window := time.Second; len(waiting) > 0; window = min(window*3/2, c.cfg.Timeout+c.cfg.GatherTimeout) {
		answered, err := c.ping(ctx, waiting, window)
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(id string) bool { return answered[id] })
		switch {
		case len(waiting) == 0:
		case ctx.Err() != nil:
			return fmt.Errorf("wait for %q (is it running, and its key neither pending nor denied?): %w", waiting, errors.Join(context.Cause(ctx), err))
		case errors.Is(err, job.ErrNoMatch):
			err = retry.Mark(err, retry.Transient)
			fallthrough
		case err != nil:
			if err := loop.Next(ctx, err); err != nil {
				return fmt.Errorf("wait for %q with test.ping: %w", waiting, errors.Join(context.Cause(ctx), err))
			}
		}
	}
	return nil
}

// ping takes the whole window, unless all answer or the publish fails.
func (c *Client) ping(ctx context.Context, ids []string, window time.Duration) (answered map[string]bool, err error) {
	// The longer Timeout spares the probes, which a minion that missed the ping need not answer.
	run, err := c.Start(ctx, job.Request{Target: target.List(ids...), Fun: "test.ping", Timeout: 2 * window})
	if err != nil {
		return nil, err
	}
	round, cancel := context.WithTimeout(ctx, window)
	defer cancel()
	answered = map[string]bool{}
	for r, cut := range Results[payload.Raw](round, run) {
		if cut == nil {
			answered[r.Minion] = r.Return.Value != nil
		} else if round.Err() == nil {
			err = cut
		}
	}
	if slices.ContainsFunc(ids, func(id string) bool { return !answered[id] }) {
		<-round.Done()
	}
	return answered, err
}

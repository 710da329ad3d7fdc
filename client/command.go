package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// A runnerCaller is a [Backend] that has its own way to wait for a runner.
type runnerCaller interface {
	Runner(ctx context.Context, c job.Command) (job.Return, error)
}

// Wheel runs a wheel function, such as "key.list_all". Its failure is a
// [*job.CommandError], which comes with the Return.
func (c *Client) Wheel(ctx context.Context, cmd job.Command) (job.Return, error) {
	cmd.Auth = cmp.Or(cmd.Auth, c.cfg.Auth)
	return c.backend.Wheel(ctx, cmd)
}

// Runner runs a runner, such as "manage.up", and waits for it. Its failure is a
// [*job.CommandError], which comes with the Return. Nothing shows whether a runner
// is still at work, so ctx should have a deadline. That gives an [*UnknownError], as
// does a master that stays away.
func (c *Client) Runner(ctx context.Context, cmd job.Command) (job.Return, error) {
	cmd.Auth = cmp.Or(cmd.Auth, c.cfg.Auth)
	if own, ok := c.backend.(runnerCaller); ok {
		return own.Runner(ctx, cmd)
	}
	sub, err := c.backend.Subscribe(ctx, "salt/run/*/ret") // the master chooses the jid
	if err != nil {
		return job.Return{}, err
	}
	defer sub.Close()
	jid, err := c.backend.StartRunner(ctx, cmd)
	if err != nil {
		return job.Return{}, err
	}
	for alive, outage := time.Now(), c.cfg.Retry.Loop(); ; {
		wait, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
		e, err := sub.Next(wait)
		if cancel(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			if err = c.checkMaster(ctx); err == nil {
				alive = time.Now()
				outage.Reset()
				continue
			} else if time.Since(alive) < c.cfg.MaxOutage && outage.Next(ctx, err) == nil {
				continue
			}
		}
		switch {
		case errors.Is(err, event.ErrGap):
			if data, _ := c.storedRunner(ctx, jid); data != nil {
				return result(cmd, jid, data)
			}
		case err != nil:
			return job.Return{}, &UnknownError{JID: jid, Err: err}
		case e.Tag == "salt/run/"+jid+"/ret" && !e.FromMinion():
			return c.wholeRunner(ctx, cmd, jid, e.Data)
		}
	}
}

// checkMaster asks about a token that cannot exist, which is the cheapest request that every back end has.
func (c *Client) checkMaster(ctx context.Context) error {
	if _, err := c.backend.Token(ctx, "0"); errors.Is(err, ErrUnreachable) {
		return err
	}
	return nil
}

// wholeRunner replaces a result that the bus has trimmed, or that our master has redacted there.
func (c *Client) wholeRunner(ctx context.Context, cmd job.Command, jid string, data payload.Raw) (job.Return, error) {
	trimmed := contains(data, event.Trimmed)
	if !trimmed && !contains(data.Get("return"), event.Redacted) {
		return result(cmd, jid, data)
	}
	ctx = context.WithValue(ctx, pastTheBus{}, true)
	patient, cancel := context.WithTimeout(ctx, c.cfg.GatherTimeout)
	defer cancel()
	for loop := c.cfg.Retry.Loop(); ; {
		if stored, err := c.storedRunner(ctx, jid); stored != nil {
			return result(cmd, jid, stored)
		} else if !trimmed {
			return result(cmd, jid, data)
		} else if errors.Is(err, ErrTrimmed) || loop.Next(patient, ErrTrimmed) != nil {
			return job.Return{}, &UnknownError{JID: jid, Err: cmp.Or(ctx.Err(), ErrTrimmed)}
		}
	}
}

// storedRunner returns a runner's last event, which the job cache keeps as the master's return.
func (c *Client) storedRunner(ctx context.Context, jid string) (payload.Raw, error) {
	record, err := c.backend.Lookup(ctx, jid)
	if len(record.Returns) == 0 {
		return nil, err
	}
	return record.Returns[0].Value, nil
}

// result reads the data of a runner's last event.
func result(cmd job.Command, jid string, data payload.Raw) (job.Return, error) {
	var outcome message.Outcome
	if err := message.Decode(data, &outcome); err != nil {
		return job.Return{}, &UnknownError{JID: jid, Err: fmt.Errorf("its result cannot be read: %v", err)} //nolint:errorlint // the request was not invalid
	}
	outcome.JID = jid
	return outcome.Result(cmd.Fun)
}

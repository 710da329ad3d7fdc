package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// unreachable blames the master for an error of a request that was not sent, unless the caller is the cause.
func unreachable(ctx context.Context, err error) error {
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, event.ErrInvalid):
		return err
	case errors.Is(err, transport.ErrTooLarge):
		return fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

func unknown(err error) error { return retry.Mark(err, retry.Unknown) }

func unexpected(reply payload.Raw) error {
	return unknown(fmt.Errorf("the master answered %.200s (its log has the cause)", reply))
}

// parseRefusal returns the error in a reply to publish, runner or wheel.
func parseRefusal(reply payload.Raw) error {
	why := reply.Get("error")
	if why == nil {
		return nil
	}
	name, _ := why.Get("name").Text()
	word, _ := why.Get("reason").Text()
	message, _ := why.Get("message").Text()
	cause := refusal.Err(word)
	switch {
	case cause != nil:
	case name == "AuthorizationError":
		cause = job.ErrDenied
	case strings.HasSuffix(name, "AuthenticationError") && strings.Contains(message, "occurred for user"):
		cause = job.ErrDenied // Salt names the user only once it has checked the credentials
	case strings.HasSuffix(name, "AuthenticationError"):
		cause = job.ErrUnauthenticated
	case name == "SaltInvocationError":
		cause = job.ErrInvalid
	default:
		return fmt.Errorf("the master failed: %.300s", why)
	}
	return refusal.Explain(cause, message)
}

func parseReceipt(reply payload.Raw, tgt target.Target, orderMasters bool) (job.Receipt, error) {
	load := reply.Get("load")
	r := job.Receipt{Minions: load.Get("minions").Strings(), Missing: load.Get("missing").Strings(), Syndics: orderMasters}
	if syndics, told := load.Get("syndics").Bool(); told {
		r.Syndics = syndics
	}
	r.JID, _ = load.Get("jid").Text()
	switch why := load.Get("error"); {
	case r.JID != "":
		r.Syndics = r.Syndics || len(r.Minions) == 0
		return r, nil
	case load.Get("cluster_retry").Truthy():
		return job.Receipt{}, fmt.Errorf("%w: its cluster is not ready", job.ErrOverloaded)
	case load.Get("minions") != nil:
		return job.Receipt{Missing: r.Missing}, fmt.Errorf("%w: %.200s", job.ErrNoMatch, tgt)
	case why != nil:
		return job.Receipt{}, cmp.Or(parseRefusal(load), unexpected(reply))
	}
	return job.Receipt{}, unexpected(reply)
}

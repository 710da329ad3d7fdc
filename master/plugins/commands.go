package plugins

import (
	"context"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/internal/saltworker"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// command runs in Salt the functions that the master lacks. The master has checked the caller's ACL by now.
func (p *module) command(ctx context.Context, c master.Command, next func(context.Context, master.Command) (payload.Raw, error)) (payload.Raw, error) {
	ours, missing := next(ctx, c)
	lists := missing == nil && !c.Wheel && (c.Call.Fun == "doc.runner" || c.Call.Fun == "doc.wheel")
	if !lists && !errors.Is(missing, master.ErrNoFunction) {
		return ours, missing
	}
	positional, keywords := c.Call.Split()
	var kwargs payload.Builder
	for _, keyword := range keywords {
		kwargs.Raw(keyword.Name, keyword.Value)
	}
	outcome, err := p.call(ctx, p.commands, "command", new(payload.Builder).Bool("wheel", c.Wheel).Text("fun", c.Call.Fun).
		Raw("arg", payload.List(positional...)).Raw("kwarg", kwargs.Build()).Text("jid", c.JID).Text("user", c.Caller.Name))
	switch value := outcome.Get("return"); {
	case lists && errors.Is(err, saltworker.ErrNoSalt):
		return ours, nil
	case errors.Is(err, saltworker.ErrNoSalt):
		p.log.WarnContext(ctx, "a function that the master lacks needs Salt", "fun", c.Call.Fun, "error", err)
		return nil, fmt.Errorf("%w, and Salt does not start on the master's host", missing)
	case err != nil:
		return nil, err
	case outcome.IsNil():
		return ours, missing
	case !outcome.Get("success").Truthy():
		return nil, &job.CommandError{Fun: c.Call.Fun, Value: value}
	case lists:
		return payload.Overlay(ours, value), nil
	default:
		return value, nil
	}
}

package master

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Middleware wraps a master's work. An error "may pass" unless [retry.Classify] takes it for permanent.
//
// Each function is optional. It may change what it
// passes to next, refuse by returning an error without calling next, or look at the outcome.
// The first in [Config].Middleware is the outermost.
//
// It may take its time, until its context ends. One that stalls or panics costs only the work that it wraps.
type Middleware struct {
	// Request wraps each request that comes over the network, but for sign-ins. Package message
	// has the type of each Load. A minion gets no reply after an error that may pass.
	//
	// An operator's request is shown without its credentials, and changes to it have no effect.
	Request func(ctx context.Context, r *channel.Request, next channel.Handler) (payload.Raw, error)
	// Publish wraps each job, from whatever source. The caller's rules are applied within next.
	// Wrap [job.ErrDenied] to refuse one.
	Publish func(ctx context.Context, p Publish, next func(context.Context, Publish) (job.Receipt, error)) (job.Receipt, error)
	// Return wraps the storing and firing of each return, and of its repeats. The minion is
	// acknowledged when it returns nil, and tries again after an error that may pass.
	Return func(ctx context.Context, r job.Return, next func(context.Context, job.Return) error) error
	// Command wraps each runner and wheel function that its caller may call. If none has that name, next gives [ErrNoFunction].
	Command func(ctx context.Context, c Command, next func(context.Context, Command) (payload.Raw, error)) (payload.Raw, error)
	// Fire wraps the firing of each of the master's own events, and of those given to [Master.Fire].
	Fire func(ctx context.Context, e event.Event, next func(context.Context, event.Event) error) error
}

// maxWrapped bounds the calls of one kind that are inside middleware.
const maxWrapped = 4096

// layers returns one kind of middleware, outermost first.
func layers[F any](all []Middleware, pick func(Middleware) (F, bool)) (found []F) {
	for _, m := range all {
		if f, ok := pick(m); ok {
			found = append(found, f)
		}
	}
	return found
}

// wrap puts layers around core.
func wrap[In, Out any, Next ~func(context.Context, In) (Out, error)](layers []func(context.Context, In, Next) (Out, error), core Next) Next {
	for _, layer := range slices.Backward(layers) {
		next := core
		core = func(ctx context.Context, in In) (Out, error) { return layer(ctx, in, next) }
	}
	return core
}

// through is [wrap] and a call, in which the layers are guests.
func through[In, Out any, Next ~func(context.Context, In) (Out, error)](ctx context.Context, lane *guest.Lane, layers []func(context.Context, In, Next) (Out, error), in In, core Next) (Out, error) {
	if len(layers) == 0 {
		return core(ctx, in)
	}
	return guest.Call(ctx, lane, func(ctx context.Context) (Out, error) { return wrap(layers, core)(ctx, in) })
}

// valueless makes a layer for [wrap] of one whose work has no result.
func valueless[In any](layer func(context.Context, In, func(context.Context, In) error) error) func(context.Context, In, func(context.Context, In) (struct{}, error)) (struct{}, error) {
	return func(ctx context.Context, in In, next func(context.Context, In) (struct{}, error)) (struct{}, error) {
		return struct{}{}, layer(ctx, in, func(ctx context.Context, in In) error { _, err := next(ctx, in); return err })
	}
}

// wrapRequests returns the routes and the operators' handlers inside the middleware. Each command has a lane of its own.
func (m *Master) wrapRequests(operators map[string]channel.Handler) (map[string]channel.Route, map[string]channel.Handler) {
	routes := maps.Clone(m.routes)
	all := layers(m.cfg.Middleware, func(w Middleware) (func(context.Context, *channel.Request, channel.Handler) (payload.Raw, error), bool) {
		return w.Request, w.Request != nil
	})
	lane := func(cmd string) *guest.Lane {
		limit := m.cfg.Timeouts.Pillar + 4*m.cfg.Timeouts.Call
		if cmd == (message.Wheel{}).Command() || cmd == (message.PeerRunner{}).Command() {
			limit = m.cfg.Timeouts.Command
		}
		return m.host.Lane("the middleware for "+cmd, maxWrapped, limit)
	}
	for cmd, route := range routes {
		if lane, handler := lane(cmd), route.Handler; len(all) > 0 {
			route.Handler = func(ctx context.Context, r *channel.Request) (payload.Raw, error) {
				result, err := through(ctx, lane, all, r, handler)
				return result, passing(err)
			}
			routes[cmd] = route
		}
	}
	for cmd, handler := range operators {
		lane := lane(cmd)
		operators[cmd] = func(ctx context.Context, r *channel.Request) (payload.Raw, error) {
			shown := *r
			if len(all) > 0 {
				shown.Load = message.WithoutCredentials(r.Load)
			}
			result, err := through(eauth.WithAddress(ctx, r.Addr.String()), lane, all, &shown, func(ctx context.Context, _ *channel.Request) (payload.Raw, error) {
				return handler(ctx, r)
			})
			if _, answered := errors.AsType[*message.Refusal](err); !answered && refusal.Lasts(err) {
				err = refuse(ctx, m.log, err)
			}
			return result, err
		}
	}
	return routes, operators
}

// passing keeps a panic from being answered, since to a minion any answer is an acknowledgement.
func passing(err error) error {
	if errors.Is(err, guest.ErrPanic) {
		return retry.Mark(err, retry.Transient)
	}
	return err
}

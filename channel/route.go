package channel

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Request is what a [Handler] answers.
type Request struct {
	Cmd string
	// Minion is the sender's proven id. It is empty in a clear request, and in one
	// of protocol 2 that names no id.
	Minion string
	// Load is the whole request, a map, without the fields that prove the sender.
	Load payload.Raw
	Addr net.Addr
}

// A Handler answers one request. Its context ends when the sender hangs up. After
// an error the sender gets no reply, and tries again: to Salt's minion any reply
// is an acknowledgement.
type Handler func(context.Context, *Request) (payload.Raw, error)

// A Route serves one command of signed-in minions.
type Route struct {
	Handler Handler
	// Harmless reports whether the request may be handled twice. If it may not, which
	// is the default, a byte-identical copy gets the first one's answer for at least
	// five minutes, or until 8 MiB of newer answers have piled up.
	Harmless func(*Request) bool
	// Private seals and signs the reply as Salt does a pillar.
	Private bool
	// Signed applies the server's rules for minions' signatures.
	Signed bool
	// Tokenless serves minions of protocol 2 that send no proof with this command.
	Tokenless bool

	paced   bool        // the handler's time counts towards the server's intake
	failure payload.Raw // the reply after an error that will not pass
}

// Handle makes a route for a command of your own, which a minion calls with [Call].
// An error that f returns reaches the minion as a [*RemoteError].
//
// On the wire the argument is the request's field "data", and the reply is a map
// with either "result" or "error".
func Handle[In, Out any](f func(ctx context.Context, minion string, in In) (Out, error)) Route {
	call := func(ctx context.Context, r *Request) (payload.Raw, error) {
		var in In
		if err := r.Load.Get("data").Decode(&in); err != nil {
			return nil, fmt.Errorf("argument: %w", err)
		}
		out, err := f(ctx, r.Minion, in)
		if err != nil {
			return nil, err
		}
		return payload.Marshal(out)
	}
	failed := func(text string) payload.Raw { return new(payload.Builder).Text("error", text).Build() }
	return Route{failure: failed("it failed; the master's log has the cause"), Handler: func(ctx context.Context, r *Request) (payload.Raw, error) {
		result, err := call(ctx, r)
		if err != nil {
			return failed(err.Error()), nil
		}
		return new(payload.Builder).Raw("result", result).Build(), nil
	}}
}

// ErrUnknownCommand reports a master without a [Handle] route for a [Call].
var ErrUnknownCommand = retry.Mark(errors.New("the master does not serve this command"), retry.Permanent)

// RemoteError is the failure of a [Handle] function on the master.
type RemoteError struct{ Cmd, Message string }

func (e *RemoteError) Error() string { return fmt.Sprintf("%s on the master: %s", e.Cmd, e.Message) }

// RetryClass is Permanent.
func (*RemoteError) RetryClass() retry.Class { return retry.Permanent }

// Call sends a command that the master serves with [Handle]. Under the client's
// retry policy it tries again only while the command cannot have run.
func Call[Out any](ctx context.Context, c *Client, cmd string, in any) (out Out, err error) {
	data, err := payload.Marshal(in)
	if err != nil {
		return out, retry.Mark(err, retry.Permanent)
	}
	var reply payload.Raw
	err = retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (err error) {
		reply, err = c.Do(ctx, cmd, new(payload.Builder).Raw("data", data).Build())
		return err
	})
	if err != nil {
		return out, err
	}
	if message, failed := reply.Get("error").Text(); failed {
		return out, &RemoteError{cmd, message}
	}
	result := reply.Get("result")
	if result == nil {
		return out, fmt.Errorf("%s to %s: %w", cmd, c.cfg.Addr, ErrUnknownCommand)
	}
	err = result.Decode(&out)
	return out, retry.Mark(err, retry.Permanent) // the command has run
}

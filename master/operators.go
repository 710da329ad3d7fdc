package master

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Login checks a password and returns a token that stands in for it.
func (m *Master) Login(ctx context.Context, c job.Credentials) (eauth.Token, error) {
	return m.rules.Load().operators.Login(ctx, c, 0)
}

// Token looks up a token. One that is unknown or expired is [job.ErrUnauthenticated].
func (m *Master) Token(ctx context.Context, value string) (eauth.Token, error) {
	return m.rules.Load().operators.Token(ctx, value)
}

// Logout makes a token invalid.
func (m *Master) Logout(ctx context.Context, value string) error {
	return m.rules.Load().operators.Logout(ctx, value)
}

// operator says who a caller in this process is. Without credentials it is the owner, under any name.
func (m *Master) operator(ctx context.Context, c *job.Credentials, name string) (eauth.Operator, error) {
	if m.life.Err() != nil {
		return eauth.Operator{}, ErrClosed
	} else if c == nil {
		return m.rules.Load().operators.AsOwner(name)
	}
	return m.rules.Load().operators.Authenticate(ctx, *c)
}

// operatorHandlers are all the commands that need no sign-in.
func (m *Master) operatorHandlers() map[string]channel.Handler {
	handlers := map[string]channel.Handler{}
	channel.ServeClear(handlers, func(_ context.Context, q message.Ping) (payload.Raw, error) { return q.Load, nil })
	channel.ServeClear(handlers, func(ctx context.Context, q message.Publish) (message.Receipt, error) {
		receipt, err := m.publishFor(ctx, &q.Auth, q.Job)
		if err != nil && !errors.Is(err, job.ErrNoMatch) {
			return message.Receipt{}, refuse(ctx, m.log, err)
		}
		return message.Receipt{JID: receipt.JID, Minions: receipt.Minions, Missing: receipt.Missing, Syndics: &receipt.Syndics}, nil
	})
	channel.ServeClear(handlers, func(ctx context.Context, q message.Runner) (message.Started, error) {
		jid, err := m.commands.startRunner(ctx, &q.Auth, "", q.Call)
		return message.Started{Tag: "salt/run/" + jid, JID: jid}, refuseCommand(ctx, m.log, q.Auth, err)
	})
	channel.ServeClear(handlers, func(ctx context.Context, q message.Wheel) (message.Finished, error) {
		outcome, err := m.commands.runWheel(ctx, &q.Auth, "", q.Call)
		return message.Finished{Tag: outcome.Tag, Outcome: outcome}, refuseCommand(ctx, m.log, q.Auth, err)
	})
	channel.ServeClear(handlers, func(ctx context.Context, q message.Login) (payload.Raw, error) {
		token, err := m.rules.Load().operators.Login(ctx, q.Auth, q.Lifetime)
		if refused := refuse(ctx, m.log, err); errors.Is(err, job.ErrUnauthenticated) {
			return payload.Text(""), nil
		} else if refused != nil {
			return nil, refused
		}
		return token.Raw(), nil
	})
	channel.ServeClear(handlers, func(ctx context.Context, q message.TokenLookup) (payload.Raw, error) {
		token, err := m.Token(ctx, q.Token)
		if errors.Is(err, job.ErrUnauthenticated) || refusal.Lasts(err) {
			return new(payload.Builder).Build(), nil
		}
		return token.Raw(), err // no refusal: Salt's client takes any map with content for a token
	})
	return handlers
}

// refuse turns an error into Salt's answer, unless the caller has gone.
func refuse(ctx context.Context, log *slog.Logger, err error) error {
	if err == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	log.WarnContext(ctx, "an operator's request is refused", "peer", eauth.AddressOf(ctx), "error", err)
	if errors.Is(err, ErrClosed) && !errors.Is(err, job.ErrUnconfirmed) {
		err = job.ErrUnavailable
	}
	return message.Refuse(err)
}

// refuseCommand names a refusal after the kind of credentials, as Salt does for runners and the wheel.
func refuseCommand(ctx context.Context, log *slog.Logger, c job.Credentials, err error) error {
	refused := refuse(ctx, log, err)
	if r, ok := errors.AsType[*message.Refusal](refused); ok && (errors.Is(err, job.ErrUnauthenticated) || errors.Is(err, job.ErrDenied)) {
		switch r.Exception = "UserAuthenticationError"; {
		case c.Token != "":
			r.Exception = "TokenAuthenticationError"
		case c.Eauth != "":
			r.Exception = "EauthAuthenticationError"
		}
	}
	return refused
}

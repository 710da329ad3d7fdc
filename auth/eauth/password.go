package eauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/internal/guess"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
)

type addressKey struct{}

// WithAddress tells an [Authority] from which host and port the credentials in a call
// came, so that it can slow down one address's guessing without hindering others.
func WithAddress(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

// AddressOf returns what [WithAddress] has put into a context, or "".
func AddressOf(ctx context.Context) string {
	address, _ := ctx.Value(addressKey{}).(string)
	return address
}

// checkPassword returns a token that has no value yet.
func (a *Authority) checkPassword(ctx context.Context, c job.Credentials) (Token, error) {
	delay := time.NewTimer(a.config.FailureDelay)
	defer delay.Stop()
	token, err := Token{User: c.User, Eauth: c.Eauth}, job.ErrUnauthenticated
	if backend, ok := a.config.Backends[c.Eauth]; ok && c.User != "" && max(len(c.User), len(c.Password)) <= maxCredential {
		err = a.guesses.Check(ctx, c, AddressOf(ctx), func() (err error) {
			token.Groups, err = guest.Call(ctx, a.checks[c.Eauth], func(ctx context.Context) ([]string, error) {
				return backend.Authenticator.Authenticate(ctx, c.User, c.Password)
			})
			return err
		})
	}
	switch {
	case err == nil:
		return token, nil
	case errors.Is(err, job.ErrUnauthenticated):
		err = job.ErrUnauthenticated
	case !errors.Is(err, guess.ErrTooMany) && ctx.Err() == nil: // the caller has proved nothing, so only the log has the cause
		a.log.ErrorContext(ctx, "cannot check a password", "eauth", c.Eauth, "error", err)
		err = fmt.Errorf("%w: the login %s cannot check passwords now; the master's log has the cause", job.ErrUnavailable, c.Eauth)
	}
	select {
	case <-delay.C:
	case <-ctx.Done():
	}
	return Token{}, cmp.Or(ctx.Err(), err)
}

package eauth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"

	"github.com/saltwire/saltwire/job"
)

// An Authenticator checks passwords. It must be safe for concurrent use.
type Authenticator interface {
	// Authenticate returns the user's groups, if it knows any. A wrong name or
	// password is [job.ErrUnauthenticated]; any other error means that
	// the password could not be checked. The context ends after [Config].CheckTimeout.
	Authenticate(ctx context.Context, user, password string) (groups []string, err error)
}

// AuthenticatorFunc makes an Authenticator of a function.
type AuthenticatorFunc func(ctx context.Context, user, password string) (groups []string, err error)

// Authenticate calls f.
func (f AuthenticatorFunc) Authenticate(ctx context.Context, user, password string) ([]string, error) {
	return f(ctx, user, password)
}

// SharedSecret is Salt's sharedsecret back end: one password for every name. An empty secret admits nobody.
func SharedSecret(secret string) Authenticator {
	return AuthenticatorFunc(func(_ context.Context, _, password string) ([]string, error) {
		return nil, verdict(secret != "" && equal(password, secret))
	})
}

// InsecureAuto is Salt's auto back end, which admits anyone under any name. It is for tests.
func InsecureAuto() Authenticator {
	return AuthenticatorFunc(func(context.Context, string, string) ([]string, error) { return nil, nil })
}

func verdict(ok bool) error {
	if ok {
		return nil
	}
	return job.ErrUnauthenticated
}

// equal takes a time that shows neither the content nor the length of a secret.
func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

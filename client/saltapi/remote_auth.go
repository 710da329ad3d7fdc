package saltapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Login implements [client.Backend]. The token's value is the id of a session.
func (r *Remote) Login(ctx context.Context, c job.Credentials) (eauth.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	fields := new(payload.Builder).Text("eauth", c.Eauth).Text("username", c.User).Text("password", c.Password).Build()
	a, err := r.do(ctx, http.MethodPost, "/login", "", fields)
	if retry.Classify(err) == retry.Unknown { // a session that nobody got is harmless
		err = retry.Mark(err, retry.Transient)
	}
	if err != nil {
		return eauth.Token{}, err
	}
	item := a.first()
	moment := func(name string) time.Time {
		seconds, _ := item.Get(name).Float()
		return time.UnixMicro(int64(seconds * 1e6))
	}
	token := eauth.Token{
		Value: word(item, "token"), User: word(item, "user"), Eauth: word(item, "eauth"),
		Start: moment("start"), Expire: moment("expire"), Permissions: payload.List(),
	}
	if item.Get("perms").Kind() == payload.KindList {
		token.Permissions = item.Get("perms")
	}
	if token.Value == "" {
		return eauth.Token{}, fmt.Errorf("%s/login answered without a token", r.cfg.URL)
	}
	return token, nil
}

// Token implements [client.Backend]. salt-api tells only whether a session is valid, so only Value is set.
func (r *Remote) Token(ctx context.Context, value string) (eauth.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	if _, err := r.do(ctx, http.MethodGet, "/stats", value, nil); err != nil {
		return eauth.Token{}, err
	}
	return eauth.Token{Value: value}, nil
}

// Logout implements [client.Backend].
func (r *Remote) Logout(ctx context.Context, value string) error {
	ctx, cancel := context.WithTimeout(ctx, r.cfg.RequestTimeout)
	defer cancel()
	_, err := r.do(ctx, http.MethodPost, "/logout", value, emptyMap())
	return err
}

// ownSession returns the Remote's session, and logs in if it has none or only the stale one.
func (r *Remote) ownSession(ctx context.Context, stale string) (id string, err error) {
	if err := r.loggingIn.Enter(ctx); err != nil {
		return "", err
	}
	defer r.loggingIn.Leave()
	if r.session == "" || r.session == stale {
		token, err := r.Login(ctx, r.cfg.Auth)
		if err != nil {
			return "", err
		}
		r.session = token.Value
	}
	return r.session, nil
}

// as calls f with a token for some credentials. Nothing runs on a 401, so f may be called again after one.
func (r *Remote) as(ctx context.Context, auth *job.Credentials, f func(token string) error) error {
	own := auth == nil || *auth == r.cfg.Auth
	if own {
		auth = &r.cfg.Auth
	}
	switch {
	case auth.Token != "":
		err := f(auth.Token)
		if errors.Is(err, errRefused) {
			if _, invalid := r.Token(ctx, auth.Token); invalid == nil {
				return asDenial(err)
			}
		}
		return err
	case auth.Eauth == "":
		return fmt.Errorf("%w: salt-api takes a password or a token", job.ErrUnauthenticated)
	case !own: // a password in a command would end up in Salt's job cache
		token, err := r.Login(ctx, *auth)
		if err != nil {
			return err
		}
		defer func() { _ = r.Logout(ctx, token.Value) }()
		return asDenial(f(token.Value))
	}
	session, err := r.ownSession(ctx, "")
	if err != nil {
		return err
	}
	if err := f(session); !errors.Is(err, job.ErrUnauthenticated) {
		return err
	}
	if session, err = r.ownSession(ctx, session); err != nil {
		return err
	}
	return asDenial(f(session))
}

// asDenial reads Salt's 401 for a session that is known to be good.
func asDenial(err error) error {
	if errors.Is(err, errRefused) {
		return fmt.Errorf("%w: salt-api answered 401 to a valid session", job.ErrDenied)
	}
	return err
}

package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// tokens is the cluster's eauth.TokenStore. It asks NATS each time, so a logout counts at once everywhere.
type tokens struct{ *Member }

// tokenSubject does not reveal the token.
func tokenSubject(value string) string { return fmt.Sprintf("token.%x", sha256.Sum256([]byte(value))) }

func (t tokens) Put(ctx context.Context, token eauth.Token) error {
	_, err := t.state.put(ctx, tokenSubject(token.Value), token.Raw(), lasting(time.Until(token.Expire)+time.Minute))
	return err
}

func (t tokens) Get(ctx context.Context, value string) (eauth.Token, error) {
	r, err := t.state.get(ctx, tokenSubject(value))
	if errors.Is(err, errMissing) || err == nil && r.value.IsNil() {
		return eauth.Token{}, job.ErrUnauthenticated
	} else if err != nil {
		return eauth.Token{}, err
	}
	return eauth.ParseToken(r.value)
}

func (t tokens) Delete(ctx context.Context, value string) error {
	_, err := t.state.put(ctx, tokenSubject(value), payload.Nil(), lasting(time.Minute))
	return err
}

// Expire has nothing to do: NATS drops each record when its time is over.
func (tokens) Expire(context.Context, time.Time) error { return nil }

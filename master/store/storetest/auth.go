package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
)

func newKey(t *testing.T) *crypt.PublicKey {
	return got(crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519}))(t).Public()
}

// Keys tests a store of minions' keys.
func (suite Suite) Keys(t *testing.T, open func(*testing.T) auth.KeyStore) {
	t.Helper()
	run(t, open, map[string]func(*testing.T, auth.KeyStore){
		"each state has its own keys": keysByState,
		"the revision follows the accepted keys": func(t *testing.T, k auth.KeyStore) {
			put := func() error { return k.Put(t.Context(), auth.Accepted, "a", newKey(t)) }
			for i, change := range []func() error{put, put, func() error { return k.Delete(t.Context(), auth.Accepted, "a") }} {
				before := got(k.Revision(t.Context()))(t)
				if check(t, change()); got(k.Revision(t.Context()))(t) == before {
					t.Errorf("change %d left the revision as it was, so a removed minion could read the next job", i)
				}
			}
		},
		"a stall is an error": func(t *testing.T, k auth.KeyStore) {
			key := newKey(t)
			check(t, k.Put(t.Context(), auth.Accepted, "a", key))
			suite.stalled(t, map[string]func(context.Context) (bool, error){
				"Get": func(ctx context.Context) (bool, error) {
					found, err := k.Get(ctx, auth.Accepted, "a")
					return key.Equal(found), err
				},
				"List": func(ctx context.Context) (bool, error) {
					ids, err := k.List(ctx, auth.Accepted)
					return len(ids) == 1, err
				},
				"Put": func(ctx context.Context) (bool, error) { return false, k.Put(ctx, auth.Pending, "b", key) },
			})
		},
	})
}

func keysByState(t *testing.T, s auth.KeyStore) {
	ctx, first, second := t.Context(), newKey(t), newKey(t)
	check(t, errors.Join(s.Put(ctx, auth.Accepted, "b", second), s.Put(ctx, auth.Accepted, "b", first), s.Put(ctx, auth.Accepted, "a.b", first), s.Put(ctx, auth.Denied, "b", second)))
	if !got(s.Get(ctx, auth.Accepted, "b"))(t).Equal(first) || !got(s.Get(ctx, auth.Denied, "b"))(t).Equal(second) {
		t.Error("Get does not give the key that was put last in each state")
	}
	if ids := got(s.List(ctx, auth.Accepted))(t); !slices.Equal(ids, []string{"a.b", "b"}) {
		t.Errorf("listed %v, want a.b and b", ids)
	}
	check(t, errors.Join(s.Delete(ctx, auth.Accepted, "b"), s.Delete(ctx, auth.Accepted, "b")))
	if _, err := s.Get(ctx, auth.Accepted, "b"); !errors.Is(err, auth.ErrNoKey) {
		t.Errorf("after Delete: got %v, want auth.ErrNoKey", err)
	}
	got(s.Get(ctx, auth.Denied, "b"))(t)
}

// Generations tests a store of key generations. It does not test NextSerial.
func (suite Suite) Generations(t *testing.T, open func(*testing.T) auth.GenerationStore) {
	t.Helper()
	numbered := func(n uint64) auth.Generation {
		return auth.Generation{Number: n, Secret: []byte(rand.Text() + "012345"), Created: time.Now()}
	}
	holder := auth.Holder{ID: "a", Fingerprint: "00"}
	run(t, open, map[string]func(*testing.T, auth.GenerationStore){
		"only the next generation replaces the current one": func(t *testing.T, g auth.GenerationStore) {
			ctx, first := t.Context(), numbered(got(g.Current(t.Context()))(t).Number+1)
			check(t, errors.Join(g.Replace(ctx, first), g.Grant(ctx, first.Number, holder), g.Grant(ctx, first.Number, holder)))
			if err := g.Replace(ctx, numbered(first.Number)); !errors.Is(err, auth.ErrRotated) || !bytes.Equal(got(g.Current(ctx))(t).Secret, first.Secret) {
				t.Errorf("a second generation of one number: got %v, want auth.ErrRotated and the first secret", err)
			}
			if holders := got(g.Holders(ctx, first.Number))(t); !slices.Equal(holders, []auth.Holder{holder}) {
				t.Errorf("the holders are %v", holders)
			}
			check(t, g.Replace(ctx, numbered(first.Number+1)))
			if err := g.Grant(ctx, first.Number, holder); !errors.Is(err, auth.ErrRotated) || len(got(g.Holders(ctx, first.Number+1))(t)) > 0 {
				t.Errorf("a grant of the old generation: got %v, want auth.ErrRotated and no holder of the new one", err)
			}
		},
		"a stall is an error": func(t *testing.T, g auth.GenerationStore) {
			current := numbered(got(g.Current(t.Context()))(t).Number + 1)
			check(t, g.Replace(t.Context(), current))
			suite.stalled(t, map[string]func(context.Context) (bool, error){
				"Current": func(ctx context.Context) (bool, error) {
					found, err := g.Current(ctx)
					return found.Number == current.Number, err
				},
				"Grant": func(ctx context.Context) (bool, error) { return false, g.Grant(ctx, current.Number, holder) },
			})
		},
	})
}

// Tokens tests a store of operators' tokens.
func (suite Suite) Tokens(t *testing.T, open func(*testing.T) eauth.TokenStore) {
	t.Helper()
	now := time.Now().Truncate(time.Second)
	token := eauth.Token{Value: strings.Repeat("0a", 32), User: "alice", Eauth: "file", Groups: []string{"ops"}, Start: now, Expire: now.Add(time.Hour)}
	gone := func(t *testing.T, tokens eauth.TokenStore, when string) {
		t.Helper()
		if _, err := tokens.Get(t.Context(), token.Value); !errors.Is(err, job.ErrUnauthenticated) {
			t.Errorf("%s: got %v, want job.ErrUnauthenticated", when, err)
		}
	}
	run(t, open, map[string]func(*testing.T, eauth.TokenStore){
		"a token lasts until it is deleted or expires": func(t *testing.T, tokens eauth.TokenStore) {
			ctx := t.Context()
			gone(t, tokens, "before Put")
			check(t, errors.Join(tokens.Put(ctx, token), tokens.Expire(ctx, now)))
			if found := got(tokens.Get(ctx, token.Value))(t); !bytes.Equal(found.Raw(), token.Raw()) {
				t.Error("the token has changed")
			}
			check(t, errors.Join(tokens.Delete(ctx, token.Value), tokens.Delete(ctx, token.Value)))
			gone(t, tokens, "after Delete")
			if check(t, errors.Join(tokens.Put(ctx, token), tokens.Expire(ctx, token.Expire))); !suite.ExpiresItself {
				gone(t, tokens, "after Expire")
			}
		},
		"a stall is an error": func(t *testing.T, tokens eauth.TokenStore) {
			check(t, tokens.Put(t.Context(), token))
			suite.stalled(t, map[string]func(context.Context) (bool, error){
				"Get": func(ctx context.Context) (bool, error) {
					found, err := tokens.Get(ctx, token.Value)
					return found.User == token.User, err
				},
			})
		},
	})
}

package auth_test

import (
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/vectors"
	"github.com/saltwire/saltwire/payload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func quickKey() *crypt.PrivateKey { return must(crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})) }

// rsaKeys returns a master's and a minion's key without the cost of making them.
func rsaKeys() (master, minion *crypt.PrivateKey) {
	v := vectors.Crypto("exchange").Each()[0]
	return must(crypt.ParsePrivateKey([]byte(v.Str("master_private_key")), "")), must(crypt.ParsePrivateKey([]byte(v.Str("minion_private_key")), ""))
}

func newAuthority(cfg auth.AuthorityConfig) *auth.Authority {
	if cfg.Key == nil {
		cfg.Key = quickKey()
	}
	return must(auth.NewAuthority(cfg))
}

func acceptAll() auth.Policy { return auth.Policy{Decide: auth.InsecureAcceptAll} }

func newIdentity(id string) *auth.Identity {
	return must(auth.NewIdentity(auth.IdentityConfig{ID: id, Key: quickKey()}))
}

// signIn returns the minion's view of a sign-in, or the master's error if it sent no reply.
func signIn(t *testing.T, a *auth.Authority, identity *auth.Identity) (*auth.Credentials, error) {
	attempt := must(identity.Begin())
	reply, err := a.SignIn(t.Context(), attempt.Load(), 4505)
	if reply == nil {
		return nil, err
	}
	return attempt.Finish(reply)
}

func with(load payload.Raw, key string, value payload.Raw) payload.Raw {
	return new(payload.Builder).Copy(load, key).Raw(key, value).Build()
}

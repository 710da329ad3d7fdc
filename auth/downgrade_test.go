package auth_test

import (
	"errors"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func TestAMinionSpeaksProtocol2OnlyIfAllowed(t *testing.T) {
	master, minion := rsaKeys()
	a := newAuthority(auth.AuthorityConfig{Key: master, Policy: acceptAll()})
	for lowest, want := range map[int]error{0: auth.ErrVersion, 2: nil} {
		attempt := must(must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: minion, MinVersion: lowest})).Begin())
		reply := must(a.SignIn(t.Context(), attempt.Load(), 1))
		signed, _ := reply.Get("load").Bytes()
		signed = new(payload.Builder).Copy(signed, "session").Build()
		reply = new(payload.Builder).Bytes("load", signed).Bytes("sig", must(master.Sign(crypt.PKCS1SHA1, signed))).Build()
		if _, err := attempt.Finish(reply); !errors.Is(err, want) {
			t.Errorf("with MinVersion %d: %v", lowest, err)
		}
	}
}

func TestABadIDReachesNoStore(t *testing.T) {
	a := newAuthority(auth.AuthorityConfig{Policy: acceptAll()})
	identity := must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: quickKey()}))
	for _, id := range []string{"../x", "a\\b", "a\x00", ".x", ""} {
		if _, err := a.SignIn(t.Context(), with(must(identity.Begin()).Load(), "id", payload.Text(id)), 1); !errors.Is(err, job.ErrBadID) {
			t.Errorf("%q: %v", id, err)
		}
	}
}

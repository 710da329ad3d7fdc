package auth_test

import (
	"context"
	"errors"
	"path/filepath"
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

// gullible is a store that would make a path of any id.
type gullible struct {
	auth.MemoryKeys
	t *testing.T
}

func (s *gullible) Get(ctx context.Context, state auth.KeyState, id string) (*crypt.PublicKey, error) {
	if job.CheckMinionID(id) != nil {
		s.t.Errorf("the store was asked for %q", id)
	}
	return s.MemoryKeys.Get(ctx, state, id)
}

func TestABadIDReachesNoStore(t *testing.T) {
	a := newAuthority(auth.AuthorityConfig{Keys: &gullible{t: t}, Policy: acceptAll()})
	identity := newIdentity("m")
	fleet := must(signIn(t, a, identity)).Fleet
	for _, id := range []string{"../x", "a\\b", "a\x00", ".x", ""} {
		_, signInErr := a.SignIn(t.Context(), with(must(identity.Begin()).Load(), "id", payload.Text(id)), 1)
		_, _, requestErr := a.Open(t.Context(), id, payload.Text("x"))
		_, helloErr := a.Identify(t.Context(), fleet.Seal(with(nil, "id", payload.Text(id)), ""))
		if !errors.Is(signInErr, job.ErrBadID) || !errors.Is(requestErr, auth.ErrStale) || !errors.Is(helloErr, auth.ErrStale) {
			t.Errorf("%q: %v; %v; %v", id, signInErr, requestErr, helloErr)
		}
	}
}

// Whether a ciphertext opens must not show in the error, nor in the pause that follows it.
func TestAMinionDecryptsNothingForAnUntrustedMaster(t *testing.T) {
	master, minion := rsaKeys()
	a := newAuthority(auth.AuthorityConfig{Key: master, Policy: acceptAll()})
	pinFile := filepath.Join(t.TempDir(), "minion_master.pub")
	for want, trust := range map[error]auth.Trust{auth.ErrUntrusted: {Key: minion.Public()}, crypt.ErrDecrypt: {File: pinFile}} {
		attempt := must(must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: minion, Trust: trust})).Begin())
		signed, _ := must(a.SignIn(t.Context(), attempt.Load(), 1)).Get("load").Bytes()
		signed = with(signed, "aes", payload.Text("no ciphertext"))
		reply := new(payload.Builder).Bytes("load", signed).Bytes("sig", must(master.Sign(crypt.PKCS1SHA1, signed))).Build()
		if _, err := attempt.Finish(reply); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if _, err := auth.ReadPublicKey(pinFile); err == nil {
		t.Error("a master whose keys did not open was pinned")
	}
}

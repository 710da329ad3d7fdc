package auth

import (
	"errors"
	"testing"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/vectors"
)

func finishRecorded(t *testing.T, key string, trust Trust, reply vectors.Node) (*Credentials, error) {
	private, keyErr := crypt.ParsePrivateKey([]byte(key), "")
	identity, err := NewIdentity(IdentityConfig{ID: "m", Key: private, Trust: trust})
	if err := errors.Join(keyErr, err); err != nil {
		t.Fatal(err)
	}
	attempt, _ := identity.Begin()
	attempt.exchange.Nonce = reply.Str("nonce")
	return attempt.Finish(reply.B64("reply"))
}

func TestReadsRecordedRepliesOfRealMasters(t *testing.T) {
	for _, v := range vectors.Crypto("exchange").Each() {
		creds, err := finishRecorded(t, v.Str("minion_private_key"), Trust{}, v.At("sign_in"))
		if err != nil || string(creds.Fleet.KeyString()) != v.Str("aes") || string(creds.Session.KeyString()) != v.Str("session") || creds.Joint {
			t.Errorf("%s: %v", v.Str("release"), err)
		}
	}
	v := vectors.Crypto("sign_in_replies")
	master, _ := crypt.ParsePublicKey([]byte(v.Str("master_public_key")))
	signer, _ := crypt.ParsePublicKey([]byte(v.Str("master_sign_public_key")))
	for name, want := range map[string]error{"pending": ErrPending, "rejected": ErrRejected, "bad_sig_algo": ErrMismatch, "bad_enc_algo": ErrMismatch} {
		if _, err := finishRecorded(t, v.Str("minion_private_key"), Trust{Key: master}, v.At("cases", name)); !errors.Is(err, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := finishRecorded(t, v.Str("minion_private_key"), Trust{SigningKey: signer}, v.At("cases", "accepted_with_pub_sig")); err != nil {
		t.Error(err)
	}
}

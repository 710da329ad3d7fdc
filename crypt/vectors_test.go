package crypt

import (
	"bytes"
	"crypto/ecdh"
	"crypto/mlkem"
	"errors"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/vectors"
	"github.com/saltwire/saltwire/payload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func vectorKey() *PrivateKey {
	return must(ParsePrivateKey([]byte(vectors.Crypto("primitives").Str("rsa_private_key")), ""))
}

func flipped(b []byte, i int) []byte {
	b = bytes.Clone(b)
	b[i] ^= 1
	return b
}

func TestOpensWhatSaltSealed(t *testing.T) {
	for _, v := range vectors.Crypto("primitives", "crypticle").Each() {
		cipher, sealed := must(ParseCipher([]byte(v.Str("key_string")))), v.B64("sealed")
		if plain, err := cipher.Decrypt(sealed); !bytes.Equal(plain, v.B64("plaintext")) || string(cipher.Algorithm()) != v.Str("algorithm") {
			t.Errorf("%s: %q, %v", v.Str("algorithm"), plain, err)
		}
		value, err := cipher.Open(payload.AppendBytes(nil, sealed), v.Str("nonce"))
		if value.String() != v.At("value").String() {
			t.Errorf("opened %s, %v; want %s", value, err, v.At("value"))
		}
		if _, err := cipher.Open(payload.AppendBytes(nil, sealed), NewNonce()); !errors.Is(err, ErrNonce) {
			t.Errorf("another nonce: %v", err)
		}
		for i := range sealed {
			if _, err := cipher.Decrypt(flipped(sealed, i)); !errors.Is(err, ErrDecrypt) {
				t.Fatalf("byte %d changed: %v", i, err)
			}
			if _, err := cipher.Decrypt(sealed[:i]); !errors.Is(err, ErrDecrypt) {
				t.Fatalf("cut at %d: %v", i, err)
			}
		}
	}
}

func TestRSAAgreesWithSalt(t *testing.T) {
	all, key := vectors.Crypto("primitives"), vectorKey()
	public := must(ParsePublicKey([]byte(all.Str("rsa_public_key"))))
	if want := all.At("fingerprint").Each()[0].Str("sha256"); !public.Equal(key.Public()) || public.Fingerprint(0) != want {
		t.Errorf("fingerprint %s, want %s", public.Fingerprint(0), want)
	}
	for _, v := range all.At("x931").Each() {
		message, want := []byte(v.Str("message")), v.B64("signature")
		if got, err := key.Prove(message); !bytes.Equal(got, want) || public.VerifyProof(message, want) != nil {
			t.Errorf("proof of %q differs: %v", message, err)
		}
		if public.VerifyProof(message, flipped(want, 99)) == nil || public.VerifyProof(flipped(message, 0), want) == nil {
			t.Errorf("a changed proof of %q passes", message)
		}
	}
	for _, v := range all.At("signatures").Each() {
		alg, message := Signing(v.Str("algorithm")), []byte(v.Str("message"))
		for _, signature := range [][]byte{v.B64("signature"), must(key.Sign(alg, message))} {
			if err := public.Verify(alg, message, signature); err != nil {
				t.Errorf("%s: %v", alg, err)
			}
			if err := public.Verify(alg, flipped(message, 0), signature); !errors.Is(err, ErrSignature) {
				t.Errorf("%s over another message: %v", alg, err)
			}
		}
	}
	for _, v := range all.At("oaep").Each() {
		alg, want := Encryption(v.Str("algorithm")), v.Str("plaintext")
		for _, ciphertext := range [][]byte{v.B64("ciphertext"), must(public.Encrypt(alg, []byte(want)))} {
			if got, err := key.Decrypt(alg, ciphertext); string(got) != want {
				t.Errorf("%s: %q, %v", alg, got, err)
			}
		}
	}
	for _, v := range all.At("minion_sign_messages").Each() {
		signed := payload.Normalize(v.At("load").Raw)
		if err := public.Verify(Signing(v.Str("algorithm")), signed, v.B64("signature")); err != nil || !bytes.Equal(signed, v.B64("signed")) {
			t.Errorf("signed return: %v", err)
		}
	}
}

func TestExchangesAgreeWithSalt(t *testing.T) {
	for _, v := range vectors.Crypto("suites").Each() {
		minion := must(ParsePrivateKey([]byte(v.Str("minion_private_key")), "")).Public()
		master := must(ParsePrivateKey([]byte(v.Str("master_private_key")), "")).Public()
		if v.Get("tok_b64") != nil && minion.VerifyProof([]byte("salt"), v.B64("tok")) != nil {
			t.Errorf("the token of a %s key does not pass", minion.Type())
		}
		in := v.At("sign_in")
		request := payload.Raw(in.B64("request")).Get("load")
		field := func(load payload.Raw, key string) []byte {
			data, _ := load.Get(key).Bytes()
			return data
		}
		x := Exchange{Encryption(v.Str("encryption_algorithm")), Signing(v.Str("signing_algorithm")), v.Str("minion_id"), string(field(request, "nonce"))}
		if !x.Encryption.IsExchange() {
			continue
		}
		offer := &Offer{Share: field(request, "minion_ephemeral"), Signature: field(request, "minion_ephemeral_sig")}
		if in.Get("x25519_private_b64") != nil {
			offer.x25519 = must(ecdh.X25519().NewPrivateKey(in.B64("x25519_private")))
		}
		switch encryptions[x.Encryption].kem {
		case 768:
			offer.kem = must(mlkem.NewDecapsulationKey768(in.B64("mlkem_seed")))
		case 1024:
			offer.kem = must(mlkem.NewDecapsulationKey1024(in.B64("mlkem_seed")))
		}
		reply := payload.Raw(field(in.B64("reply"), "load"))
		answer := &Answer{field(reply, "master_ephemeral"), field(reply, "master_ephemeral_sig"), field(reply, "aes_wrap"), field(reply, "session_wrap")}
		fleet, session, err := x.Finish(offer, answer, master, minion)
		if err := errors.Join(err, x.Verify(offer, minion)); err != nil {
			t.Fatalf("%s: %v", x.Encryption, err)
		}
		if string(fleet.KeyString()) != in.Str("aes") || string(session.KeyString()) != in.Str("session") {
			t.Errorf("%s: other keys", x.Encryption)
		}
		answer.Fleet, answer.Session = answer.Session, answer.Fleet
		if _, _, err := x.Finish(offer, answer, master, minion); err == nil {
			t.Errorf("%s: swapped keys pass", x.Encryption)
		}
		if x.MinionID += "2"; x.Verify(offer, minion) == nil {
			t.Errorf("%s: the offer serves for another id", x.Encryption)
		}
	}
}

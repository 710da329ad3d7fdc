package crypt

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

func everyKey() []*PrivateKey {
	keys := []*PrivateKey{vectorKey()}
	for _, kind := range []KeyType{Ed25519, MLDSA44, MLDSA65, MLDSA87} {
		keys = append(keys, must(GenerateKey(Suite{Key: kind})))
	}
	return keys
}

func TestKeysSurviveTheirFiles(t *testing.T) {
	for _, key := range everyKey() {
		plain := must(key.PEM(""))
		saved := "\ufeff\r\n" + strings.ReplaceAll(string(plain), "\n", "\r\n") + "\r\n"
		for _, text := range [][]byte{plain, []byte(saved)} {
			if got, err := ParsePrivateKey(text, "sesame"); err != nil || !got.Public().Equal(key.Public()) {
				t.Errorf("%s: %v", key.Public().Type(), err)
			}
		}
		if _, err := ParsePublicKey(plain); !errors.Is(err, ErrKey) {
			t.Errorf("a private key read as public: %v", err)
		}
	}
}

func TestALockedKeyNeedsItsPassphrase(t *testing.T) {
	locked := must(vectorKey().PEM("sesame"))
	for passphrase, want := range map[Passphrase]error{"sesame": nil, "": ErrPassphrase, "wrong": ErrPassphrase} {
		if _, err := ParsePrivateKey(locked, passphrase); !errors.Is(err, want) {
			t.Errorf("with %q: %v", string(passphrase), err)
		}
	}
}

func TestAnUnusableLockedKeyIsNotBlamedOnThePassphrase(t *testing.T) {
	unknown := must(asn1.Marshal(struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}{Algorithm: pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 3, 101, 113}}})) // Ed448
	for name, block := range map[string]*pem.Block{
		"algorithm": {Type: encryptedKeyType, Bytes: must(encryptPKCS8(unknown, "sesame"))},
		"mode":      {Type: "RSA PRIVATE KEY", Headers: map[string]string{"DEK-Info": "CAMELLIA-256-CBC,00"}, Bytes: unknown},
	} {
		if _, err := ParsePrivateKey(pem.EncodeToMemory(block), "sesame"); !errors.Is(err, ErrKey) || !strings.Contains(err.Error(), name) {
			t.Errorf("an unknown %s: %v", name, err)
		}
	}
}

func TestSuitesThatCannotWorkAreRefused(t *testing.T) {
	for _, suite := range []Suite{
		{Key: "dsa"}, {Signing: PureEd25519}, {Key: Ed25519, Encryption: OAEPSHA1}, {Key: MLDSA44, Signing: PureMLDSA65}, {Symmetric: "rot13"},
	} {
		if _, err := suite.Resolve(); !errors.Is(err, ErrAlgorithm) {
			t.Errorf("%+v: %v", suite, err)
		}
	}
}

func TestDerivedCiphersDifferByPurpose(t *testing.T) {
	derive := func(secret, purpose string) *Cipher { return must(DeriveCipher(AESCBC, []byte(secret), purpose)) }
	if a := derive("s", "a"); !a.Equal(derive("s", "a")) || a.Equal(derive("s", "b")) || a.Equal(derive("t", "a")) {
		t.Error("derivation ignores an input, or is not repeatable")
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	key, cipher := vectorKey(), must(GenerateCipher(AESCBC))
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s %x", key, cipher, key, cipher, cipher)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", key, "cipher", cipher)
	if out.Len() > 700 || bytes.Contains(out.Bytes(), cipher.KeyString()) || strings.Contains(out.String(), fmt.Sprintf("%x", cipher.key)) {
		t.Errorf("printed %s", &out)
	}
}

func FuzzParseKeys(f *testing.F) {
	for _, key := range everyKey()[:3] {
		f.Add(must(key.PEM("")))
		f.Add([]byte(key.Public().PEM()))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		key, err := ParsePublicKey(text)
		if private, privateErr := ParsePrivateKey(text, ""); privateErr == nil {
			key, err = private.Public(), nil
		}
		if err != nil {
			return
		}
		if again, err := ParsePublicKey([]byte(key.PEM())); err != nil || !again.Equal(key) {
			t.Errorf("the key does not survive its own PEM: %v", err)
		}
		if key.VerifyProof([]byte("salt"), text) == nil {
			t.Error("the key's text is a proof")
		}
	})
}

func FuzzCipher(f *testing.F) {
	f.Add([]byte("pickle::\x80"))
	ciphers := []*Cipher{must(GenerateCipher(AESCBC)), must(GenerateCipher(AESGCM))}
	f.Fuzz(func(t *testing.T, plain []byte) {
		for _, c := range ciphers {
			if got, err := c.Decrypt(c.Encrypt(plain)); err != nil || !bytes.Equal(got, plain) {
				t.Errorf("%v: %q, %v", c, got, err)
			}
			if _, err := c.Decrypt(plain); err == nil {
				t.Errorf("%v opens a forgery", c)
			}
			_, _ = c.Open(payload.AppendBytes(nil, c.Encrypt(plain)), "")
		}
	})
}

func BenchmarkSealAndOpen(b *testing.B) {
	for _, alg := range []Symmetric{AESCBC, AESGCM} {
		for _, size := range []int{100, 1 << 10, 1 << 20} {
			b.Run(fmt.Sprint(alg, "/", size), func(b *testing.B) {
				c, value := must(GenerateCipher(alg)), payload.AppendBytes(nil, make([]byte, size))
				b.ReportAllocs()
				b.SetBytes(int64(size))
				for b.Loop() {
					must(c.Open(c.Seal(value, ""), ""))
				}
			})
		}
	}
}

func BenchmarkRSASign(b *testing.B) {
	key := vectorKey()
	b.ReportAllocs()
	for b.Loop() {
		must(key.Sign(PKCS1SHA1, []byte("job")))
	}
}

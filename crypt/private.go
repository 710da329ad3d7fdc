package crypt

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"

	"filippo.io/mldsa"
	mldsax509 "filippo.io/mldsa/x509"
)

// ErrPassphrase means that a private key's passphrase is missing or wrong.
var ErrPassphrase = errors.New("the key's passphrase is missing or wrong")

// A Passphrase protects a private key's file. Printing or logging it never shows it.
type Passphrase string

// Format prints a placeholder.
func (Passphrase) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "(passphrase)") }

// MarshalJSON writes the placeholder too, since log/slog uses it for the fields of a struct.
func (p Passphrase) MarshalJSON() ([]byte, error) { return json.Marshal(fmt.Sprint(p)) }

// LogValue hides the passphrase from log/slog.
func (p Passphrase) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(p)) }

// PrivateKey is a master's or minion's key pair. It is safe for concurrent use.
type PrivateKey struct {
	signer crypto.Signer
	public *PublicKey
}

// GenerateKey makes a key for the suite.
func GenerateKey(suite Suite) (*PrivateKey, error) {
	suite, err := suite.Resolve()
	if err != nil {
		return nil, err
	}
	var key any
	switch suite.Key {
	case RSA:
		if suite.Bits > maxRSABits {
			return nil, fmt.Errorf("%w: keysize %d is over %d", ErrKey, suite.Bits, maxRSABits)
		}
		key, err = rsa.GenerateKey(rand.Reader, suite.Bits)
	case Ed25519:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case MLDSA44:
		key, err = mldsa.GenerateKey(mldsa.MLDSA44())
	case MLDSA65:
		key, err = mldsa.GenerateKey(mldsa.MLDSA65())
	case MLDSA87:
		key, err = mldsa.GenerateKey(mldsa.MLDSA87())
	}
	if err != nil {
		return nil, err
	}
	return newPrivateKey(key)
}

func newPrivateKey(key any) (*PrivateKey, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("%w: %T cannot sign", ErrKey, key)
	}
	public, err := newPublicKey(signer.Public())
	if err != nil {
		return nil, err
	}
	return &PrivateKey{signer, public}, nil
}

// ParsePrivateKey reads a PKCS #1 or PKCS #8 PEM. The passphrase counts only if the key is encrypted.
func ParsePrivateKey(text []byte, passphrase Passphrase) (*PrivateKey, error) {
	block, err := decodePEM(text)
	if err != nil {
		return nil, err
	}
	der, encrypted := block.Bytes, true
	switch {
	case block.Type == encryptedKeyType:
		der, err = decryptPKCS8(der, string(passphrase))
	case block.Headers["DEK-Info"] != "":
		der, err = x509.DecryptPEMBlock(block, []byte(passphrase)) //nolint:staticcheck // Salt writes RSA keys in this form
		if errors.Is(err, x509.IncorrectPasswordError) {
			err = ErrPassphrase
		} else if err != nil {
			err = fmt.Errorf("%w: %w", ErrKey, err)
		}
	case block.Type == "PRIVATE KEY", block.Type == "RSA PRIVATE KEY":
		encrypted = false
	default:
		err = fmt.Errorf("%w: found %.40q, want a PRIVATE KEY", ErrKey, block.Type)
	}
	if err != nil {
		return nil, err
	}
	var key any
	if block.Type == "RSA PRIVATE KEY" {
		key, err = x509.ParsePKCS1PrivateKey(der)
	} else {
		key, err = mldsax509.ParsePKCS8PrivateKey(der)
	}
	switch {
	case err != nil && encrypted && !isSequence(der):
		return nil, ErrPassphrase
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrKey, err)
	}
	return newPrivateKey(key)
}

// isSequence tells a key of a kind that is not read from what a wrong passphrase leaves.
func isSequence(der []byte) bool {
	rest, err := asn1.Unmarshal(der, new([]asn1.RawValue))
	return err == nil && len(rest) == 0
}

// PEM returns the key in a form that Salt reads, encrypted unless the passphrase is empty.
func (k *PrivateKey) PEM(passphrase Passphrase) ([]byte, error) {
	if key, ok := k.signer.(*rsa.PrivateKey); ok && passphrase == "" {
		return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
	}
	blockType := "PRIVATE KEY"
	der, err := mldsax509.MarshalPKCS8PrivateKey(k.signer)
	if err == nil && passphrase != "" {
		blockType = encryptedKeyType
		der, err = encryptPKCS8(der, string(passphrase))
	}
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}), nil
}

// Public returns the public half.
func (k *PrivateKey) Public() *PublicKey { return k.public }

// Sign signs a message.
func (k *PrivateKey) Sign(alg Signing, message []byte) ([]byte, error) {
	if err := alg.Check(k.public.kind); err != nil {
		return nil, err
	}
	switch spec := signings[alg]; {
	case spec.pss:
		return k.signer.Sign(rand.Reader, digest(spec.hash, message), &rsa.PSSOptions{Hash: spec.hash})
	case spec.key == RSA:
		return k.signer.Sign(rand.Reader, digest(spec.hash, message), spec.hash)
	}
	return k.signer.Sign(rand.Reader, message, crypto.Hash(0))
}

// Prove signs a short message in the way of a minion's token: with X9.31
// padding and no hash for RSA, and as [PrivateKey.Sign] does for other keys.
func (k *PrivateKey) Prove(message []byte) ([]byte, error) {
	if key, ok := k.signer.(*rsa.PrivateKey); ok {
		return signX931(key, message)
	}
	return k.Sign(defaultSigning[k.public.kind], message)
}

// Decrypt opens the result of [PublicKey.Encrypt].
func (k *PrivateKey) Decrypt(alg Encryption, ciphertext []byte) ([]byte, error) {
	hash, err := oaepHash(alg, k.public.kind)
	if err != nil {
		return nil, err
	}
	secret, err := rsa.DecryptOAEP(hash.New(), nil, k.signer.(*rsa.PrivateKey), ciphertext, nil)
	if err != nil {
		return nil, ErrDecrypt
	}
	return secret, nil
}

// Format prints the key's type and fingerprint.
func (k *PrivateKey) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "%s key %s", k.public.kind, k.public.Fingerprint(0))
}

// LogValue hides the secret from log/slog.
func (k *PrivateKey) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(k)) }

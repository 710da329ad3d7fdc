package crypt

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"filippo.io/mldsa"
	mldsax509 "filippo.io/mldsa/x509"
)

// RSA keys outside these sizes are refused: smaller ones can be broken, and a
// larger one would let a stranger choose how much work a sign-in takes.
const (
	minRSABits = 1024
	maxRSABits = 16384
)

// Errors of keys and signatures.
var (
	ErrKey       = errors.New("invalid key")
	ErrSignature = errors.New("the signature does not match")
)

// PublicKey is the public half of a master's or minion's key.
type PublicKey struct {
	kind KeyType
	key  crypto.PublicKey
	pem  string
}

// ParsePublicKey reads a SubjectPublicKeyInfo PEM.
func ParsePublicKey(text []byte) (*PublicKey, error) {
	block, err := decodePEM(text)
	if err != nil {
		return nil, err
	}
	if block.Type != "PUBLIC KEY" {
		return nil, fmt.Errorf("%w: found %.40q, want PUBLIC KEY", ErrKey, block.Type)
	}
	key, err := mldsax509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrKey, err)
	}
	return newPublicKey(key)
}

func decodePEM(text []byte) (*pem.Block, error) {
	block, _ := pem.Decode(bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))))
	if block == nil {
		return nil, fmt.Errorf("%w: no PEM block in UTF-8 text", ErrKey)
	}
	return block, nil
}

func newPublicKey(key crypto.PublicKey) (*PublicKey, error) {
	k := &PublicKey{key: key}
	switch key := key.(type) {
	case *rsa.PublicKey:
		if bits := key.N.BitLen(); bits < minRSABits || bits > maxRSABits {
			return nil, fmt.Errorf("%w: RSA of %d bits, want %d to %d", ErrKey, bits, minRSABits, maxRSABits)
		}
		k.kind = RSA
	case ed25519.PublicKey:
		k.kind = Ed25519
	case *mldsa.PublicKey:
		k.kind = KeyType(strings.ToLower(strings.ReplaceAll(key.Parameters().String(), "-", "")))
	default:
		return nil, fmt.Errorf("%w: Salt does not use %T", ErrKey, key)
	}
	der, err := mldsax509.MarshalPKIXPublicKey(key)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrKey, err)
	}
	k.pem = string(bytes.TrimSpace(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	return k, nil
}

// Type returns the key's type.
func (k *PublicKey) Type() KeyType { return k.kind }

// PEM returns the key as Salt sends and files it: without a final line break.
func (k *PublicKey) PEM() string { return k.pem }

// Equal reports whether both are the same key. Nil equals nothing.
func (k *PublicKey) Equal(other *PublicKey) bool {
	return k != nil && other != nil && k.pem == other.pem
}

// Fingerprint returns what salt-key -f prints. A zero hash means SHA-256.
func (k *PublicKey) Fingerprint(hash crypto.Hash) string {
	body := k.pem[strings.IndexByte(k.pem, '\n')+1 : strings.LastIndexByte(k.pem, '\n')+1]
	sum := digest(cmp.Or(hash, crypto.SHA256), []byte(body))
	return strings.ReplaceAll(fmt.Sprintf("% x", sum), " ", ":")
}

// Verify checks a signature made by [PrivateKey.Sign].
func (k *PublicKey) Verify(alg Signing, message, signature []byte) error {
	err := alg.Check(k.kind)
	if err != nil {
		return err
	}
	switch key := k.key.(type) {
	case *rsa.PublicKey:
		if spec := signings[alg]; spec.pss {
			err = rsa.VerifyPSS(key, spec.hash, digest(spec.hash, message), signature, nil)
		} else {
			err = rsa.VerifyPKCS1v15(key, spec.hash, digest(spec.hash, message), signature)
		}
	case ed25519.PublicKey:
		err = ed25519.VerifyWithOptions(key, message, signature, &ed25519.Options{})
	case *mldsa.PublicKey:
		err = mldsa.Verify(key, message, signature, nil)
	}
	if err != nil {
		return ErrSignature
	}
	return nil
}

// VerifyProof checks a proof made by [PrivateKey.Prove].
func (k *PublicKey) VerifyProof(message, proof []byte) error {
	if key, ok := k.key.(*rsa.PublicKey); ok {
		return verifyX931(key, message, proof)
	}
	return k.Verify(defaultSigning[k.kind], message, proof)
}

// Encrypt encrypts a short secret for an RSA key.
func (k *PublicKey) Encrypt(alg Encryption, secret []byte) ([]byte, error) {
	hash, err := oaepHash(alg, k.kind)
	if err != nil {
		return nil, err
	}
	return rsa.EncryptOAEP(hash.New(), rand.Reader, k.key.(*rsa.PublicKey), secret, nil)
}

func oaepHash(alg Encryption, t KeyType) (crypto.Hash, error) {
	if alg.IsExchange() {
		return 0, fmt.Errorf("%w: %s is a key exchange and cannot encrypt", ErrAlgorithm, alg)
	}
	return encryptions[alg].hash, alg.Check(t)
}

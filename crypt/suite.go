package crypt

import (
	"cmp"
	"crypto"
	_ "crypto/md5" // registers the hashes of suites and fingerprints
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"errors"
	"fmt"
)

// KeyType is a value of Salt's key_type.
type KeyType string

// The key types. All but RSA need Salt 3008.
const (
	RSA     KeyType = "rsa"
	Ed25519 KeyType = "ed25519"
	MLDSA44 KeyType = "mldsa44"
	MLDSA65 KeyType = "mldsa65"
	MLDSA87 KeyType = "mldsa87"
)

// Signing is a value of Salt's signing_algorithm.
type Signing string

// The signing algorithms. All but the first two need Salt 3008.
const (
	PKCS1SHA1   Signing = "PKCS1v15-SHA1"
	PKCS1SHA224 Signing = "PKCS1v15-SHA224"
	PKCS1SHA256 Signing = "PKCS1v15-SHA256"
	PKCS1SHA384 Signing = "PKCS1v15-SHA384"
	PKCS1SHA512 Signing = "PKCS1v15-SHA512"
	PSSSHA256   Signing = "PSS-SHA256"
	PSSSHA384   Signing = "PSS-SHA384"
	PSSSHA512   Signing = "PSS-SHA512"
	PureEd25519 Signing = "Ed25519-NONE"
	PureMLDSA44 Signing = "MLDSA44-NONE"
	PureMLDSA65 Signing = "MLDSA65-NONE"
	PureMLDSA87 Signing = "MLDSA87-NONE"
)

// Encryption is a value of Salt's encryption_algorithm: how symmetric keys reach a minion.
type Encryption string

// RSA encryption, then the key exchanges. All but the first two need Salt 3008.
const (
	OAEPSHA1       Encryption = "OAEP-SHA1"
	OAEPSHA224     Encryption = "OAEP-SHA224"
	OAEPSHA256     Encryption = "OAEP-SHA256"
	OAEPSHA384     Encryption = "OAEP-SHA384"
	OAEPSHA512     Encryption = "OAEP-SHA512"
	X25519         Encryption = "X25519-HKDF-SHA256"
	X25519MLKEM768 Encryption = "X25519-MLKEM768-HKDF-SHA256"
	MLKEM768       Encryption = "MLKEM768-HKDF-SHA256"
	MLKEM1024      Encryption = "MLKEM1024-HKDF-SHA384"
)

// Symmetric is a value of Salt's symmetric_algorithm.
type Symmetric string

// The symmetric algorithms. AESGCM needs Salt 3008.
const (
	AESCBC Symmetric = "aes-192-cbc-hmac-sha256"
	AESGCM Symmetric = "aes-256-gcm-sha384"
)

// ErrAlgorithm means that an algorithm is unknown, or does not suit the key.
var ErrAlgorithm = errors.New("unsupported algorithm")

type signingSpec struct {
	key  KeyType
	hash crypto.Hash
	pss  bool
}

var signings = map[Signing]signingSpec{
	PKCS1SHA1:   {RSA, crypto.SHA1, false},
	PKCS1SHA224: {RSA, crypto.SHA224, false},
	PKCS1SHA256: {RSA, crypto.SHA256, false},
	PKCS1SHA384: {RSA, crypto.SHA384, false},
	PKCS1SHA512: {RSA, crypto.SHA512, false},
	PSSSHA256:   {RSA, crypto.SHA256, true},
	PSSSHA384:   {RSA, crypto.SHA384, true},
	PSSSHA512:   {RSA, crypto.SHA512, true},
	PureEd25519: {key: Ed25519},
	PureMLDSA44: {key: MLDSA44},
	PureMLDSA65: {key: MLDSA65},
	PureMLDSA87: {key: MLDSA87},
}

var defaultSigning = map[KeyType]Signing{
	RSA: PKCS1SHA1, Ed25519: PureEd25519, MLDSA44: PureMLDSA44, MLDSA65: PureMLDSA65, MLDSA87: PureMLDSA87,
}

type encryptionSpec struct {
	hash   crypto.Hash
	x25519 bool
	kem    int // 768, 1024 or 0
}

var encryptions = map[Encryption]encryptionSpec{
	OAEPSHA1:       {hash: crypto.SHA1},
	OAEPSHA224:     {hash: crypto.SHA224},
	OAEPSHA256:     {hash: crypto.SHA256},
	OAEPSHA384:     {hash: crypto.SHA384},
	OAEPSHA512:     {hash: crypto.SHA512},
	X25519:         {crypto.SHA256, true, 0},
	X25519MLKEM768: {crypto.SHA256, true, 768},
	MLKEM768:       {crypto.SHA256, false, 768},
	MLKEM1024:      {crypto.SHA384, false, 1024},
}

// Check reports why a key of type t cannot sign with s.
func (s Signing) Check(t KeyType) error {
	return checkAlgorithm("signing_algorithm", string(s), t, signings[s].key != "", signings[s].key == t)
}

// Check reports why e cannot deliver keys to a peer whose key has type t.
func (e Encryption) Check(t KeyType) error {
	return checkAlgorithm("encryption_algorithm", string(e), t, encryptions[e].hash != 0, t == RSA || e.IsExchange())
}

func checkAlgorithm(option, name string, t KeyType, known, fits bool) error {
	switch {
	case !known:
		return fmt.Errorf("%w: %s %.60q", ErrAlgorithm, option, name)
	case !fits:
		return fmt.Errorf("%w: %s %s does not work with key_type %s", ErrAlgorithm, option, name, t)
	}
	return nil
}

// IsExchange reports whether e is a key exchange and not RSA encryption.
func (e Encryption) IsExchange() bool { return encryptions[e].x25519 || encryptions[e].kem != 0 }

// Suite is a choice of algorithms. Salt does not negotiate them: a master and its minions must agree.
type Suite struct {
	// Key is the type of key to generate. The default is RSA.
	Key KeyType
	// Bits is the size of a new RSA key. The default is 2048.
	Bits int
	// Signing defaults to PKCS1SHA1 for RSA, as in Salt. Each other key type has only one.
	Signing Signing
	// Encryption defaults to OAEPSHA1 for RSA, as in Salt, and to X25519 for other keys.
	Encryption Encryption
	// Symmetric defaults to AESCBC.
	Symmetric Symmetric
}

// Resolve fills in the defaults, and checks that the algorithms go together.
func (s Suite) Resolve() (Suite, error) {
	s.Key = cmp.Or(s.Key, RSA)
	if defaultSigning[s.Key] == "" {
		return s, fmt.Errorf("%w: key_type %.60q", ErrAlgorithm, s.Key)
	}
	s.Bits = cmp.Or(s.Bits, 2048)
	s.Signing = cmp.Or(s.Signing, defaultSigning[s.Key])
	s.Symmetric = cmp.Or(s.Symmetric, AESCBC)
	if s.Key == RSA {
		s.Encryption = cmp.Or(s.Encryption, OAEPSHA1)
	}
	s.Encryption = cmp.Or(s.Encryption, X25519)
	_, err := s.Symmetric.keySize()
	return s, errors.Join(s.Signing.Check(s.Key), s.Encryption.Check(s.Key), err)
}

func digest(h crypto.Hash, data []byte) []byte {
	state := h.New()
	state.Write(data)
	return state.Sum(nil)
}

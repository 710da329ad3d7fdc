package crypt

import (
	"bytes"
	"crypto/rsa"
	"crypto/subtle"
	"fmt"

	"filippo.io/bigmod"
)

// X9.31 signatures, as OpenSSL makes them for a message that is not hashed.
// crypto/rsa has neither this padding nor a raw operation.

func x931Block(size int, message []byte) ([]byte, bool) {
	filler := size - len(message) - 3
	if filler < 0 {
		return nil, false
	}
	block := append([]byte{0x6b}, bytes.Repeat([]byte{0xbb}, filler)...)
	return append(append(append(block, 0xba), message...), 0xcc), true
}

// withNegative returns x and n-x. A signature may stand for either.
func withNegative(x *bigmod.Nat, n *bigmod.Modulus) (plus, minus []byte) {
	return x.Bytes(n), bigmod.NewNat().ExpandFor(n).Sub(x, n).Bytes(n)
}

func signX931(key *rsa.PrivateKey, message []byte) ([]byte, error) {
	n, err := bigmod.NewModulus(key.N.Bytes())
	if err != nil {
		return nil, err
	}
	block, ok := x931Block(n.Size(), message)
	if !ok {
		return nil, rsa.ErrMessageTooLong
	}
	m, err := bigmod.NewNat().SetBytes(block, n)
	if err != nil {
		return nil, fmt.Errorf("%w: its size must be a multiple of 8 bits", ErrKey)
	}
	signature, other := withNegative(bigmod.NewNat().Exp(m, key.D.FillBytes(make([]byte, n.Size())), n), n)
	if bytes.Compare(other, signature) < 0 {
		signature = other
	}
	return signature, verifyX931(&key.PublicKey, message, signature)
}

func verifyX931(key *rsa.PublicKey, message, signature []byte) error {
	n, err := bigmod.NewModulus(key.N.Bytes())
	if err != nil || key.N.Bit(0) == 0 || key.E < 3 {
		return ErrKey
	}
	block, ok := x931Block(n.Size(), message)
	s, err := bigmod.NewNat().SetBytes(signature, n)
	if !ok || err != nil {
		return ErrSignature
	}
	plus, minus := withNegative(bigmod.NewNat().ExpShortVarTime(s, uint(key.E), n), n)
	if subtle.ConstantTimeCompare(plus, block)|subtle.ConstantTimeCompare(minus, block) == 0 {
		return ErrSignature
	}
	return nil
}

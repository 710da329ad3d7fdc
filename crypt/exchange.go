package crypt

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/mlkem"
	"crypto/rand"
	"fmt"
)

const x25519Size = 32

// Exchange is what both ends of a key exchange know beforehand. Everything in
// it is bound into the keys or the signatures.
type Exchange struct {
	Encryption Encryption
	Signing    Signing
	MinionID   string
	Nonce      string
}

// Offer is the minion's half of a key exchange.
type Offer struct {
	Share, Signature []byte

	x25519 *ecdh.PrivateKey
	kem    crypto.Decapsulator
}

// Answer is the master's half. It carries the fleet key and the session key.
type Answer struct {
	Share, Signature []byte
	Fleet, Session   []byte
}

// Offer starts an exchange.
func (x Exchange) Offer(minion *PrivateKey) (*Offer, error) {
	o := new(Offer)
	var err error
	switch encryptions[x.Encryption].kem {
	case 768:
		o.kem, err = mlkem.GenerateKey768()
	case 1024:
		o.kem, err = mlkem.GenerateKey1024()
	}
	if err == nil && encryptions[x.Encryption].x25519 {
		if o.x25519, err = ecdh.X25519().GenerateKey(rand.Reader); err == nil {
			o.Share = o.x25519.PublicKey().Bytes()
		}
	}
	if err != nil {
		return nil, err
	}
	if o.kem != nil {
		o.Share = append(o.Share, o.kem.Encapsulator().Bytes()...)
	}
	o.Signature, err = minion.Sign(x.Signing, x.transcript(o.Share))
	return o, err
}

// Verify checks that the minion made the offer, for this exchange.
func (x Exchange) Verify(o *Offer, minion *PublicKey) error {
	return minion.Verify(x.Signing, x.transcript(o.Share), o.Signature)
}

// Answer wraps the two keys for the minion, whose offer has passed [Exchange.Verify].
func (x Exchange) Answer(o *Offer, master *PrivateKey, minion *PublicKey, fleet, session *Cipher) (*Answer, error) {
	a := new(Answer)
	theirs, kemKey, err := x.split(o.Share)
	if err != nil {
		return nil, err
	}
	var secret []byte
	if theirs != nil {
		ours, err := ecdh.X25519().GenerateKey(rand.Reader)
		if err != nil {
			return nil, err
		}
		if secret, err = ours.ECDH(theirs); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrKey, err)
		}
		a.Share = ours.PublicKey().Bytes()
	}
	var kem crypto.Encapsulator
	switch encryptions[x.Encryption].kem {
	case 768:
		kem, err = mlkem.NewEncapsulationKey768(kemKey)
	case 1024:
		kem, err = mlkem.NewEncapsulationKey1024(kemKey)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrKey, err)
	}
	if kem != nil {
		shared, ciphertext := kem.Encapsulate()
		secret, a.Share = append(secret, shared...), append(a.Share, ciphertext...)
	}
	wrap, err := x.wrapper(secret, a, master.public, minion)
	if err != nil {
		return nil, err
	}
	a.Fleet = wrap.Seal(nil, nil, fleet.KeyString(), x.answerTranscript(a))
	a.Session = wrap.Seal(nil, nil, session.KeyString(), x.answerTranscript(a))
	a.Signature, err = master.Sign(x.Signing, x.signedAnswer(a))
	return a, err
}

// Finish checks the master's answer to o, and unwraps the two keys.
func (x Exchange) Finish(o *Offer, a *Answer, master, minion *PublicKey) (fleet, session *Cipher, err error) {
	theirs, ciphertext, err := x.split(a.Share)
	if err != nil {
		return nil, nil, err
	}
	if err := master.Verify(x.Signing, x.signedAnswer(a), a.Signature); err != nil {
		return nil, nil, err
	}
	var secret, shared []byte
	if theirs != nil {
		secret, err = o.x25519.ECDH(theirs)
	}
	if err == nil && o.kem != nil {
		shared, err = o.kem.Decapsulate(ciphertext)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrKey, err)
	}
	wrap, err := x.wrapper(append(secret, shared...), a, master, minion)
	if err != nil {
		return nil, nil, err
	}
	unwrap := func(wrapped []byte) (*Cipher, error) {
		keyString, err := wrap.Open(nil, nil, wrapped, x.answerTranscript(a))
		if err != nil {
			return nil, ErrDecrypt
		}
		return ParseCipher(keyString)
	}
	if fleet, err = unwrap(a.Fleet); err != nil {
		return nil, nil, err
	}
	session, err = unwrap(a.Session)
	return fleet, session, err
}

// split takes a share apart. Unlike TLS, Salt puts X25519 before ML-KEM.
func (x Exchange) split(share []byte) (x25519 *ecdh.PublicKey, kem []byte, err error) {
	switch spec := encryptions[x.Encryption]; {
	case !x.Encryption.IsExchange():
		return nil, nil, fmt.Errorf("%w: %.60q is not a key exchange", ErrAlgorithm, x.Encryption)
	case !spec.x25519:
		return nil, share, nil
	case len(share) < x25519Size, spec.kem == 0 && len(share) > x25519Size:
		return nil, nil, fmt.Errorf("%w: a share of %d bytes for %s", ErrKey, len(share), x.Encryption)
	}
	x25519, err = ecdh.X25519().NewPublicKey(share[:x25519Size])
	return x25519, share[x25519Size:], err
}

func (x Exchange) hybrid() bool {
	return encryptions[x.Encryption].x25519 && encryptions[x.Encryption].kem != 0
}

func (x Exchange) hash(data []byte) []byte { return digest(encryptions[x.Encryption].hash, data) }

func join(parts ...[]byte) []byte { return bytes.Join(parts, []byte("||")) }

func (x Exchange) transcript(share []byte) []byte {
	return join([]byte(x.Encryption), []byte(x.MinionID), []byte(x.Nonce), share)
}

func (x Exchange) answerTranscript(a *Answer) []byte {
	if x.hybrid() {
		return join(x.transcript(a.Share), a.Share[x25519Size:])
	}
	return x.transcript(a.Share)
}

func (x Exchange) signedAnswer(a *Answer) []byte {
	return join(x.answerTranscript(a), x.hash(a.Fleet), x.hash(a.Session))
}

func (x Exchange) wrapper(secret []byte, a *Answer, master, minion *PublicKey) (cipher.AEAD, error) {
	info := join([]byte("salt-auth "+x.Encryption+" v1"), []byte(x.MinionID), []byte(x.Nonce),
		x.hash([]byte(master.pem)), x.hash([]byte(minion.pem)))
	if x.hybrid() {
		info = join(info, x.hash(a.Share[x25519Size:]))
	}
	key, err := hkdf.Key(encryptions[x.Encryption].hash.New, secret, nil, string(info), gcmKeySize)
	if err != nil {
		return nil, err
	}
	return newGCM(key)
}

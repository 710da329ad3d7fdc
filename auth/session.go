package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// ErrStale reports a request that no accepted minion's keys open. Its sender should sign in again.
var ErrStale = classed(retry.SignIn, "not sealed with a current key of an accepted minion")

// A Session is an accepted minion under one generation.
type Session struct {
	ID  string
	Key *crypt.PublicKey
	// Cipher seals the minion's requests and their replies.
	Cipher *crypt.Cipher

	epoch    *epoch
	granted  time.Time                         // of its sign-in; the epoch's lock guards it
	token    atomic.Pointer[[sha256.Size]byte] // digest of the token that last passed
	replyKey atomic.Pointer[replyKey]
	keys     atomic.Pointer[encryptedKeys]
	signIn   atomic.Pointer[answered]
}

type answered struct {
	request [sha256.Size]byte
	reply   payload.Raw
}

type replyKey struct {
	alg     crypt.Encryption
	cipher  *crypt.Cipher
	wrapped []byte
}

type encryptedKeys struct {
	alg            crypt.Encryption
	fleet, session []byte
}

// encryptedKeys returns both symmetric keys under the minion's RSA key. They serve for every sign-in.
func (s *Session) encryptedKeys(alg crypt.Encryption) (*encryptedKeys, error) {
	if k := s.keys.Load(); k != nil && k.alg == alg {
		return k, nil
	}
	fleet, fleetErr := s.Key.Encrypt(alg, s.epoch.fleet.KeyString())
	session, sessionErr := s.Key.Encrypt(alg, s.Cipher.KeyString())
	if err := errors.Join(fleetErr, sessionErr); err != nil {
		return nil, err
	}
	k := &encryptedKeys{alg, fleet, session}
	s.keys.Store(k)
	return k, nil
}

func (s *Session) keep() {
	s.epoch.mu.Lock()
	defer s.epoch.mu.Unlock()
	s.epoch.sessions[s.ID], s.granted = s, time.Now()
	delete(s.epoch.granted, s.ID)
	s.epoch.arrive(s.ID)
}

// CheckToken checks a request's proof of identity. Only the first check costs a key operation.
func (s *Session) CheckToken(token []byte) error {
	digest := sha256.Sum256(token)
	if known := s.token.Load(); known == nil || subtle.ConstantTimeCompare(known[:], digest[:]) == 0 {
		if err := s.Key.VerifyProof([]byte(tokenText), token); err != nil {
			return fmt.Errorf("%w: token of %q: %w", ErrStale, s.ID, err)
		}
		s.token.Store(new(digest))
		s.keep()
	}
	if s.signIn.Load() != nil {
		s.signIn.Store(nil) // the reply has arrived
	}
	return nil
}

// ReplyKey returns a cipher for replies that only this minion may read, and its
// key as the minion can unwrap it.
func (s *Session) ReplyKey(alg crypt.Encryption) (cipher *crypt.Cipher, wrapped []byte, err error) {
	if k := s.replyKey.Load(); k != nil && k.alg == alg {
		return k.cipher, k.wrapped, nil
	}
	if cipher, err = crypt.GenerateCipher(s.Cipher.Algorithm()); err != nil {
		return nil, nil, err
	}
	if alg.IsExchange() {
		wrapped = s.Cipher.Encrypt(cipher.KeyString())
	} else if wrapped, err = s.Key.Encrypt(alg, cipher.KeyString()); err != nil {
		return nil, nil, err
	}
	s.replyKey.Store(&replyKey{alg, cipher, wrapped})
	return cipher, wrapped, nil
}

// acceptedKey turns a missing or damaged key into ErrStale. Any other error is the store's.
func (a *Authority) acceptedKey(ctx context.Context, id string) (*crypt.PublicKey, error) {
	key, err := a.keys.Get(ctx, Accepted, id)
	if errors.Is(err, ErrNoKey) || errors.Is(err, crypt.ErrKey) {
		return nil, fmt.Errorf("%w: %w", ErrStale, err)
	}
	return key, err
}

// Session returns the current session of an accepted minion. Nothing is kept for
// it until a token passes [Session.CheckToken].
func (a *Authority) Session(ctx context.Context, id string) (*Session, error) {
	key, err := a.acceptedKey(ctx, id)
	if err != nil {
		return nil, err
	}
	e, err := a.current(ctx)
	if err != nil {
		return nil, err
	}
	return e.session(id, key)
}

// Open opens, in place, a request that is sealed with a minion's session key. The keys from
// before a rotation work for ten more minutes, so requests under way are not lost;
// no other minion ever had them. An error that does not wrap [ErrStale] or one of
// package payload is a store's.
func (a *Authority) Open(ctx context.Context, id string, sealed payload.Raw) (*Session, payload.Raw, error) {
	s, err := a.Session(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	load, err := s.Cipher.OpenInPlace(sealed, "")
	for before := s.epoch.recent(); before != nil && errors.Is(err, crypt.ErrDecrypt); before = before.recent() {
		if s, err = before.session(id, s.Key); err == nil {
			load, err = s.Cipher.OpenInPlace(sealed, "")
		}
	}
	if errors.Is(err, crypt.ErrDecrypt) {
		err = fmt.Errorf("request of %q is %w", id, ErrStale)
	}
	return s, load, err
}

// OpenShared opens a request of protocol 2, and returns the fleet key that sealed it.
// Any minion could have sent it.
func (a *Authority) OpenShared(ctx context.Context, sealed payload.Raw) (*crypt.Cipher, payload.Raw, error) {
	e, err := a.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	load, err := e.fleet.Open(sealed, "")
	if errors.Is(err, crypt.ErrDecrypt) {
		err = ErrStale
	}
	return e.fleet, load, err
}

// Identify returns the id that a subscriber's sealed hello proves.
func (a *Authority) Identify(ctx context.Context, sealed payload.Raw) (string, error) {
	fleet, hello, err := a.OpenShared(ctx, sealed)
	current := err == nil
	if errors.Is(err, ErrStale) {
		if before := a.epoch.Load().recent(); before != nil {
			hello, err = before.fleet.Open(sealed, "")
		}
	}
	if err != nil {
		return "", err
	}
	s, err := a.Session(ctx, string(bytesOf(hello, "id")))
	if err != nil {
		return "", err
	}
	// Not CheckToken: the minion may still hold the keys from before, so it must not count as signed in.
	if err := s.Key.VerifyProof([]byte(tokenText), bytesOf(hello, "tok")); err != nil {
		return "", fmt.Errorf("token of %q: %w", s.ID, err)
	}
	if current && fleet == s.epoch.fleet {
		s.epoch.greeted(s.ID)
	}
	return s.ID, nil
}

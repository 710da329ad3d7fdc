package auth

import (
	"crypto"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/atomicfile"
)

// Trust says which master a minion believes. The zero value believes the first
// master that accepts the minion, and from then on only that master's key.
type Trust struct {
	// Key is the master's key, known beforehand.
	Key *crypt.PublicKey
	// File keeps the pinned key, like Salt's minion_master.pub. It is read for
	// each sign-in, so removing it lets a running minion take a new master.
	File string
	// Fingerprint is the one that the master's key must have (Salt's master_finger).
	Fingerprint string
	// SigningKey vouches for the master's key (Salt's master_sign.pub).
	// A new or changed master key is taken
	// only if this key has signed it, and then replaces the pin.
	SigningKey *crypt.PublicKey
	// AlwaysVerify asks for that signature with the pinned key too.
	AlwaysVerify bool
	// InsecureAnyKey takes whoever answers for the master (Salt's open_mode).
	InsecureAnyKey bool
}

// pin applies a Trust, and remembers the master's key.
type pin struct {
	Trust
	hash crypto.Hash

	mu   sync.Mutex
	seen *crypt.PublicKey
}

func newPin(t Trust) (*pin, error) {
	p := &pin{Trust: t}
	if p.Fingerprint = strings.ToLower(strings.TrimSpace(t.Fingerprint)); p.Fingerprint == "" {
		return p, nil
	}
	for _, p.hash = range []crypto.Hash{crypto.SHA256, crypto.SHA512, crypto.SHA384, crypto.SHA224, crypto.SHA1, crypto.MD5} {
		if len(p.Fingerprint) == 3*p.hash.Size()-1 {
			return p, nil
		}
	}
	return nil, fmt.Errorf("master_finger %q is not a fingerprint (on the master: salt-key -F)", t.Fingerprint)
}

// current returns the pinned key, or nil. The caller holds p.mu.
func (p *pin) current() (*crypt.PublicKey, error) {
	switch {
	case p.Key != nil:
		return p.Key, nil
	case p.File == "":
		return p.seen, nil
	}
	key, err := ReadPublicKey(p.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return key, err
}

// checkRefusal checks the signature of a reply that names no key. Without a pin
// there is nothing to check it with, and a master that a signing key vouches for
// may differ from the pin. Both are harmless, since a refusal only means "wait".
func (p *pin) checkRefusal(alg crypt.Signing, load, signature []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	pinned, err := p.current()
	if err != nil || pinned == nil || p.InsecureAnyKey || p.SigningKey != nil {
		return err
	}
	if pinned.Verify(alg, load, signature) != nil {
		return p.changed(pinned)
	}
	return nil
}

func (p *pin) changed(pinned *crypt.PublicKey) error {
	advice := ""
	if p.File != "" && p.Key == nil {
		advice = fmt.Sprintf(" (if the master was replaced, remove %s)", p.File)
	}
	return fmt.Errorf("%w: it is not the pinned key %s%s", ErrUntrusted, pinned.Fingerprint(0), advice)
}

// admit judges a key that has signed the reply, and pins it if open then succeeds.
func (p *pin) admit(key *crypt.PublicKey, alg crypt.Signing, text, vouch []byte, open func() error) error {
	if p.Fingerprint != "" && key.Fingerprint(p.hash) != p.Fingerprint {
		return fmt.Errorf("%w: its fingerprint is %s, but master_finger is %s", ErrUntrusted, key.Fingerprint(p.hash), p.Fingerprint)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	pinned, err := p.current()
	if err != nil {
		return err
	}
	same := key.Equal(pinned)
	switch {
	case p.SigningKey != nil && (!same || p.AlwaysVerify):
		signature, _ := base64.StdEncoding.DecodeString(string(vouch))
		if err := p.SigningKey.Verify(alg, text, signature); err != nil {
			return fmt.Errorf("%w: the signing key does not vouch for it (check master_sign_pubkey on the master): %w", ErrUntrusted, err)
		}
	case pinned != nil && !same && !p.InsecureAnyKey:
		return p.changed(pinned)
	}
	if err := open(); err != nil {
		return err
	}
	p.seen = key
	if same || p.File == "" {
		return nil
	}
	return atomicfile.WriteSynced(p.File, []byte(key.PEM()), 0o644)
}

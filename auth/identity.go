package auth

import (
	"errors"
	"fmt"
	"sync"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// IdentityConfig says who a minion is and whom it believes.
type IdentityConfig struct {
	// ID and Key are required.
	ID  string
	Key *crypt.PrivateKey
	// Suite names the algorithms. The key decides its Key field. If Symmetric is
	// empty, the master chooses.
	Suite crypt.Suite
	// Trust says which master to believe. By default it is the first that accepts the minion.
	Trust Trust
	// MinVersion is the lowest protocol that a master may speak: [Version], or 2.
	MinVersion int
	// AutosignGrains is a map that the master may check to accept the key by itself.
	AutosignGrains payload.Raw
}

// Identity is a minion's end of the sign-in. It is safe for concurrent use, and
// one Identity serves all of a minion's masters.
type Identity struct {
	cfg   IdentityConfig
	suite crypt.Suite
	pin   *pin
	token func() ([]byte, error)
}

// NewIdentity checks the configuration.
func NewIdentity(cfg IdentityConfig) (*Identity, error) {
	if cfg.Key == nil {
		return nil, errors.New("a minion needs a key")
	}
	cfg.Suite.Key = cfg.Key.Public().Type()
	suite, suiteErr := cfg.Suite.Resolve()
	pin, pinErr := newPin(cfg.Trust)
	lowest, versionErr := resolveVersion(cfg.MinVersion)
	if err := errors.Join(job.CheckMinionID(cfg.ID), suiteErr, pinErr, versionErr); err != nil {
		return nil, err
	}
	cfg.MinVersion = lowest
	token := sync.OnceValues(func() ([]byte, error) { return cfg.Key.Prove([]byte(tokenText)) })
	return &Identity{cfg, suite, pin, token}, nil
}

// ID returns the minion's id.
func (i *Identity) ID() string { return i.cfg.ID }

// Key returns the minion's key.
func (i *Identity) Key() *crypt.PrivateKey { return i.cfg.Key }

// Suite returns the minion's algorithms, with the defaults filled in.
func (i *Identity) Suite() crypt.Suite { return i.suite }

// Token returns the proof of identity that goes into each request. It never
// changes, so it is a password: send it only inside a ciphertext.
func (i *Identity) Token() ([]byte, error) { return i.token() }

// Credentials are the outcome of one sign-in. They never change: a new sign-in
// replaces them whole, whichever of the keys differ.
type Credentials struct {
	// Fleet opens publishes. Every minion has it.
	Fleet *crypt.Cipher
	// Session seals requests. Under protocol 2 it is the fleet key.
	Session *crypt.Cipher
	// Master has signed the reply, and signs publishes and pillars.
	Master      *crypt.PublicKey
	Version     int
	PublishPort int
	// Joint says that the master is an [Authority], which keeps its keys over a
	// restart and tells a subscriber when they are stale. Salt's master does neither.
	Joint bool
}

func (i *Identity) mismatch(option string) error {
	return fmt.Errorf("%w: %q has signing_algorithm %s and encryption_algorithm %s; check %s on both sides",
		ErrMismatch, i.cfg.ID, i.suite.Signing, i.suite.Encryption, option)
}

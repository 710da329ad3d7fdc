package auth

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/ticket"
	"github.com/saltwire/saltwire/payload"
)

// Policy is a master's rules for keys and sign-ins. The zero value is safe: every
// new key waits for an operator.
type Policy struct {
	// Decide files a key that is new or pending as Accepted or Rejected. Any other
	// answer leaves it pending. The applicant has proved nothing: anyone can claim any id.
	// It may take its time, as no other id waits for it.
	Decide func(context.Context, Applicant) KeyState
	// InsecureOpenMode accepts any key, even in place of another (Salt's open_mode).
	InsecureOpenMode bool
	// MinVersion is the lowest protocol that minions and clients may speak: [Version], or 2.
	MinVersion int
	// KeyLifetime is the age at which the symmetric keys rotate (Salt's publish_session).
	// The default is 24 hours, and a negative value means never.
	KeyLifetime time.Duration
	// InsecureKeepKeys stops the rotation after a key is removed (Salt's rotate_aes_key: false).
	// A minion whose key is
	// removed can then read jobs until the keys rotate for their age.
	InsecureKeepKeys bool
	// SigningKey is a second key, with which the master vouches for its own (Salt's master_sign.pem).
	// KeySignature, in base64, stands in for it. Salt's minions refuse either
	// unless they have verify_master_pubkey_sign.
	SigningKey   *crypt.PrivateKey
	KeySignature string
	// MaxPending bounds the keys that strangers can have filed as pending or rejected.
	// The default is 10,000 of each.
	MaxPending int
	// Workers bounds the sign-ins that are worked on at once. The default leaves a
	// quarter of the cores, and at least one of two, to other work.
	Workers int
	// MaxQueue bounds the sign-ins that wait for a worker: those with an accepted key, and
	// apart from them all others. The default is 16,384 of each.
	MaxQueue int
}

// InsecureAcceptAll is Salt's auto_accept, for [Policy.Decide]. Whoever reaches the
// master can then read its files, and the pillar of any id that has no key yet.
func InsecureAcceptAll(context.Context, Applicant) KeyState { return Accepted }

// An Applicant asks to sign in.
type Applicant struct {
	ID  string
	Key *crypt.PublicKey
	// Grains are the autosign_grains that it sent, if any.
	Grains payload.Raw
}

// Outcome is how a sign-in ended, in the words of Salt's auth event.
type Outcome string

// The outcomes.
const (
	OutcomeAccept Outcome = "accept"
	OutcomePend   Outcome = "pend"
	OutcomeReject Outcome = "reject"
	OutcomeDenied Outcome = "denied"
	OutcomeFull   Outcome = "full"
)

// AuthorityConfig configures an [Authority]. Its functions are optional.
type AuthorityConfig struct {
	// Key is the master's key. It is required.
	Key *crypt.PrivateKey
	// Suite has the algorithms that minions must use. Where Signing or Encryption
	// is empty, each minion may choose any that suits the keys.
	Suite crypt.Suite
	Policy
	// Keys and Generations are kept in memory if nil.
	Keys        KeyStore
	Generations GenerationStore

	// Full reports whether there is no room for this minion.
	Full func(id string) bool
	// OnSignIn is told of each sign-in that was judged.
	OnSignIn func(context.Context, Applicant, Outcome)
	// OnKeyChange is told what operators do through [Keys].
	OnKeyChange func(context.Context, KeyChange)
	// OnRotate is told when this authority has replaced the generation.
	OnRotate func(context.Context)
}

// Authority is a master's end of the sign-in, and the keeper of its symmetric
// keys. It is safe for concurrent use.
type Authority struct {
	deskDoor
	cfg     AuthorityConfig
	keys    *Keys
	workers gate.Gate
	// Those who offer an accepted key wait apart, so that a flood of other keys cannot keep them out.
	returning, newcomers lane
	filed                map[KeyState]*quota
	vouched              sync.Map // crypt.Signing to the signature over the master's key

	epoch    atomic.Pointer[epoch]
	rotating gate.Gate
	audit    audit
	audience atomic.Pointer[ticket.Audience]
}

type deskDoor = private.Door[ticket.Desk]

// lane is where sign-ins wait. No more of them go on to wait for a worker than there are workers.
type lane struct {
	queued atomic.Int64
	front  gate.Gate
}

// NewAuthority checks the configuration. It does not touch the stores.
func NewAuthority(cfg AuthorityConfig) (*Authority, error) {
	if cfg.Key == nil {
		return nil, errors.New("a master needs a key")
	}
	cfg.Suite.Key = cfg.Key.Public().Type()
	suite, suiteErr := cfg.Suite.Resolve()
	lowest, versionErr := resolveVersion(cfg.MinVersion)
	if err := errors.Join(suiteErr, versionErr); err != nil {
		return nil, err
	}
	if cfg.MaxPending < 0 || cfg.Workers < 0 || cfg.MaxQueue < 0 {
		return nil, errors.New("MaxPending, Workers and MaxQueue cannot be negative")
	}
	cfg.Suite.Symmetric, cfg.MinVersion = suite.Symmetric, lowest
	cfg.KeyLifetime = cmp.Or(cfg.KeyLifetime, 24*time.Hour)
	cfg.MaxPending, cfg.MaxQueue = cmp.Or(cfg.MaxPending, 10_000), cmp.Or(cfg.MaxQueue, 16_384)
	if cfg.Keys == nil {
		cfg.Keys = new(MemoryKeys)
	}
	if cfg.Generations == nil {
		cfg.Generations = new(MemoryGenerations)
	}
	cores := runtime.GOMAXPROCS(0)
	workers := cmp.Or(cfg.Workers, max(1, cores-max(1, cores/4)))
	a := &Authority{
		cfg:       cfg,
		keys:      &Keys{store: cfg.Keys, onChange: cfg.OnKeyChange},
		workers:   make(gate.Gate, workers),
		returning: lane{front: make(gate.Gate, workers)},
		newcomers: lane{front: make(gate.Gate, workers)},
		filed:     map[KeyState]*quota{Pending: {turn: make(gate.Gate, 1)}, Rejected: {turn: make(gate.Gate, 1)}},
		rotating:  make(gate.Gate, 1),
	}
	a.deskDoor = private.Hide[ticket.Desk](desk{a})
	return a, nil
}

// Keys returns the operator's view of the minions' keys.
func (a *Authority) Keys() *Keys { return a.keys }

// Key returns the master's key.
func (a *Authority) Key() *crypt.PrivateKey { return a.cfg.Key }

// MinVersion returns the lowest protocol that peers may speak.
func (a *Authority) MinVersion() int { return a.cfg.MinVersion }

// Queued returns the number of sign-ins that wait or are being worked on.
func (a *Authority) Queued() int { return int(a.returning.queued.Load() + a.newcomers.queued.Load()) }

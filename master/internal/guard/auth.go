package guard

import (
	"context"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/guest"
)

type keys struct {
	store                    auth.KeyStore
	accepted, reads, changes *guest.Lane
}

// Keys guards a key store.
func (g Guards) Keys(s auth.KeyStore) auth.KeyStore {
	const name = "the key store"
	guarded := keys{store: s, changes: g.lane(name, writers)}
	switch s.(type) {
	case *auth.DiskKeys, *auth.MemoryKeys:
	default:
		guarded.accepted, guarded.reads = g.lane(name, readers), g.lane(name, readers)
	}
	return guarded
}

func (s keys) Get(ctx context.Context, state auth.KeyState, id string) (*crypt.PublicKey, error) {
	lane := s.reads
	if state == auth.Accepted { // every request needs these, and only sign-ins the others
		lane = s.accepted
	}
	return call(ctx, lane, func(ctx context.Context) (*crypt.PublicKey, error) { return s.store.Get(ctx, state, id) })
}

func (s keys) Put(ctx context.Context, state auth.KeyState, id string, key *crypt.PublicKey) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.Put(ctx, state, id, key) })
}

func (s keys) Delete(ctx context.Context, state auth.KeyState, id string) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.Delete(ctx, state, id) })
}

func (s keys) List(ctx context.Context, state auth.KeyState) ([]string, error) {
	return call(ctx, s.reads, func(ctx context.Context) ([]string, error) { return s.store.List(ctx, state) })
}

func (s keys) Revision(ctx context.Context) (uint64, error) {
	return call(ctx, s.reads, func(ctx context.Context) (uint64, error) { return s.store.Revision(ctx) })
}

type generations struct {
	store                      auth.GenerationStore
	current, grants, publishes *guest.Lane
}

// Generations guards a store of key generations.
func (g Guards) Generations(s auth.GenerationStore) auth.GenerationStore {
	const name = "the generation store"
	switch s.(type) {
	case *auth.DiskGenerations, *auth.MemoryGenerations:
		return s
	}
	return generations{s, g.lane(name, readers), g.lane(name, readers), g.lane(name, writers)}
}

func (s generations) Current(ctx context.Context) (auth.Generation, error) {
	return call(ctx, s.current, func(ctx context.Context) (auth.Generation, error) { return s.store.Current(ctx) })
}

func (s generations) Replace(ctx context.Context, next auth.Generation) error {
	return do(ctx, s.publishes, func(ctx context.Context) error { return s.store.Replace(ctx, next) })
}

func (s generations) Grant(ctx context.Context, number uint64, h auth.Holder) error {
	return do(ctx, s.grants, func(ctx context.Context) error { return s.store.Grant(ctx, number, h) })
}

func (s generations) Holders(ctx context.Context, number uint64) ([]auth.Holder, error) {
	return call(ctx, s.publishes, func(ctx context.Context) ([]auth.Holder, error) { return s.store.Holders(ctx, number) })
}

func (s generations) NextSerial(ctx context.Context) (uint64, error) {
	return call(ctx, s.publishes, func(ctx context.Context) (uint64, error) { return s.store.NextSerial(ctx) })
}

type tokens struct {
	store                  eauth.TokenStore
	reads, changes, sweeps *guest.Lane
}

// Tokens guards a token store.
func (g Guards) Tokens(s eauth.TokenStore) eauth.TokenStore {
	const name = "the token store"
	return tokens{s, g.lane(name, readers), g.lane(name, writers), g.Host.Lane(name, 1, sweepLimit)}
}

func (s tokens) Put(ctx context.Context, token eauth.Token) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.Put(ctx, token) })
}

func (s tokens) Get(ctx context.Context, value string) (eauth.Token, error) {
	return call(ctx, s.reads, func(ctx context.Context) (eauth.Token, error) { return s.store.Get(ctx, value) })
}

func (s tokens) Delete(ctx context.Context, value string) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.Delete(ctx, value) })
}

func (s tokens) Expire(ctx context.Context, now time.Time) error {
	return do(ctx, s.sweeps, func(ctx context.Context) error { return s.store.Expire(ctx, now) })
}

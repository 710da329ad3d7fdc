package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// markerFile, in a member's pki_dir, has the identity of the state stream that the folder mirrors.
const markerFile = ".saltwire-cluster"

func keyStates() []auth.KeyState {
	return []auth.KeyState{auth.Accepted, auth.Rejected, auth.Pending, auth.Denied}
}

// keys is the cluster's auth.KeyStore. A record key.<state>.<id> has a PEM, or nil for a key that was deleted.
type keys struct {
	*Member
	copy   auth.MemoryKeys
	pkiDir string

	mu     sync.Mutex
	folder *auth.DiskKeys // mirrors the copy for Salt's commands; nil without a pki_dir
}

func keySubject(state auth.KeyState, id string) string {
	return "key." + string(state) + "." + token(id)
}

func (k *keys) apply(ctx context.Context, subject string, r record) (err error) {
	name, part, _ := strings.Cut(subject, ".")
	state, id := auth.KeyState(name), untoken(part)
	var key *crypt.PublicKey
	if text, present := r.value.Bytes(); present {
		key, err = crypt.ParsePublicKey(text)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if err = errors.Join(err, file(ctx, &k.copy, state, id, key)); k.folder != nil {
		err = errors.Join(err, file(ctx, k.folder, state, id, key))
	}
	return err
}

// file makes a store have a key, or none for nil.
func file(ctx context.Context, store auth.KeyStore, state auth.KeyState, id string, key *crypt.PublicKey) error {
	old, err := store.Get(ctx, state, id)
	switch {
	case key.Equal(old), key == nil && errors.Is(err, auth.ErrNoKey):
		return nil
	case key == nil:
		return store.Delete(ctx, state, id)
	}
	return store.Put(ctx, state, id, key)
}

func (k *keys) Get(ctx context.Context, state auth.KeyState, id string) (*crypt.PublicKey, error) {
	if err := k.recent(ctx); err != nil {
		return nil, err
	}
	return k.copy.Get(ctx, state, id)
}

func (k *keys) List(ctx context.Context, state auth.KeyState) ([]string, error) {
	if err := k.recent(ctx); err != nil {
		return nil, err
	}
	return k.copy.List(ctx, state)
}

func (k *keys) Revision(ctx context.Context) (uint64, error) { return k.copy.Revision(ctx) }

func (k *keys) Put(ctx context.Context, state auth.KeyState, id string, key *crypt.PublicKey) error {
	return k.commit(ctx, keySubject(state, id), payload.Text(key.PEM()))
}

func (k *keys) Delete(ctx context.Context, state auth.KeyState, id string) error {
	if _, err := k.Get(ctx, state, id); errors.Is(err, auth.ErrNoKey) {
		return nil
	}
	return k.commit(ctx, keySubject(state, id), payload.Nil())
}

// openFolder makes pki_dir a mirror of the cluster's keys. It never drops keys that the folder had of its own.
func (k *keys) openFolder(ctx context.Context) error {
	if k.pkiDir == "" {
		return nil
	}
	folder, err := auth.OpenDiskKeys(k.pkiDir)
	if err != nil {
		return err
	}
	marker := filepath.Join(k.pkiDir, markerFile)
	mirrored, err := os.ReadFile(marker)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if string(mirrored) != k.state.identity {
		if err := k.importFolder(ctx, folder); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, state := range keyStates() {
		there, err := folder.List(ctx, state)
		wanted, _ := k.copy.List(ctx, state)
		for _, id := range append(there, wanted...) {
			key, _ := k.copy.Get(ctx, state, id)
			err = errors.Join(err, file(ctx, folder, state, id, key))
		}
		if err != nil {
			return err
		}
	}
	k.folder = folder
	return atomicfile.WriteSynced(marker, []byte(k.state.identity), 0o600)
}

func (k *keys) importFolder(ctx context.Context, folder *auth.DiskKeys) error {
	for _, state := range []auth.KeyState{auth.Rejected, auth.Accepted} { // minions offer the others again
		ids, err := folder.List(ctx, state)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if known, err := k.hasJudged(ctx, id); err != nil {
				return err
			} else if known {
				continue
			}
			if !k.cfg.ImportKeys {
				return fmt.Errorf("%s has keys that the cluster lacks, such as that of %q: set import_keys (Config.ImportKeys) to bring them in, or move them away", k.pkiDir, id)
			}
			key, err := folder.Get(ctx, state, id)
			if err == nil {
				err = errors.Join(k.Put(ctx, state, id, key), k.Delete(ctx, auth.Pending, id))
			}
			if err != nil {
				return fmt.Errorf("import the key of %q: %w", id, err)
			}
		}
	}
	return nil
}

// hasJudged reports whether the cluster has ever accepted or rejected a key for an id.
func (k *keys) hasJudged(ctx context.Context, id string) (bool, error) {
	for _, state := range []auth.KeyState{auth.Accepted, auth.Rejected} {
		if _, err := k.state.get(ctx, keySubject(state, id)); !errors.Is(err, errMissing) {
			return err == nil, err
		}
	}
	return false, nil
}

// adopt makes what salt-key has just done to an id in this member's folder true for the cluster.
func (k *keys) adopt(ctx context.Context, id string) error {
	if k.pkiDir == "" || job.CheckMinionID(id) != nil {
		return nil
	}
	// All are read first, as the mirror writes to the folder again with each change.
	found := map[auth.KeyState]*crypt.PublicKey{}
	for _, state := range keyStates() {
		key, err := k.folder.Get(ctx, state, id)
		if err != nil && !errors.Is(err, auth.ErrNoKey) {
			return err
		}
		found[state] = key
	}
	for _, state := range keyStates() {
		if err := file(ctx, k, state, id, found[state]); err != nil {
			return fmt.Errorf("what salt-key did to %q has not reached the cluster: %w", id, err)
		}
	}
	return nil
}

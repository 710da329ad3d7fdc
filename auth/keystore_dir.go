package auth

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/job"
)

// DiskKeys is a [KeyStore] in Salt's pki_dir. It looks at the disk on every call,
// so what salt-key or anyone else does there takes effect at once. Only regular
// files count as keys.
type DiskKeys struct {
	dirs map[KeyState]string

	mu     sync.RWMutex
	parsed map[string]parsedKey // accepted keys that have been asked for

	watching sync.Mutex
	watch    dirWatch
	revision uint64
}

type parsedKey struct {
	stamp filestat.Stamp
	key   *crypt.PublicKey
}

// OpenDiskKeys makes the key folders in pkiDir if they are missing. Close the store after use.
func OpenDiskKeys(pkiDir string) (*DiskKeys, error) {
	s := &DiskKeys{parsed: map[string]parsedKey{}, dirs: map[KeyState]string{
		Accepted: "minions", Pending: "minions_pre", Rejected: "minions_rejected", Denied: "minions_denied",
	}}
	for state, name := range s.dirs {
		s.dirs[state] = filepath.Join(pkiDir, name)
		if err := os.MkdirAll(s.dirs[state], 0o700); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Close stops watching the folder of accepted keys, until the next call of Revision.
func (s *DiskKeys) Close() error {
	s.watching.Lock()
	defer s.watching.Unlock()
	s.watch.close()
	return nil
}

func (s *DiskKeys) path(state KeyState, id string) (string, error) {
	dir, ok := s.dirs[state]
	if !ok {
		return "", fmt.Errorf("unknown key state %q", state)
	}
	return dir + string(filepath.Separator) + id, job.CheckMinionID(id)
}

// Get implements [KeyStore].
func (s *DiskKeys) Get(_ context.Context, state KeyState, id string) (*crypt.PublicKey, error) {
	path, err := s.path(state, id)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoKey, err)
	}
	key, err := s.read(state, id, path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if state == Accepted {
		s.mu.Lock()
		delete(s.parsed, id)
		s.mu.Unlock()
	}
	return nil, ErrNoKey
}

func (s *DiskKeys) read(state KeyState, id, path string) (*crypt.PublicKey, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fs.ErrNotExist
	case info.Size() > maxSignIn:
		return nil, fmt.Errorf("%s: %w: the file has %d bytes", path, crypt.ErrKey, info.Size())
	case state != Accepted:
		return ReadPublicKey(path)
	}
	stamp := filestat.StampOf(info)
	s.mu.RLock()
	known, ok := s.parsed[id]
	s.mu.RUnlock()
	if ok && known.stamp == stamp {
		return known.key, nil
	}
	settled := stamp.Settled()
	key, err := ReadPublicKey(path)
	if err == nil && settled {
		s.mu.Lock()
		s.parsed[id] = parsedKey{stamp, key}
		s.mu.Unlock()
	}
	return key, err
}

// Put implements [KeyStore].
func (s *DiskKeys) Put(_ context.Context, state KeyState, id string, key *crypt.PublicKey) error {
	path, err := s.path(state, id)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.dirs[state], 0o700); err != nil {
		return err
	}
	write := atomicfile.WriteSynced
	if state == Pending || state == Denied { // the minion offers these again
		write = atomicfile.Write
	}
	return write(path, []byte(key.PEM()), 0o644)
}

// Delete implements [KeyStore].
func (s *DiskKeys) Delete(_ context.Context, state KeyState, id string) error {
	path, err := s.path(state, id)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// List implements [KeyStore].
func (s *DiskKeys) List(_ context.Context, state KeyState) ([]string, error) {
	entries, err := os.ReadDir(s.dirs[state])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ids := make([]string, 0, len(entries))
	for _, entry := range entries {
		if entry.Type().IsRegular() && job.CheckMinionID(entry.Name()) == nil {
			ids = append(ids, entry.Name())
		}
	}
	return slices.Clip(ids), nil
}

// Revision implements [KeyStore]. On Linux it asks the kernel what has changed.
// Elsewhere it always reports a change, so each publish checks each holder's file.
func (s *DiskKeys) Revision(context.Context) (uint64, error) {
	s.watching.Lock()
	defer s.watching.Unlock()
	if s.watch.changed(s.dirs[Accepted]) {
		s.revision++
	}
	return s.revision, nil
}

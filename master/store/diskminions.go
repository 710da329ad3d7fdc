package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const (
	maxCachedBytes = 48 << 20
	cachedFileCost = 256
)

// DiskMinions keeps minion data as Salt's localfs cache does. It writes one
// layout, and reads the other for what its own lacks. It keeps up to 48 MiB of
// the files that it has read, and checks on each use that they are unchanged.
type DiskMinions struct {
	dir    string
	layout Layout
	seed   maphash.Seed
	shards [64]minionShard
	cached atomic.Int64 // bytes
}

// minionShard guards the files of some minions.
type minionShard struct {
	sync.Mutex
	store *DiskMinions
	files map[string]cachedFile
	mines map[string]mineIndex // by id
}

type cachedFile struct {
	stamp filestat.Stamp
	value payload.Raw
}

// NewDiskMinions returns the minion data in a master's cachedir.
func NewDiskMinions(cacheDir string, layout Layout) *DiskMinions {
	s := &DiskMinions{dir: filepath.Clean(cacheDir) + separator, layout: layout, seed: maphash.MakeSeed()}
	for i := range s.shards {
		s.shards[i].store, s.shards[i].files, s.shards[i].mines = s, map[string]cachedFile{}, map[string]mineIndex{}
	}
	return s
}

func (s *DiskMinions) path3006(id, name string) string {
	return s.dir + "minions" + separator + id + separator + name + ".p"
}

func (s *DiskMinions) path3008(id, name string) string { return s.dir + name + separator + id + ".p" }

// minePaths returns the file that this store writes, and that of the other layout.
func (s *DiskMinions) minePaths(id string) (own, other string) {
	if s.layout == Layout3006 {
		return s.path3006(id, "mine"), s.path3008(id, "mine")
	}
	return s.path3008(id, "mine"), s.path3006(id, "mine")
}

func (s *DiskMinions) locked(id string, use func(*minionShard) error) error {
	if err := job.CheckMinionID(id); err != nil {
		return err
	}
	shard := &s.shards[maphash.String(s.seed, id)%uint64(len(s.shards))]
	shard.Lock()
	defer shard.Unlock()
	if err := use(shard); err != nil {
		return fmt.Errorf("cached data of %q: %w", id, err)
	}
	return nil
}

// SaveData implements [Minions].
func (s *DiskMinions) SaveData(_ context.Context, id string, grains, pillar payload.Raw) error {
	return s.locked(id, func(shard *minionShard) error {
		if s.layout != Layout3006 {
			return errors.Join(shard.write(s.path3008(id, "grains"), grains), shard.write(s.path3008(id, "pillar"), pillar))
		}
		var err error
		if grains == nil {
			grains, err = shard.data(id, "grains")
		}
		if pillar == nil && err == nil {
			pillar, err = shard.data(id, "pillar")
		}
		if err != nil {
			return err
		}
		return shard.write(s.path3006(id, "data"), new(payload.Builder).Optional("grains", grains).Optional("pillar", pillar).Build())
	})
}

// Grains implements [Minions].
func (s *DiskMinions) Grains(_ context.Context, id string) (payload.Raw, error) {
	return s.data(id, "grains")
}

// Pillar implements [Minions].
func (s *DiskMinions) Pillar(_ context.Context, id string) (payload.Raw, error) {
	return s.data(id, "pillar")
}

func (s *DiskMinions) data(id, kind string) (value payload.Raw, err error) {
	err = s.locked(id, func(shard *minionShard) error {
		value, err = shard.data(id, kind)
		return err
	})
	return value, err
}

func (shard *minionShard) data(id, kind string) (payload.Raw, error) {
	own, other := shard.data3008, shard.data3006
	if shard.store.layout == Layout3006 {
		own, other = other, own
	}
	if value, err := own(id, kind); err != nil || value != nil {
		return value, err
	}
	return other(id, kind)
}

func (shard *minionShard) data3006(id, kind string) (payload.Raw, error) {
	both, err := shard.read(shard.store.path3006(id, "data"))
	return both.Get(kind), err
}

func (shard *minionShard) data3008(id, kind string) (payload.Raw, error) {
	return shard.read(shard.store.path3008(id, kind))
}

// SaveMine implements [Minions].
func (s *DiskMinions) SaveMine(_ context.Context, id string, mine payload.Raw) error {
	return s.locked(id, func(shard *minionShard) error {
		own, other := s.minePaths(id)
		if mine == nil {
			return shard.remove(other, own)
		}
		return shard.write(own, mine)
	})
}

// Mine implements [Minions].
func (s *DiskMinions) Mine(_ context.Context, id string) (mine payload.Raw, err error) {
	err = s.locked(id, func(shard *minionShard) error {
		own, other := s.minePaths(id)
		if mine, err = shard.read(own); mine == nil && err == nil {
			mine, err = shard.read(other)
		}
		return err
	})
	return mine, err
}

// Delete implements [Minions]. It leaves the files that the minion has uploaded.
func (s *DiskMinions) Delete(_ context.Context, id string) error {
	return s.locked(id, func(shard *minionShard) error {
		delete(shard.mines, id)
		data := s.path3006(id, "data")
		err := shard.remove(data, s.path3006(id, "mine"), s.path3008(id, "grains"), s.path3008(id, "pillar"), s.path3008(id, "mine"))
		_ = os.Remove(filepath.Dir(data)) // Only if it is empty.
		return err
	})
}

// read keeps no more files once the cache is full. Targets read the fleet in
// order, so evicting would drop each file just before its next use.
func (shard *minionShard) read(path string) (payload.Raw, error) {
	info, err := statValue(path)
	if info == nil {
		shard.forget(path)
		return nil, err
	}
	stamp := filestat.StampOf(info)
	if file, ok := shard.files[path]; ok && file.stamp == stamp {
		return file.value, nil
	}
	shard.forget(path)
	settled := stamp.Settled()
	value, err := readValue(path)
	if cost := int64(cachedFileCost + len(value)); value != nil && settled && shard.store.cached.Load()+cost <= maxCachedBytes {
		shard.store.cached.Add(cost)
		shard.files[path] = cachedFile{stamp, value}
	}
	return value, err
}

func (shard *minionShard) forget(path string) {
	if file, ok := shard.files[path]; ok {
		shard.store.cached.Add(-int64(cachedFileCost + len(file.value)))
		delete(shard.files, path)
	}
}

// write does nothing for nil, or if the file has this value already, as after most refreshes.
func (shard *minionShard) write(path string, value payload.Raw) error {
	if value == nil {
		return nil
	}
	if old, _ := readValue(path); bytes.Equal(old, value) {
		return nil
	}
	shard.forget(path)
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	return atomicfile.Write(path, value, fileMode)
}

func (shard *minionShard) remove(paths ...string) error {
	var errs []error
	for _, path := range paths {
		shard.forget(path)
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

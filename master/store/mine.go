package store

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"slices"

	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/payload"
)

// A MineReader is a [Minions] store that can read some entries of a mine without loading the rest.
type MineReader interface {
	// MineEntries returns a value for each name, which is nil if the mine has none.
	MineEntries(ctx context.Context, id string, names []string) ([]payload.Raw, error)
}

// MineEntries returns some entries of a minion's mine. From a store that is no [MineReader], or that
// only embeds one, it loads the whole mine, and keeps only those.
func MineEntries(ctx context.Context, s Minions, id string, names []string) ([]payload.Raw, error) {
	if reader, ok := structs.Own[MineReader](s); ok {
		return reader.MineEntries(ctx, id, names)
	}
	mine, err := s.Mine(ctx, id)
	return pick(mine, names), err
}

// pick copies an entry that is a small part of its mine, so that the rest can be freed.
func pick(mine payload.Raw, names []string) []payload.Raw {
	values := make([]payload.Raw, len(names))
	for key, value := range mine.Fields() {
		name, isText := key.Text()
		if i := slices.Index(names, name); i >= 0 && isText {
			if values[i] = value; len(value) < len(mine)/2 {
				values[i] = slices.Clone(value)
			}
		}
	}
	return values
}

// largeMine is the size from which a mine on disk is read by its index.
const largeMine = 64 << 10

// mineIndex says where the entries of one version of a file are.
type mineIndex struct {
	stamp  filestat.Stamp
	places map[string][2]int // offset and length
}

// MineEntries implements [MineReader]. It reads a large mine whole only once after each change.
func (s *DiskMinions) MineEntries(_ context.Context, id string, names []string) (values []payload.Raw, err error) {
	err = s.locked(id, func(shard *minionShard) error {
		path, other := s.minePaths(id)
		info, err := statValue(path)
		if info == nil && err == nil {
			path = other
			info, err = statValue(path)
		}
		if err != nil {
			return err
		} else if info == nil || info.Size() < largeMine {
			delete(shard.mines, id)
			mine, err := shard.read(path)
			values = pick(mine, names)
			return err
		}
		stamp := filestat.StampOf(info)
		if index, ok := shard.mines[id]; ok && index.stamp == stamp {
			if values, err = index.read(path, names); err == nil {
				return nil
			}
		}
		settled := stamp.Settled()
		mine, err := readValue(path)
		if values = pick(mine, names); err == nil && settled && mine.Len() <= 1024 {
			shard.mines[id] = mineIndex{stamp, placesIn(mine)}
		}
		return err
	})
	return values, err
}

func placesIn(mine payload.Raw) map[string][2]int {
	places, offset := map[string][2]int{}, len(mine)-len(mine.Entries())
	for key, value := range mine.Fields() {
		if name, isText := key.Text(); isText {
			places[name] = [2]int{offset + len(key), len(value)}
		}
		offset += len(key) + len(value)
	}
	return places
}

// read fails if the file is not the one that was indexed.
func (x mineIndex) read(path string, names []string) ([]payload.Raw, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || filestat.StampOf(info) != x.stamp {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	values := make([]payload.Raw, len(names))
	for i, name := range names {
		if place, has := x.places[name]; has {
			values[i] = make(payload.Raw, place[1])
			if _, err := file.ReadAt(values[i], int64(place[0])); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

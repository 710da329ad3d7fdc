package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/internal/structs"
)

// Index is a [Record] whose returns are read one at a time, so that a large job need not fit in memory.
type Index struct {
	Job Job
	// Minions are the ids that were expected to return, and Returned those that have. Both are sorted.
	Minions, Returned []string
	// Read reads the return of one of Returned. One that has gone since is [ErrNotFound].
	Read func(ctx context.Context, minion string) (Return, error)
}

// A Cache has the records of jobs. A job store is one, and so is a client's back end.
type Cache interface {
	Lookup(ctx context.Context, jid string) (Record, error)
}

// An Indexer is a [Cache] that can read one return without loading the others.
type Indexer interface {
	// Index is Lookup without the returns' content.
	Index(ctx context.Context, jid string) (Index, error)
}

// IndexOf returns a job's index. From a cache that is no [Indexer] it loads the whole record, once.
// It does the same for a wrapper that only embeds an Indexer, so that the wrapper's own Lookup is not bypassed.
func IndexOf(ctx context.Context, cache Cache, jid string) (Index, error) {
	if indexer, ok := structs.Own[Indexer](cache); ok {
		return indexer.Index(ctx, jid)
	}
	record, err := cache.Lookup(ctx, jid)
	index, returns := Index{Job: record.Job, Minions: record.Minions}, map[string]Return{}
	for _, r := range record.Returns {
		returns[r.Minion] = r
	}
	index.Returned = slices.Sorted(maps.Keys(returns))
	index.Read = func(_ context.Context, minion string) (Return, error) {
		if r, ok := returns[minion]; ok {
			return r, nil
		}
		return Return{}, fmt.Errorf("the return of %q for job %s: %w", minion, jid, ErrNotFound)
	}
	return index, err
}

// Record reads all of the returns. If some cannot be read, it returns the rest with an error that names them.
func (x Index) Record(ctx context.Context) (Record, error) {
	record := Record{Job: x.Job, Minions: x.Minions}
	var errs []error
	for _, id := range x.Returned {
		if err := ctx.Err(); err != nil {
			return Record{}, err
		}
		if r, err := x.Read(ctx, id); err == nil {
			record.Returns = append(record.Returns, r)
		} else if !errors.Is(err, ErrNotFound) {
			errs = append(errs, err)
		}
	}
	return record, errors.Join(errs...)
}

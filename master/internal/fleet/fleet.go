// Package fleet is a master's accepted minions with their data, as targets see them.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// Source keeps the accepted ids until the key store changes.
type Source struct {
	Keys auth.KeyStore
	// Data is nil if the master keeps neither grains nor pillars.
	Data store.Minions
	Log  *slog.Logger

	mu       sync.Mutex
	known    bool
	revision uint64
	ids      []string
}

// View is the fleet as one request sees it. A target cannot report a store's failure, so
// ask [View.Err] before you act on any answer that it gave.
type View struct {
	ctx     context.Context
	source  *Source
	ids     []string
	damaged []string
	err     error
}

// Now returns the fleet as it is.
func (s *Source) Now(ctx context.Context) (*View, error) {
	revision, err := s.Keys.Revision(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the accepted keys: %w", err)
	}
	s.mu.Lock()
	ids, current := s.ids, s.known && s.revision == revision
	s.mu.Unlock()
	if !current {
		if ids, err = s.Keys.List(ctx, auth.Accepted); err != nil {
			return nil, fmt.Errorf("list the accepted keys: %w", err)
		}
		s.mu.Lock()
		s.known, s.revision, s.ids = true, revision, ids
		s.mu.Unlock()
	}
	return &View{ctx: ctx, source: s, ids: ids}, nil
}

// IDs implements [target.Fleet].
func (v *View) IDs() []string { return v.ids }

// Has implements [target.Fleet].
func (v *View) Has(id string) bool {
	_, found := slices.BinarySearch(v.ids, id)
	return found
}

// Grains implements [target.Fleet].
func (v *View) Grains(id string) payload.Raw { return v.data(id, store.Minions.Grains) }

// Pillar implements [target.Fleet].
func (v *View) Pillar(id string) payload.Raw { return v.data(id, store.Minions.Pillar) }

// data takes a damaged value for one that is not known, so that one minion's file cannot stop every job.
func (v *View) data(id string, read func(store.Minions, context.Context, string) (payload.Raw, error)) payload.Raw {
	if v.source.Data == nil || v.err != nil {
		return nil
	}
	value, err := read(v.source.Data, v.ctx, id)
	switch {
	case err == nil:
		return value
	case errors.Is(err, payload.ErrMalformed), errors.Is(err, payload.ErrTooDeep):
		v.source.Log.WarnContext(v.ctx, "a minion's data is damaged; refresh its pillar", "minion", id, "error", err)
		v.damaged = append(v.damaged, id)
	case v.ctx.Err() != nil, errors.Is(err, job.ErrUnavailable), errors.Is(err, refusal.ErrEnded):
		v.err = fmt.Errorf("the data of %q: %w", id, err)
	default:
		v.err = fmt.Errorf("%w: the data of %q: %w", job.ErrUnavailable, id, err)
	}
	return nil
}

// Err returns the store's first failure, after which the view has shown no data.
func (v *View) Err() error { return v.err }

// Matches returns the minions that a target is known to select, and the listed ids that have no key.
func (v *View) Matches(matcher *target.Matcher) (minions, missing []string, err error) {
	v.damaged = nil
	if minions, missing, err = matcher.Select(v); v.err != nil {
		return nil, nil, v.err
	} else if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	return Without(minions, slices.Sorted(slices.Values(v.damaged))), missing, nil
}

// Expect is [View.Matches] for a job. It adds the minions whose data the master cannot know, as they may run it.
func (v *View) Expect(matcher *target.Matcher) (minions, missing []string, err error) {
	if v.source.Data == nil && matcher.NeedsData() {
		return slices.Clone(v.ids), nil, nil
	}
	if minions, missing, err = v.Matches(matcher); err == nil && v.damaged != nil {
		minions = slices.Compact(slices.Sorted(slices.Values(append(minions, v.damaged...))))
	}
	return minions, missing, err
}

// Without returns the ids that are not in a sorted list. The result is never nil.
func Without(ids, sorted []string) []string {
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool {
		_, found := slices.BinarySearch(sorted, id)
		return found
	})
}

package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// A NATS server whose store is full takes no write at all, and in a cluster it gives up its
// leadership, so nothing can be purged either. The members therefore stop short of that. A limit on
// the stream would do the same, but it reserves the store, and a smaller server cannot restore it.

const (
	// recordCost is about what NATS adds to a value.
	recordCost = 256
	// capacityLifetime is how long the store's size is believed while there is room.
	capacityLifetime = 24 * time.Hour
)

var errFull = fmt.Errorf("%w: the store of NATS is nearly full: raise its max_file_store, or lower keep_jobs_seconds", job.ErrUnavailable)

// An allowance lets one kind of record into the jobs stream, until the streams take a share of the store.
type allowance struct {
	share float64
	turn  gate.Gate
	// credit is how much this member may write before it looks again. A look that found none holds for a second.
	credit    int64
	writing   atomic.Int64
	looked    time.Time
	fullSince time.Time
}

// keep writes to the jobs stream, if there is room.
func (c *Member) keep(ctx context.Context, a *allowance, subject string, value payload.Raw, options ...func(*write)) error {
	size := int64(len(value) + recordCost)
	if err := c.admit(ctx, a, size); err != nil {
		return err
	}
	defer a.writing.Add(-size)
	_, err := c.history.put(ctx, subject, value, options...)
	return err
}

func (c *Member) admit(ctx context.Context, a *allowance, size int64) error {
	if err := a.turn.Enter(ctx); err != nil {
		return err
	}
	defer a.turn.Leave()
	if since := time.Since(a.looked); since > time.Minute || a.credit < size && (a.fullSince.IsZero() || since > time.Second) {
		if err := c.look(ctx, a, size); err != nil {
			return err
		}
	}
	if a.credit < size {
		return errFull
	}
	a.credit -= size
	a.writing.Add(size)
	return nil
}

// look gives this member a part of the room that is left, small enough that all members together stay within it.
func (c *Member) look(ctx context.Context, a *allowance, size int64) error {
	writing := a.writing.Load()
	// Clustered servers report their use with a delay, so the store is measured anew only after a pause in the writes.
	again := !a.fullSince.IsZero() && time.Since(a.fullSince) > time.Minute
	capacity, err := c.capacity(ctx, again)
	if err != nil {
		return err
	}
	used, members, err := c.used(ctx)
	if err != nil {
		return err
	}
	left := int64(a.share*float64(capacity)) - used - writing
	if a.looked = time.Now(); left >= size {
		a.credit = max(left/int64(2*members), size)
		a.fullSince = time.Time{}
	} else if a.credit = max(left, 0) / int64(2*members); again || a.fullSince.IsZero() {
		a.fullSince = time.Now()
		c.log.ErrorContext(ctx, "the cluster refuses records", "error", errFull, "used", used, "capacity", capacity)
	}
	return nil
}

// used returns the bytes in both streams, and the number of members.
func (c *Member) used(ctx context.Context) (bytes int64, members int, err error) {
	err = c.try(ctx, func(ctx context.Context) error {
		state, err := c.state.handle.Info(ctx)
		if err != nil {
			return err
		}
		history, err := c.history.handle.Info(ctx)
		if err == nil {
			bytes, members = int64(state.State.Bytes+history.State.Bytes), max(state.State.Consumers, 1)
		}
		return err
	})
	return bytes, members, err
}

// capacity returns how many bytes the streams can have together. One member finds it out for all.
func (c *Member) capacity(ctx context.Context, anew bool) (int64, error) {
	if !anew {
		r, err := c.state.get(ctx, "capacity")
		if bytes, known := r.value.Int(); known || !errors.Is(err, errMissing) {
			return bytes, err
		}
	}
	var bytes int64
	err := retry.DoIdempotent(ctx, c.cfg.Retry, func(ctx context.Context) (err error) {
		if bytes, err = c.probe(ctx); !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return retry.Mark(err, retry.Permanent)
		}
		return err
	})
	lifetime := capacityLifetime
	if ctx.Err() != nil {
		return 0, ctx.Err()
	} else if err != nil {
		c.log.WarnContext(ctx, "cannot find the size of NATS's store, so returns may fill it", "error", err)
		bytes, lifetime = math.MaxInt64/2, 10*time.Minute
	}
	_, err = c.state.put(ctx, "capacity", payload.AppendInt(nil, bytes), lasting(lifetime))
	return bytes, err
}

// probe asks for ever smaller reservations until one is granted, since NATS tells its size only to its system account.
func (c *Member) probe(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*attemptTimeout)
	defer cancel()
	cfg := jetstream.StreamConfig{Name: c.cfg.Name + "-probe", Subjects: []string{c.cfg.Name + ".probe"}, Description: rand.Text()}
	cfg.Replicas = c.history.handle.CachedInfo().Config.Replicas
	if left, err := c.js.Stream(ctx, cfg.Name); err == nil && time.Since(left.CachedInfo().Created).Abs() < 10*attemptTimeout {
		return 0, jetstream.ErrStreamNameAlreadyInUse
	} else if err == nil {
		_ = c.js.DeleteStream(ctx, cfg.Name) // its member has died
	}
	account, err := c.js.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	limit := int64(1 << 44)
	if tier, tiered := account.Tiers[fmt.Sprint("R", cfg.Replicas)]; tiered && tier.Limits.MaxStore > 0 {
		limit = tier.Limits.MaxStore
	} else if account.Limits.MaxStore > 0 {
		limit = account.Limits.MaxStore / int64(cfg.Replicas)
	}
	for cfg.MaxBytes = limit; cfg.MaxBytes > 1<<20; cfg.MaxBytes -= cfg.MaxBytes / 10 {
		_, err = c.js.CreateStream(ctx, cfg)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && strings.Contains(refusal.Description, "insufficient storage") {
			continue
		} else if err != nil {
			return 0, err
		}
		if err = c.js.DeleteStream(ctx, cfg.Name); err != nil || c.conn.ConnectedClusterName() == "" {
			return cfg.MaxBytes, err
		}
		used, _, err := c.used(ctx) // a lone server grants what is in use too, and a cluster only what is free
		return min(cfg.MaxBytes+used, limit), err
	}
	return 0, cmp.Or(err, errFull)
}

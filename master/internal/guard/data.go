package guard

import (
	"context"
	"iter"
	"time"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

type minions struct {
	store                                  store.Minions
	reads, changes, mineReads, mineChanges *guest.Lane
}

// Minions guards a store of minion data. The result is also a [store.MineReader].
func (g Guards) Minions(s store.Minions) store.Minions {
	const name = "the minion store"
	switch s.(type) {
	case *store.DiskMinions, *store.MemoryMinions:
		return minions{store: s}
	}
	return minions{s, g.lane(name, readers), g.lane(name, writers), g.lane(name, readers), g.lane(name, writers)}
}

func (s minions) SaveData(ctx context.Context, id string, grains, pillar payload.Raw) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.SaveData(ctx, id, grains, pillar) })
}

func (s minions) Grains(ctx context.Context, id string) (payload.Raw, error) {
	return call(ctx, s.reads, func(ctx context.Context) (payload.Raw, error) { return s.store.Grains(ctx, id) })
}

func (s minions) Pillar(ctx context.Context, id string) (payload.Raw, error) {
	return call(ctx, s.reads, func(ctx context.Context) (payload.Raw, error) { return s.store.Pillar(ctx, id) })
}

func (s minions) SaveMine(ctx context.Context, id string, mine payload.Raw) error {
	return do(ctx, s.mineChanges, func(ctx context.Context) error { return s.store.SaveMine(ctx, id, mine) })
}

func (s minions) Mine(ctx context.Context, id string) (payload.Raw, error) {
	return call(ctx, s.mineReads, func(ctx context.Context) (payload.Raw, error) { return s.store.Mine(ctx, id) })
}

func (s minions) Delete(ctx context.Context, id string) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.Delete(ctx, id) })
}

func (s minions) MineEntries(ctx context.Context, id string, names []string) ([]payload.Raw, error) {
	return call(ctx, s.mineReads, func(ctx context.Context) ([]payload.Raw, error) { return store.MineEntries(ctx, s.store, id, names) })
}

type jobs struct {
	store                           store.Jobs
	returns, reads, changes, sweeps *guest.Lane
}

// Jobs guards a job store. The result is also a [job.Indexer].
func (g Guards) Jobs(s store.Jobs) store.Jobs {
	const name = "the job store"
	return jobs{s, g.lane(name, ReturnsAtOnce(s)), g.lane(name, readers), g.lane(name, writers), g.Host.Lane(name, 1, sweepLimit)}
}

// ReturnsAtOnce is how many returns a store is given at once.
func ReturnsAtOnce(s store.Jobs) int {
	if _, onDisk := s.(*store.DiskJobs); onDisk {
		return diskWriters
	}
	return writers
}

func (s jobs) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	return call(ctx, s.changes, func(ctx context.Context) (job.Job, error) { return s.store.Save(ctx, j, minions) })
}

func (s jobs) AddMinions(ctx context.Context, jid, syndic string, minions []string) error {
	return do(ctx, s.changes, func(ctx context.Context) error { return s.store.AddMinions(ctx, jid, syndic, minions) })
}

func (s jobs) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	if disk, ok := s.store.(*store.DiskJobs); ok { // a disk that hangs holds only as many returns as the lane has places
		fresh, err := guest.Here(ctx, s.returns, func(ctx context.Context) (bool, error) { return disk.SaveReturn(ctx, r) })
		return fresh, classify(ctx, err)
	}
	return call(ctx, s.returns, func(ctx context.Context) (bool, error) { return s.store.SaveReturn(ctx, r) })
}

func (s jobs) Job(ctx context.Context, jid string) (job.Job, error) {
	return call(ctx, s.reads, func(ctx context.Context) (job.Job, error) { return s.store.Job(ctx, jid) })
}

func (s jobs) Lookup(ctx context.Context, jid string) (job.Record, error) {
	return call(ctx, s.reads, func(ctx context.Context) (job.Record, error) { return s.store.Lookup(ctx, jid) })
}

func (s jobs) Expire(ctx context.Context, before time.Time) error {
	return do(ctx, s.sweeps, func(ctx context.Context) error { return s.store.Expire(ctx, before) })
}

func (s jobs) Index(ctx context.Context, jid string) (job.Index, error) {
	index, err := call(ctx, s.reads, func(ctx context.Context) (job.Index, error) { return job.IndexOf(ctx, s.store, jid) })
	if read := index.Read; read != nil {
		index.Read = func(ctx context.Context, minion string) (job.Return, error) {
			return call(ctx, s.reads, func(ctx context.Context) (job.Return, error) { return read(ctx, minion) })
		}
	}
	return index, err
}

// List runs on its caller's goroutine. Only runners list, and they are guests themselves.
func (s jobs) List(ctx context.Context) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		ctx, cancel := context.WithTimeout(ctx, sweepLimit)
		defer cancel()
		s.store.List(ctx)(yield)
	}
}

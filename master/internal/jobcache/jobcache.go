// Package jobcache is a master's job store, with a small one in memory for the returns
// that are not to be stored, and with a ledger that has each return told exactly once.
package jobcache

import (
	"context"
	"errors"
	"hash/maphash"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

const (
	briefBytes = 8 << 20
	remembered = 1 << 15
)

// Cache is safe for concurrent use.
type Cache struct {
	store.Jobs
	brief    store.Jobs
	allBrief bool
	seed     maphash.Seed
	turns    gate.Keyed[uint64]

	mu      sync.Mutex
	noCache recent.Map[string, bool] // by jid
	owed    recent.Map[uint64, Debt]
	told    recent.Map[uint64, struct{}]
}

// A Debt is what has yet to be told of a return.
type Debt uint8

// The debts. The event comes first.
const (
	Nothing Debt = iota
	Hook
	EventAndHook
)

// New wraps a store. With noReturns it gets only the jobs.
func New(jobs store.Jobs, noReturns bool) *Cache {
	c := &Cache{Jobs: jobs, brief: store.NewMemoryJobs(briefBytes), allBrief: noReturns, seed: maphash.MakeSeed()}
	c.noCache.Size, c.owed.Size, c.told.Size = 4096, remembered, remembered
	return c
}

// Save implements [store.Jobs].
func (c *Cache) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	first, err := c.Jobs.Save(ctx, j, minions)
	if err == nil {
		c.note(first)
	}
	return first, err
}

func (c *Cache) note(j job.Job) bool {
	noCache := message.OptionsOf(j).NoCache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noCache.Put(strings.Clone(j.JID), noCache)
	return noCache
}

// isBrief goes by the stored job, so that neither a restart nor a flood can put a return on disk.
func (c *Cache) isBrief(ctx context.Context, jid string) (bool, error) {
	c.mu.Lock()
	noCache, known := c.noCache.Get(jid)
	if c.mu.Unlock(); known || c.allBrief {
		return noCache || c.allBrief, nil
	}
	j, err := c.Job(ctx, jid)
	if errors.Is(err, job.ErrNotFound) || errors.Is(err, job.ErrInvalid) || errors.Is(err, payload.ErrMalformed) {
		return false, nil
	}
	return err == nil && c.note(j), err
}

func (c *Cache) keyOf(jid, minion string) uint64 {
	return maphash.Comparable(c.seed, [2]string{jid, minion})
}

// Take stores a return, and hands what is to be told of it to this caller alone. A store that
// failed may have kept the return all the same, so its repeat is still told. So is one that the store can never take.
//
// Only a repeat that waits for the copy before it ends with sender: the first copy may be the minion's last try.
func (c *Cache) Take(ctx, sender context.Context, r job.Return) (Debt, error) {
	key := c.keyOf(r.JID, r.Minion)
	if err := c.turns.Enter(sender, key); err != nil {
		return Nothing, err
	}
	defer c.turns.Leave(key)
	c.mu.Lock()
	debt, _ := c.owed.Get(key)
	_, told := c.told.Get(key)
	if debt == Nothing && !told {
		c.owed.Put(key, EventAndHook)
	}
	c.mu.Unlock()

	brief, err := c.isBrief(ctx, r.JID)
	fresh := false
	if brief { // that store forgets soon, so the ledger counts too
		fresh, err = c.brief.SaveReturn(ctx, r)
		fresh = fresh && !told
	} else if err == nil {
		fresh, err = c.SaveReturn(ctx, r)
	}
	if err != nil && !refusal.Lasts(err) {
		return Nothing, err
	}
	if fresh && debt == Nothing || err != nil && !told {
		debt = EventAndHook
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owed.Delete(key)
	c.told.Put(key, struct{}{})
	return debt, err
}

// Owe gives back what could not be told, for the return's repeat.
func (c *Cache) Owe(r job.Return, debt Debt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owed.Put(c.keyOf(r.JID, r.Minion), debt)
}

// InDoubt reports whether a return has come, and has not yet been stored and fired.
func (c *Cache) InDoubt(jid, minion string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	debt, _ := c.owed.Get(c.keyOf(jid, minion))
	return debt == EventAndHook
}

// Index implements [job.Indexer].
func (c *Cache) Index(ctx context.Context, jid string) (job.Index, error) {
	index, err := job.IndexOf(ctx, c.Jobs, jid)
	if err == nil && (c.allBrief || message.OptionsOf(index.Job).NoCache) {
		if kept, err := job.IndexOf(ctx, c.brief, jid); err == nil {
			index.Returned, index.Read = kept.Returned, func(ctx context.Context, minion string) (job.Return, error) {
				r, err := kept.Read(ctx, minion)
				if len(index.Job.Calls) == 1 {
					r.Fun, r.Args = index.Job.Calls[0].Fun, index.Job.Calls[0].Args
				}
				return r, err
			}
		}
	}
	return index, err
}

// Lookup implements [store.Jobs].
func (c *Cache) Lookup(ctx context.Context, jid string) (job.Record, error) {
	index, err := c.Index(ctx, jid)
	record, readErr := index.Record(ctx)
	return record, errors.Join(err, readErr)
}

package master

import (
	"context"
	"sync/atomic"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
)

// jobCache is the job store, with a small one in memory for returns that are not
// to be stored. Even those must be told apart from their repeats.
type jobCache struct {
	store.Jobs
	storing gate.Gate

	brief      store.Jobs
	allBrief   bool
	briefInUse atomic.Bool
}

func newJobCache(jobs store.Jobs, noReturns bool) *jobCache {
	writers := maxStoring
	if _, onDisk := jobs.(*store.DiskJobs); onDisk {
		writers = maxStoringOnDisk
	}
	return &jobCache{Jobs: jobs, storing: make(gate.Gate, writers), brief: store.NewMemoryJobs(8 << 20), allBrief: noReturns}
}

// keepBriefly applies the option nocache to a job's returns.
func (c *jobCache) keepBriefly(ctx context.Context, j job.Job, minions []string) error {
	c.briefInUse.Store(true)
	_, err := c.brief.Save(ctx, j, minions)
	return err
}

func (c *jobCache) isBrief(ctx context.Context, jid string) bool {
	if c.allBrief || !c.briefInUse.Load() {
		return c.allBrief
	}
	_, err := c.brief.Job(ctx, jid)
	return err == nil
}

func (c *jobCache) SaveReturn(ctx context.Context, r job.Return) (fresh bool, err error) {
	if c.isBrief(ctx, r.JID) {
		return c.brief.SaveReturn(ctx, r)
	}
	if err := c.storing.Enter(ctx); err != nil {
		return false, err
	}
	defer c.storing.Leave()
	return c.Jobs.SaveReturn(ctx, r)
}

// Lookup returns a job with the returns that have come so far, or [job.ErrNotFound].
func (m *Master) Lookup(ctx context.Context, jid string) (job.Record, error) {
	record, err := m.jobs.Lookup(ctx, jid)
	if err == nil && m.jobs.isBrief(ctx, jid) {
		if brief, err := m.jobs.brief.Lookup(ctx, jid); err == nil {
			record.Returns = brief.Returns
		}
	}
	return record, err
}

package master

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/periodic"
)

func (m *Master) maintainKeys(ctx context.Context) {
	periodic.Every(ctx, time.Second, func() {
		// salt-key asks for a rotation with this file after any removal. The authority
		// knows better whether one is needed, but a stale request would confuse Salt's master.
		if m.cfg.CacheDir != "" {
			_ = os.Remove(filepath.Join(m.cfg.CacheDir, ".dfn"))
		}
		if err := m.authority.Maintain(ctx); err != nil && ctx.Err() == nil {
			m.log.ErrorContext(ctx, "cannot check the keys", "error", err)
		}
	})
}

func (m *Master) expire(ctx context.Context) {
	keep, pause := m.cfg.Stores.KeepJobs, 10*time.Minute
	if keep > 0 {
		pause = min(pause, max(keep/10, time.Second))
	}
	periodic.Every(ctx, pause, func() {
		err := m.rules.Load().operators.ExpireTokens(ctx)
		if keep > 0 {
			err = errors.Join(err, m.jobs.Expire(ctx, time.Now().Add(-keep)))
		}
		if keep > 0 && m.local != nil {
			err = errors.Join(err, m.local.Expire(ctx, time.Now().Add(-keep)))
		}
		if err != nil && ctx.Err() == nil {
			m.log.ErrorContext(ctx, "cannot remove old jobs and tokens", "error", err)
		}
	})
}

// forget drops the data of a minion whose key has gone.
func (m *Master) forget(ctx context.Context, id string) {
	if _, err := m.Keys().Get(ctx, auth.Accepted, id); m.cfg.Stores.PreserveMinionData || !errors.Is(err, auth.ErrNoKey) {
		return
	}
	if err := m.cfg.Stores.Minions.Delete(ctx, id); err != nil {
		m.log.ErrorContext(ctx, "cannot remove a minion's data", "minion", id, "error", err)
	}
}

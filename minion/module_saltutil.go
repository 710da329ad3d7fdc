package minion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/payload"
)

const sigkill, sigterm = 9, 15

type jidArgs struct {
	JID payload.Raw `salt:"required"`
}

// text is empty for what is no text, as that is no job's jid.
func (a jidArgs) text() string {
	jid, _ := a.JID.Text()
	return jid
}

func saltutilModule() map[string]*function {
	type funArgs struct {
		Fun string `salt:"required"`
	}
	// The pillar is always waited for: with Wait up to Timeout, else within the limits of any request.
	type refreshPillarArgs struct {
		Wait       bool
		Timeout    seconds `default:"30"`
		CleanCache bool    `default:"true"`
	}
	type refreshGrainsArgs struct {
		Rest             []none `salt:"args"`
		RefreshPillar    bool   `default:"true"`
		CleanPillarCache bool
	}
	type revokeArgs struct{ PreserveMinionCache bool }
	ender := func(signal int) *function {
		return simple("Cancels a job.", func(m *Minion, _ context.Context, a jidArgs) string { return m.signal(a.text(), signal) })
	}
	return map[string]*function{
		"saltutil.find_job": simple("Describes a job until its return is acknowledged.", (*Minion).findJob),
		"saltutil.running": simple("Describes the other jobs.", func(m *Minion, ctx context.Context, _ none) payload.Raw {
			return payload.List(m.others(ctx, "*")...)
		}),
		"saltutil.is_running": simple("Describes the jobs whose function matches a glob.", func(m *Minion, ctx context.Context, a funArgs) payload.Raw {
			return payload.List(m.others(ctx, a.Fun)...)
		}),
		"saltutil.kill_job": ender(sigkill),
		"saltutil.term_job": ender(sigterm),
		"saltutil.kill_all_jobs": simple("Cancels the other jobs.", func(m *Minion, ctx context.Context, _ none) payload.Raw {
			var reports []string
			// The last first, so that none starts in the place of one that has ended.
			for _, other := range slices.Backward(m.others(ctx, "*")) {
				jid, _ := other.Get("jid").Text()
				reports = append(reports, m.signal(jid, sigkill))
			}
			slices.Reverse(reports)
			return payload.Texts(reports)
		}),
		"saltutil.refresh_pillar": define("Asks the master for the pillar again.", func(m *Minion, ctx context.Context, a refreshPillarArgs) (bool, error) {
			if a.Wait && a.Timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, a.Timeout.duration())
				defer cancel()
			}
			return true, m.refreshPillars(ctx, a.CleanCache)
		}),
		"saltutil.refresh_grains": define("Reads the grains again, and reports them.", func(m *Minion, ctx context.Context, a refreshGrainsArgs) (bool, error) {
			if err := m.readGrains(ctx); err != nil || !a.RefreshPillar {
				return true, err
			}
			return true, m.refreshPillars(ctx, a.CleanPillarCache)
		}),
		"saltutil.revoke_auth": define("Has the master delete this minion's key.", func(m *Minion, ctx context.Context, a revokeArgs) (bool, error) {
			return true, m.revoke(ctx, a.PreserveMinionCache)
		}),
	}
}

// revoke asks the job's master or, as Salt does with failover, all of them.
func (m *Minion) revoke(ctx context.Context, preserveCache bool) error {
	own, err := m.master(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, l := range m.links {
		if l != own && !m.cfg.Failover {
			continue
		}
		reply, err := l.Tell(ctx, "revoke_auth", new(payload.Builder).Bool("preserve_minion_cache", preserveCache))
		if err == nil && !isTrue(reply) {
			err = fmt.Errorf("%s keeps the key (see its allow_minion_key_revoke)", l.Addr())
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// report describes a job as Salt's proc files do. The caller holds the minion's mutex.
func (t *task) report() payload.Raw {
	report := new(payload.Builder).Int("pid", int64(os.Getpid())).Copy(t.Raw, "pid", "serial")
	if t.queued {
		report.Bool("queued", true)
	}
	return report.Build()
}

func (m *Minion) findJob(_ context.Context, a jidArgs) payload.Raw {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.jobs.active[a.text()]; t != nil {
		return t.report()
	}
	return overlay()
}

// others describes the jobs whose first function matches, by jid, but for the one that asks.
func (m *Minion) others(ctx context.Context, glob string) []payload.Raw {
	asking, _ := JobOf(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	var reports []payload.Raw
	for _, jid := range slices.Sorted(maps.Keys(m.jobs.active)) {
		if t := m.jobs.active[jid]; jid != asking.JID && match.Glob(glob, t.Calls[0].Fun) {
			reports = append(reports, t.report())
		}
	}
	return reports
}

func (m *Minion) signal(jid string, signal int) string {
	if !m.end(jid, signal == sigkill) {
		return ""
	}
	return fmt.Sprintf("Signal %d sent to job %s at pid %d", signal, jid, os.Getpid())
}

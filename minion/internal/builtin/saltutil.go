package builtin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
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

func saltutilModule() function.Table {
	type funArgs struct {
		Fun string `salt:"required"`
	}
	// The pillar is always waited for: with Wait up to Timeout, else within the limits of any request.
	type refreshPillarArgs struct {
		Wait       bool
		Timeout    function.Seconds `default:"30"`
		CleanCache bool             `default:"true"`
	}
	type refreshGrainsArgs struct {
		Rest             []function.None `salt:"args"`
		RefreshPillar    bool            `default:"true"`
		CleanPillarCache bool
	}
	type revokeArgs struct{ PreserveMinionCache bool }
	ender := func(signal int) *function.Function {
		return function.Simple("Cancels a job.", func(p *Parts, _ context.Context, a jidArgs) string { return p.signal(a.text(), signal) })
	}
	return function.Table{
		"saltutil.find_job": function.Simple("Describes a job until its return is acknowledged.", (*Parts).findJob),
		"saltutil.running": function.Simple("Describes the other jobs.", func(p *Parts, ctx context.Context, _ function.None) payload.Raw {
			return payload.List(p.others(ctx, "*")...)
		}),
		"saltutil.is_running": function.Simple("Describes the jobs whose function matches a glob.", func(p *Parts, ctx context.Context, a funArgs) payload.Raw {
			return payload.List(p.others(ctx, a.Fun)...)
		}),
		"saltutil.kill_job": ender(sigkill),
		"saltutil.term_job": ender(sigterm),
		"saltutil.kill_all_jobs": function.Simple("Cancels the other jobs.", func(p *Parts, ctx context.Context, _ function.None) payload.Raw {
			var reports []string
			// The last first, so that none starts in the place of one that has ended.
			for _, other := range slices.Backward(p.others(ctx, "*")) {
				jid, _ := other.Get("jid").Text()
				reports = append(reports, p.signal(jid, sigkill))
			}
			slices.Reverse(reports)
			return payload.Texts(reports)
		}),
		"saltutil.refresh_pillar": function.Define("Asks the master for the pillar again.", func(p *Parts, ctx context.Context, a refreshPillarArgs) (bool, error) {
			if a.Wait && a.Timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, a.Timeout.Duration())
				defer cancel()
			}
			return true, p.Pillars.Refresh(ctx, a.CleanCache)
		}),
		"saltutil.refresh_grains": function.Define("Reads the grains again, and reports them.", func(p *Parts, ctx context.Context, a refreshGrainsArgs) (bool, error) {
			if err := p.Grains.Read(ctx); err != nil || !a.RefreshPillar {
				return true, err
			}
			return true, p.Pillars.Refresh(ctx, a.CleanPillarCache)
		}),
		"saltutil.revoke_auth": function.Define("Has the master delete this minion's key.", func(p *Parts, ctx context.Context, a revokeArgs) (bool, error) {
			return true, p.revoke(ctx, a.PreserveMinionCache)
		}),
	}
}

// revoke asks the job's master or, as Salt does with failover, all of them.
func (p *Parts) revoke(ctx context.Context, preserveCache bool) error {
	own, err := p.Masters.For(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, l := range p.Masters.Links {
		if l != own && !p.Masters.Failover {
			continue
		}
		revoked, err := uplink.Tell(ctx, l, message.Revoke{KeepData: preserveCache})
		if err == nil && !revoked {
			err = fmt.Errorf("%s keeps the key (see its allow_minion_key_revoke)", l.Addr())
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (p *Parts) findJob(_ context.Context, a jidArgs) payload.Raw {
	return values.Overlay(p.Jobs.Find(a.text()))
}

// others describes the jobs whose first function matches, but for the one that asks.
func (p *Parts) others(ctx context.Context, glob string) []payload.Raw {
	asking := function.ScopeOf(ctx).Job
	return p.Jobs.Describe(func(j *job.Job) bool { return j != asking && match.Glob(glob, j.Calls[0].Fun) })
}

func (p *Parts) signal(jid string, signal int) string {
	if !p.Jobs.End(jid, signal == sigkill) {
		return ""
	}
	return fmt.Sprintf("Signal %d sent to job %s at pid %d", signal, jid, os.Getpid())
}

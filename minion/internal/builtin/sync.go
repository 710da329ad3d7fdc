package builtin

import (
	"context"
	"errors"
	"strings"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/payload"
)

// syncKinds are the kinds of Python module that saltutil.sync_all reports.
const syncKinds = `clouds beacons modules states sdb grains renderers returners output utils log_handlers executors proxymodules
	engines thorium serializers matchers resources`

// sync has the fallback fetch the master's Python modules, as only Salt can run them. Without one there is nothing to sync.
func (p *Parts) sync(ctx context.Context, fun string, nothing payload.Raw, keywords any) (any, error) {
	if p.Functions.Fallback == nil {
		return nothing, nil
	}
	call, err := job.NewCall(fun, nil, keywords)
	if err != nil {
		return nil, err
	}
	value, err := p.Functions.Fallback(ctx, call)
	if errors.Is(err, function.ErrUnknown) {
		return nothing, nil
	}
	return value, err
}

func syncModule() function.Table {
	type lists struct{ ExtmodWhitelist, ExtmodBlacklist payload.Raw }
	type sdbArgs struct {
		Saltenv payload.Raw
		lists
	}
	type syncArgs struct {
		Saltenv payload.Raw
		Refresh bool `default:"true"`
		lists
	}
	type grainsArgs struct {
		syncArgs
		CleanPillarCache bool
	}
	type refreshArgs struct {
		Kwargs payload.Raw `salt:"kwargs"`
	}
	const doc, reloadDoc = "Has salt-call fetch the master's Python modules. Without salt-call there are none to fetch.", "Returns true, as nothing has to be loaded again."
	withRefresh := func(fun string, nothing payload.Raw) *function.Function {
		return function.Define(doc, func(p *Parts, ctx context.Context, a grainsArgs) (any, error) {
			value, err := p.sync(ctx, fun, nothing, syncArgs{Saltenv: a.Saltenv, lists: a.lists})
			if err != nil || !a.Refresh {
				return value, err
			} else if err := p.Grains.Read(ctx); err != nil {
				return nil, err
			}
			return value, p.Pillars.Refresh(ctx, a.CleanPillarCache)
		})
	}
	table := function.Table{
		"saltutil.refresh_modules":   function.Simple(reloadDoc, func(any, context.Context, refreshArgs) bool { return true }),
		"saltutil.refresh_beacons":   function.Constant(reloadDoc, true),
		"saltutil.refresh_matchers":  function.Constant(reloadDoc, true),
		"saltutil.refresh_resources": function.Constant(reloadDoc, true),
	}
	var all payload.Builder
	for kind := range strings.FieldsSeq(syncKinds) {
		all.Raw(kind, payload.List())
		fun := "saltutil.sync_" + kind
		table[fun] = function.Define(doc, func(p *Parts, ctx context.Context, a syncArgs) (any, error) {
			return p.sync(ctx, fun, payload.List(), a)
		})
	}
	table["saltutil.sync_sdb"] = function.Define(doc, func(p *Parts, ctx context.Context, a sdbArgs) (any, error) {
		return p.sync(ctx, "saltutil.sync_sdb", payload.List(), a)
	})
	table["saltutil.sync_grains"], table["saltutil.sync_all"] = withRefresh("saltutil.sync_grains", payload.List()), withRefresh("saltutil.sync_all", all.Build())
	table["saltutil.sync_outputters"] = table["saltutil.sync_output"]
	return table
}

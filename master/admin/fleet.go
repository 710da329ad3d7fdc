package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lazy"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

const (
	// release is the Salt that this master behaves like, and reports.
	release = "3008.7"
	// maxResult bounds what one runner gathers, as its result is one event.
	maxResult = 120 << 20
)

type targetArgs struct {
	Target payload.Raw `json:"tgt"`
	Type   string      `json:"tgt_type"`
}

type matchArgs struct {
	Expr   string `salt:"required"`
	Minion string `json:"minion_id" salt:"required"`
}

func addFleet(m *master.Master) {
	cfg := m.Config()
	source := &fleet.Source{Keys: cfg.Stores.Keys, Log: logs.Limited(cfg.Logger)}
	if !cfg.Stores.NoMinionData {
		source.Data = cfg.Stores.Minions
	}
	for name, read := range map[string]func(store.Minions, context.Context, string) (payload.Raw, error){
		"grains": store.Minions.Grains, "pillar": store.Minions.Pillar, "mine": store.Minions.Mine,
	} {
		master.HandleRunner(m, "cache."+name, func(ctx context.Context, a targetArgs) (payload.Raw, error) {
			ids, err := selected(ctx, source, m.Config().Nodegroups, a, name == "grains")
			var all payload.Builder
			for size := 0; err == nil && len(ids) > 0; ids = ids[1:] {
				var data payload.Raw
				if data, err = read(cfg.Stores.Minions, ctx, ids[0]); data.Truthy() || name == "mine" {
					all.Raw(ids[0], payload.Overlay(nil, data))
				}
				if size += len(data); size > maxResult {
					err = fmt.Errorf("the answer is over %d bytes; ask for fewer minions", maxResult)
				}
			}
			return all.Build(), err
		})
	}
	master.HandleRunner(m, "match.compound_matches", func(ctx context.Context, a matchArgs) (payload.Raw, error) {
		matcher, err := target.CompileExact(target.Compound(a.Expr), m.Config().Nodegroups)
		if err != nil {
			return nil, err
		}
		view, err := source.Now(ctx)
		if err != nil {
			return nil, err
		}
		if source.Data != nil && view.Has(a.Minion) && matcher.Covers(view, []string{a.Minion}) {
			return new(payload.Builder).Text("res", a.Minion).Build(), view.Err()
		}
		return new(payload.Builder).Bool("res", false).Build(), view.Err()
	})
	master.HandleRunner(m, "manage.versions", func(ctx context.Context, _ struct{}) (payload.Raw, error) { return versions(ctx, m) })
}

func selected(ctx context.Context, source *fleet.Source, groups target.Nodegroups, a targetArgs, needsTarget bool) ([]string, error) {
	view, err := source.Now(ctx)
	switch {
	case err != nil:
		return nil, err
	case a.Target.IsNil() && needsTarget:
		return nil, errors.New("tgt is missing")
	case a.Target.IsNil():
		return view.IDs(), nil
	}
	tgt, err := target.Parse(a.Target, a.Type, "")
	if err != nil {
		return nil, err
	}
	matcher, err := target.Compile(tgt, groups)
	if err != nil {
		return nil, err
	}
	ids, _, err := view.Expect(matcher)
	return ids, err
}

func versions(ctx context.Context, m *master.Master) (payload.Raw, error) {
	c, err := client.New(m, client.Config{})
	if err != nil {
		return nil, err
	}
	groups := map[string]map[string]payload.Raw{}
	run, err := c.Start(ctx, job.Request{Target: target.Glob("*"), Fun: "test.version"})
	if err == nil {
		for r, err := range client.Results[string](ctx, run) {
			if err != nil {
				return nil, err
			}
			label, value := "Minion offline", payload.Bool(false)
			if r.Err == nil {
				label, value = []string{"Minion requires update", "Up to date", "Minion newer than master"}[1+slices.Compare(rank(r.Value), rank(release))], payload.Text(r.Value)
			}
			if groups[label] == nil {
				groups[label] = map[string]payload.Raw{}
			}
			groups[label][r.Minion] = value
		}
	} else if !errors.Is(err, job.ErrNoMatch) {
		return nil, err
	}
	all, err := payload.Marshal(groups)
	return new(payload.Builder).Copy(all).Text("Master", release).Build(), err
}

var versionPattern = lazy.Regexp(`^v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?((?:rc|a|b|nb)[0-9]+)?(?:[+-]([0-9]+))?`)

// rank orders versions such as 3008.7, 3008.0rc1 and 3008.7+12.gabcdef.
func rank(version string) []int {
	ranks := make([]int, 6)
	for i, part := range versionPattern().FindStringSubmatch(version) {
		ranks[i], _ = strconv.Atoi(part)
		if i == 4 && part != "" { // before its release
			ranks[i] = -1
		}
	}
	return ranks[1:]
}

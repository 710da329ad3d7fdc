package builtin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// matches is one of Salt's matchers. As there, a malformed target selects nothing. An error says what keeps us from telling.
func (p *Parts) matches(ctx context.Context, kind target.Type, expr payload.Raw, delimiter string, id payload.Raw) (bool, error) {
	if !values.IsText(expr) && (kind != target.TypeList || expr.Kind() != payload.KindList || len(expr.Strings()) != expr.Len()) {
		return false, function.Decline("tgt", "want UTF-8 text, found "+values.Describe(expr))
	} else if !id.IsNil() && (!values.IsText(id) || !id.Truthy() || strings.Contains(pytext.Str(id), ",")) {
		return false, function.Decline("minion_id", "want an id")
	}
	name, _ := id.Text()
	t, err := target.Parse(expr, string(kind), delimiter)
	if err == nil {
		_, err = target.CompilePublished(t, p.Nodegroups)
	}
	if err != nil && kind == target.TypeIPCIDR { // for which Salt gives no boolean
		return false, function.Decline("tgt", err.Error())
	} else if err != nil {
		p.Host.Log.WarnContext(ctx, "a target of the module match is malformed", "error", err)
		return false, nil
	}
	matched, err := p.Matches(t, cmp.Or(name, p.ID), p.Pillars.Get(ctx))
	if err != nil {
		return false, function.Decline("tgt", err.Error())
	}
	return matched, nil
}

// tableArgs are those of the functions that choose from a map of targets.
type tableArgs struct {
	Lookup   payload.Raw `salt:"required"`
	TgtType  string      `default:"compound"`
	MinionID payload.Raw
}

// matcher returns the test for the table's targets. Salt names it as Python does.
func (a tableArgs) matcher(ctx context.Context, p *Parts) (func(expr payload.Raw) (bool, error), error) {
	byID := slices.Contains([]string{"compound", "glob", "pcre", "list_"}, a.TgtType)
	if !a.MinionID.Truthy() {
		a.MinionID = nil
	}
	switch {
	case a.Lookup.Kind() != payload.KindMap:
		return nil, function.Decline("lookup", "want a map, found "+values.Describe(a.Lookup))
	case !byID && !slices.Contains([]string{"grain", "grain_pcre", "pillar", "pillar_pcre", "ipcidr"}, a.TgtType):
		return nil, function.Decline("tgt_type", "want the name of a matcher")
	case !byID && a.MinionID != nil:
		return nil, function.Decline("minion_id", "this tgt_type takes none")
	}
	return func(expr payload.Raw) (bool, error) {
		return p.matches(ctx, target.Type(strings.TrimSuffix(a.TgtType, "_")), expr, "", a.MinionID)
	}, nil
}

type filterArgs struct {
	tableArgs
	Merge      payload.Raw
	MergeLists bool
	Default    string `default:"default"`
}

func (p *Parts) filterBy(ctx context.Context, a filterArgs) (payload.Raw, error) {
	matches, err := a.matcher(ctx, p)
	if err != nil {
		return nil, err
	}
	for expr, value := range a.Lookup.Fields() {
		if matched, err := matches(expr); err != nil || matched && !a.Merge.Truthy() {
			return value, err
		} else if matched {
			return values.Compute(func() py.Value {
				return lookup.Merged(py.FromRaw(value), py.NeedDict(py.FromRaw(a.Merge)), a.MergeLists)
			})
		}
	}
	return a.Lookup.Get(a.Default), nil
}

func (p *Parts) searchBy(ctx context.Context, a tableArgs) (payload.Raw, error) {
	matches, err := a.matcher(ctx, p)
	if err != nil {
		return nil, err
	}
	var found []payload.Raw
	for key, targets := range a.Lookup.Fields() {
		if targets.Kind() != payload.KindList {
			return nil, function.Decline("lookup", "want lists of targets")
		}
		for expr := range targets.Items() {
			if matched, err := matches(expr); err != nil {
				return nil, err
			} else if matched {
				found = append(found, key)
			}
		}
	}
	if found == nil {
		return nil, nil
	}
	return payload.List(found...), nil
}

func matchModule() function.Table {
	type targetArgs struct {
		Tgt payload.Raw `salt:"required"`
	}
	type idArgs struct {
		targetArgs
		MinionID payload.Raw
	}
	type dataArgs struct {
		targetArgs
		Delimiter string `default:":"`
	}
	const doc = "Says whether a target of this type selects the minion."
	table := function.Table{
		"match.filter_by": function.Define("Returns the value of the first target in a map that selects the minion.", (*Parts).filterBy),
		"match.search_by": function.Define("Lists the keys in a map of which a target selects the minion.", (*Parts).searchBy),
		"match.ipcidr": function.Define(doc, func(p *Parts, ctx context.Context, a targetArgs) (bool, error) {
			return p.matches(ctx, target.TypeIPCIDR, a.Tgt, "", nil)
		}),
	}
	for _, kind := range []target.Type{target.TypeGlob, target.TypePCRE, target.TypeList, target.TypeCompound} {
		table["match."+string(kind)] = function.Define(doc, func(p *Parts, ctx context.Context, a idArgs) (bool, error) {
			return p.matches(ctx, kind, a.Tgt, "", a.MinionID)
		})
	}
	for _, kind := range []target.Type{target.TypeGrain, target.TypeGrainPCRE, target.TypePillar, target.TypePillarPCRE} {
		table["match."+string(kind)] = function.Define(doc, func(p *Parts, ctx context.Context, a dataArgs) (bool, error) {
			return p.matches(ctx, kind, a.Tgt, a.Delimiter, nil)
		})
	}
	return table
}

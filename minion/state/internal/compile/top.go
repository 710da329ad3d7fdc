package compile

import (
	"cmp"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Top says where the top files are, and how they are merged.
type Top struct {
	// Path is Salt's state_top. Env, if set, is the only environment that counts.
	Path, Env string
	// FileEnv is state_top_saltenv, Order is env_order, Strategy is top_file_merging_strategy, and Default is default_top.
	FileEnv, Strategy, Default string
	Order                      []string
}

// topFiles are those of one environment: its top file, and what that includes.
type topFiles struct {
	env   string
	files []*py.Dict
}

func (f topFiles) isEmpty() bool {
	return !slices.ContainsFunc(f.files, func(d *py.Dict) bool { return d.Len() > 0 })
}

// readTops returns the error of a file that does not render. Salt then goes on without any.
func (t *Tree) readTops(top Top) (all []topFiles, _ error) {
	envs := []string{cmp.Or(top.Env, top.FileEnv)}
	if envs[0] == "" {
		if envs = t.Envs(); len(top.Order) > 0 {
			envs = slices.DeleteFunc(slices.Clone(top.Order), func(env string) bool { return !t.hasEnv(env) })
		}
	}
	asTop := func(data py.Value) *py.Dict {
		if d, ok := data.(*py.Dict); ok {
			return d
		} else if data != nil {
			panic(malformed("a top file is not a map"))
		}
		return new(py.Dict)
	}
	for i, env := range envs {
		if slices.Index(envs, env) < i {
			continue
		}
		data, _, err := t.Render(env, top.Path, "")
		if err != nil {
			return nil, err
		}
		own, done := topFiles{env, []*py.Dict{asTop(data)}}, map[string]bool{}
		if patterns, ok := own.files[0].Delete("include"); ok {
			for _, pattern := range listOf(patterns, "the include of a top file").Items {
				for _, name := range t.glob(env, py.NeedText(pattern)) {
					if done[name] {
						continue
					} else if data, _, err = t.find(env, name, ""); err != nil {
						return nil, err
					}
					own.files, done[name] = append(own.files, asTop(data)), true
				}
			}
		}
		all = append(all, own)
	}
	return all, nil
}

// mergeTops returns the targets of each environment.
func mergeTops(top Top, all []topFiles) *py.Dict {
	merged := new(py.Dict)
	take := func(files []*py.Dict, wanted func(env py.Value) bool) {
		for _, file := range files {
			for env, targets := range file.All() {
				if env == "include" || !wanted(env) {
					continue
				}
				section, ok := targets.(*py.Dict)
				if !ok {
					panic(malformed("the environment %s of a top file has no targets", py.Str(env)))
				}
				for expr, names := range section.All() {
					if !merged.Has(env) {
						merged.Set(env, new(py.Dict))
					}
					into := py.NeedDict(merged.Get(env))
					if old, ok := into.Lookup(expr); ok && top.Strategy == "merge_all" {
						names = joinTargets(listOf(old, "a target's states"), listOf(names, "a target's states"))
					}
					into.Set(expr, names)
				}
			}
		}
	}
	of := func(env string) []*py.Dict {
		if i := slices.IndexFunc(all, func(f topFiles) bool { return f.env == env }); i >= 0 {
			return all[i].files
		}
		return nil
	}
	always := func(py.Value) bool { return true }
	if top.Strategy != "same" && top.Strategy != "merge_all" {
		take(of("base"), always)
	}
	for _, own := range all {
		switch {
		case top.Strategy == "merge_all":
			take(own.files, always)
		case top.Strategy == "same" && own.isEmpty():
			take(of(top.Default), func(env py.Value) bool { return env == own.env })
		case top.Strategy == "same":
			take(own.files, func(env py.Value) bool { return env == own.env })
		case own.env != "base":
			take(own.files, func(env py.Value) bool { return env == own.env && !merged.Has(env) })
		}
	}
	return merged
}

// joinTargets keeps the last kind of match, and the names of both.
func joinTargets(a, b *py.List) *py.List {
	joined := py.NewList()
	for _, item := range slices.Concat(a.Items, b.Items) {
		if _, ok := item.(*py.Dict); ok {
			joined.Items = []py.Value{item}
		}
	}
	isName := func(item py.Value) bool { _, ok := item.(string); return ok }
	for _, item := range a.Items {
		if isName(item) {
			add(joined, item)
		}
	}
	for _, item := range b.Items {
		if isName(item) && !slices.Contains(a.Items, item) {
			add(joined, item)
		}
	}
	return joined
}

// Matches returns the SLS names that the top files give to the minion, by environment.
// The error is that of a top file which does not render, and so leaves nothing.
func (t *Tree) Matches(top Top) (*py.Dict, error) {
	if top.Strategy == "same" && top.Env == "" && top.Default == "" {
		panic(py.Decline("the top_file_merging_strategy same without a default_top"))
	}
	all, err := t.readTops(top)
	matches := new(py.Dict)
	for key, section := range mergeTops(top, all).All() {
		env, ok := key.(string)
		if !ok || env == "" {
			panic(malformed("the environment %s of a top file is not a name", py.Repr(key)))
		}
		for expr, value := range py.NeedDict(section).All() {
			items, kind := listOf(value, "the states of the target "+py.Str(expr)).Items, "compound"
			for _, item := range items {
				if d, ok := item.(*py.Dict); ok && d.Len() == 1 && !d.Has("subfilter") {
					_, item = first(d)
					if d.Has("match") {
						kind = py.Str(item)
					}
				}
				if name, ok := item.(string); !ok || name == "" {
					panic(py.Decline("the entry %s of a top file", py.Repr(item)))
				}
			}
			if top.Env != "" && env != top.Env {
				continue
			}
			parsed, err := target.Parse(payload.Text(py.NeedText(expr)), kind, "")
			if err != nil {
				panic(py.Decline("the target %s (%w)", py.Repr(expr), err))
			} else if !t.Match(parsed) {
				continue
			}
			own := listIn(matches, env)
			for _, item := range items {
				if d, ok := item.(*py.Dict); !ok {
					add(own, item)
				} else if other, name := first(d); t.hasEnv(py.Str(other)) {
					add(listIn(matches, other), name)
				}
			}
		}
	}
	return matches, err
}

// AddTops adds the names that the master's own top systems give, before or after those of the top files.
func AddTops(matches *py.Dict, tops payload.Raw, onlyEnv string, before bool) {
	for env, names := range py.DictFromRaw(tops).All() {
		if onlyEnv != "" && env != onlyEnv {
			continue
		}
		a, b := listIn(matches, env), listOf(names, "the master's tops")
		if before {
			a, b = b, a
		}
		matches.Set(env, py.Join(a, b))
	}
}

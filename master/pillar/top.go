package pillar

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

type topFile struct {
	includes []string
	entries  []topEntry
}

// topEntry assigns SLS files of an environment to a target.
type topEntry struct {
	env, target   string
	matcher       *target.Matcher
	order         int64
	ignoreMissing bool
	states        []string
}

// parseTop refuses the shapes from which Salt makes no pillar, or silently a part of one.
func parseTop(doc *document, groups target.Nodegroups) (top topFile, err error) {
	if doc.err != nil {
		return top, doc.err
	}
	if !doc.isMap() {
		return top, fmt.Errorf("%s: a top file is a map of environments", doc.path)
	}
	for key, body := range py.ToRaw(doc.data).Fields() {
		env, ok := key.Text()
		switch {
		case !ok:
			return top, fmt.Errorf("%s: environment %s needs quotes", doc.path, key)
		case env == "include":
			if top.includes = body.Strings(); body.Kind() != payload.KindList || len(top.includes) != body.Len() {
				return top, fmt.Errorf("%s: include needs a list of names", doc.path)
			}
			continue
		case body.Kind() != payload.KindMap && (body.IsNil() || body.Truthy()):
			return top, fmt.Errorf("%s: environment %q needs a map of targets", doc.path, env)
		}
		for expr, items := range body.Fields() {
			entry, err := parseEntry(expr, items, groups)
			if reason, ok := errors.AsType[needsSalt](err); ok {
				return top, needsSalt(fmt.Sprintf("%s has the target %s (%s)", doc.path, expr, reason))
			} else if err != nil {
				return top, fmt.Errorf("%s: target %s: %w", doc.path, expr, err)
			}
			entry.env = env
			top.entries = append(top.entries, entry)
		}
	}
	return top, nil
}

func parseEntry(expr, items payload.Raw, groups target.Nodegroups) (e topEntry, err error) {
	var ok bool
	if e.target, ok = expr.Text(); !ok {
		return e, errors.New("it needs quotes")
	}
	if items.Kind() != payload.KindList {
		return e, errors.New("it needs a list of names")
	}
	kind := string(target.TypeCompound)
	for item := range items.Items() {
		if name, ok := item.Text(); ok {
			e.states = append(e.states, name)
		} else if item.Kind() != payload.KindMap && !item.IsNil() {
			return e, fmt.Errorf("the name %s needs quotes", item)
		}
		if value := item.Get("match"); value != nil {
			if kind, _ = value.Text(); kind == "" {
				return e, errors.New("match needs a type of target")
			}
		}
		if value := item.Get("order"); value != nil {
			if e.order, ok = value.Int(); !ok {
				return e, needsSalt("its order is not a whole number")
			}
		}
		e.ignoreMissing = e.ignoreMissing || item.Get("ignore_missing").Truthy()
	}
	t, err := target.Parse(expr, kind, "")
	if err == nil {
		_, err = t.Expand(groups) // Compile drops an unknown group
	}
	if err == nil {
		e.matcher, err = target.Compile(t, groups)
	}
	if err != nil {
		return e, needsSalt(err.Error())
	}
	return e, nil
}

// topEnvs returns the environments whose top files count.
func (c *compilation) topEnvs() []string {
	only := c.only
	if only == "" && c.strategy == "none" {
		only = cmp.Or(c.request.SaltEnv, "base")
	}
	return slices.DeleteFunc(slices.Clone(c.envNames), func(env string) bool { return only != "" && env != only })
}

// readTops returns the entries of all top files, and of the files that those include.
func (c *compilation) readTops() ([]topEntry, error) {
	var entries []topEntry
	add := func(doc *document) ([]string, error) {
		top, err := doc.asTop()
		if _, ok := errors.AsType[needsSalt](err); ok {
			return nil, err
		} else if err != nil {
			c.failRender("Rendering Primary Top file", err)
			return nil, nil
		}
		entries = append(entries, top.entries...)
		return top.includes, nil
	}
	for _, name := range c.topEnvs() {
		env := c.envs[name]
		doc, err := c.files.read(env.dirs, c.top, c.groups)
		if err != nil {
			return nil, err
		} else if doc == nil {
			continue
		}
		includes, err := add(doc)
		for i := 0; err == nil && i < len(includes); i++ {
			if slices.Contains(includes[:i], includes[i]) {
				continue
			}
			if doc, _, err = c.readSLS(env, includes[i]); doc != nil {
				_, err = add(doc) // Salt follows only one level
			} else if err == nil {
				c.failMissing(includes[i], name)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// assignment is the SLS names that a minion gets from one environment.
type assignment struct {
	env    string
	states []string
}

// assign merges the entries, and picks those for the minion in the order in which they apply.
func (c *compilation) assign(entries []topEntry) []assignment {
	var envs []string
	byEnv, places := map[string][]topEntry{}, map[[2]string]int{}
	for _, e := range entries {
		if e.ignoreMissing {
			for _, sls := range e.states {
				c.optional[[2]string{e.env, sls}] = true
			}
		}
		if i, repeated := places[[2]string{e.env, e.target}]; repeated {
			byEnv[e.env][i] = e
			continue
		}
		if byEnv[e.env] == nil && (c.only == "" || c.only == e.env) {
			envs = append(envs, e.env)
		}
		places[[2]string{e.env, e.target}] = len(byEnv[e.env])
		byEnv[e.env] = append(byEnv[e.env], e)
	}
	rank := func(env string) uint { return uint(slices.Index(c.envOrder, env)) } // those not listed come last
	slices.SortStableFunc(envs, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	minion := target.Minion{ID: c.request.Minion, Grains: c.request.Grains}
	assignments := make([]assignment, len(envs))
	for i, env := range envs {
		var matching []topEntry
		for _, e := range byEnv[env] {
			if ok, err := e.matcher.Judge(minion, target.Gaps{}); err != nil {
				c.failRender("Rendering Primary Top file", fmt.Errorf("target %.200q: %w", e.target, err))
			} else if ok {
				matching = append(matching, e)
			}
		}
		slices.SortStableFunc(matching, func(a, b topEntry) int { return cmp.Compare(a.order, b.order) })
		a, seen := assignment{env: env}, map[string]bool{}
		for _, e := range matching {
			for _, sls := range e.states {
				if !seen[sls] {
					seen[sls], a.states = true, append(a.states, sls)
				}
			}
		}
		assignments[i] = a
	}
	return assignments
}

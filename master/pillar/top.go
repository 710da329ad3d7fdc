package pillar

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

type topFile struct {
	includes []string
	entries  []topEntry
}

// topEntry assigns SLS files of an environment to a target.
type topEntry struct {
	path, env, target string
	selector          target.Target
	order             int64
	ignoreMissing     bool
	states            []string
}

// parseTop refuses the shapes from which Salt makes no pillar, or silently a part of one.
func parseTop(path string, data py.Value) (*topFile, error) {
	top := new(topFile)
	if _, ok := data.(*py.Dict); !ok {
		return top, fmt.Errorf("%s: a top file is a map of environments", path)
	}
	for key, body := range py.ToRaw(data).Fields() {
		env, ok := key.Text()
		switch {
		case !ok:
			return top, fmt.Errorf("%s: environment %s needs quotes", path, key)
		case env == "include":
			if top.includes = body.Strings(); body.Kind() != payload.KindList || len(top.includes) != body.Len() {
				return top, fmt.Errorf("%s: include needs a list of names", path)
			}
			continue
		case body.Kind() != payload.KindMap && (body.IsNil() || body.Truthy()):
			return top, fmt.Errorf("%s: environment %q needs a map of targets", path, env)
		}
		for expr, items := range body.Fields() {
			entry, err := parseEntry(expr, items)
			if err != nil {
				return top, fmt.Errorf("%s: target %s: %w", path, expr, err)
			}
			entry.env, entry.path = env, path
			top.entries = append(top.entries, entry)
		}
	}
	return top, nil
}

func parseEntry(expr, items payload.Raw) (e topEntry, err error) {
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
				return e, py.Decline("an order that is not a whole number")
			}
		}
		e.ignoreMissing = e.ignoreMissing || item.Get("ignore_missing").Truthy()
	}
	e.selector, err = target.Parse(expr, kind, "")
	return e, err
}

// renderTop returns an empty top file for one whose fault is among the pillar's errors.
func (c *compilation) renderTop(env *environment, doc *document) (*topFile, error) {
	data, shared, err := c.session.View(c.ctx, doc.File, sls.Target{Env: env.name})
	top := doc.top.Load()
	if err == nil && (!shared || top == nil) {
		if top, err = parseTop(doc.Path(), data); err == nil && shared {
			doc.top.Store(top)
		}
	}
	if err != nil {
		return new(topFile), c.failRender("Rendering Primary Top file", err)
	}
	return top, nil
}

// topEnvs returns the environments whose top files count.
func (c *compilation) topEnvs() []*environment {
	only := c.only
	if only == "" && c.strategy == "none" {
		only = cmp.Or(c.request.SaltEnv, "base")
	}
	return slices.DeleteFunc(slices.Clone(c.envs), func(env *environment) bool { return only != "" && env.name != only })
}

// readTops returns the entries of all top files, and of the files that those include.
func (c *compilation) readTops() ([]topEntry, error) {
	var entries []topEntry
	add := func(env *environment, doc *document) ([]string, error) {
		top, err := c.renderTop(env, doc)
		entries = append(entries, top.entries...)
		return top.includes, err
	}
	for _, env := range c.topEnvs() {
		doc, err := c.files.read(env.folders, c.top)
		if err != nil {
			return nil, err
		} else if doc == nil {
			continue
		}
		includes, err := add(env, doc)
		for i := 0; err == nil && i < len(includes); i++ {
			if slices.Contains(includes[:i], includes[i]) {
				continue
			}
			if doc, _, err = c.readSLS(env, includes[i]); doc != nil {
				_, err = add(env, doc) // Salt follows only one level
			} else if err == nil {
				c.failMissing(includes[i], env.name)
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
func (c *compilation) assign(entries []topEntry) ([]assignment, error) {
	c.optional = map[[2]string]bool{}
	var envs []string
	byEnv, places := map[string][]topEntry{}, map[[2]string]int{}
	for _, e := range entries {
		if e.ignoreMissing {
			for _, name := range e.states {
				c.optional[[2]string{e.env, name}] = true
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
	assignments := make([]assignment, len(envs))
	for i, env := range envs {
		var matching []topEntry
		for _, e := range byEnv[env] {
			if ok, err := c.session.Match(e.selector); err != nil {
				if err = c.failRender("Rendering Primary Top file", fmt.Errorf("%s: target %.200q: %w", e.path, e.target, err)); err != nil {
					return nil, err
				}
			} else if ok {
				matching = append(matching, e)
			}
		}
		slices.SortStableFunc(matching, func(a, b topEntry) int { return cmp.Compare(a.order, b.order) })
		a, seen := assignment{env: env}, map[string]bool{}
		for _, e := range matching {
			for _, name := range e.states {
				if !seen[name] {
					seen[name], a.states = true, append(a.states, name)
				}
			}
		}
		assignments[i] = a
	}
	return assignments, nil
}

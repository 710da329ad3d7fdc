package pillar

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// A Checkout is a folder that has a pillar of its own for one environment, with its own top file. Its files never change.
type Checkout struct {
	Env, Dir string
	// Mounted says that it has no top file, and only adds files to the other checkouts of its environment.
	Mounted bool
}

// Checkouts returns the folders for a request that names these environments, either of which may be empty.
type Checkouts func(ctx context.Context, saltEnv, pillarEnv string) ([]Checkout, error)

// gitDoor lets Salt's other workers, which make pillars for runners, find the checkouts of an entry.
type gitDoor = private.Door[func(ctx context.Context, entry int, saltEnv, pillarEnv string) (payload.Raw, error)]

// AddGit has f serve the next entry "git" of the option ext_pillar, in that entry's place. If none is left,
// it comes after the others. The pillars of its checkouts are made one by one and merged, as by Salt's git_pillar.
func (t *Tree) AddGit(f Checkouts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.guests.Load()
	next.git = append(slices.Clip(next.git), newGuest(t, "git_pillar", f))
	t.guests.Store(&next)
}

// readGitEntries counts the entries "git" of ext_pillar, and reports whether there are no others.
func readGitEntries(options payload.Raw) (n int, only bool) {
	sources := options.Get("ext_pillar")
	only = !sources.Truthy() || sources.Kind() == payload.KindList && !options.Get("exclude_ext_pillar").Truthy()
	for source := range sources.Items() {
		if source.Get("git") != nil {
			n++
		}
		only = only && source.Len() == 1 && source.Get("git") != nil
	}
	return n, only
}

// envsOf returns the environments that are in force for a request.
func (s *settings) envsOf(r Request) (saltEnv, pillarEnv string) {
	if r.PillarEnv == "" && s.pillarEnvFromSaltEnv {
		return cmp.Or(r.SaltEnv, s.saltEnv), r.SaltEnv
	}
	return cmp.Or(r.SaltEnv, s.saltEnv), cmp.Or(r.PillarEnv, s.pillarEnv)
}

func (g *guests) checkouts(ctx context.Context, entry int, saltEnv, pillarEnv string) (payload.Raw, error) {
	if entry < 0 || entry >= len(g.git) {
		return nil, permanent(fmt.Errorf("entry %d of git_pillar is not served", entry+1))
	}
	return g.git[entry].call(ctx, func(ctx context.Context, f Checkouts) (any, error) {
		found, err := f(ctx, saltEnv, pillarEnv)
		return append([]Checkout{}, found...), err
	})
}

// checkoutsFor returns a list for each entry.
func (s *settings) checkoutsFor(ctx context.Context, r Request, guests *guests) (entries []payload.Raw, err error) {
	saltEnv, pillarEnv := s.envsOf(r)
	entries = make([]payload.Raw, len(guests.git))
	for i := 0; i < len(entries) && err == nil; i++ {
		entries[i], err = guests.checkouts(ctx, i, saltEnv, pillarEnv)
	}
	return entries, err
}

// fromGit returns the pillar of one entry.
func (c *compilation) fromGit(entry payload.Raw) (*py.Dict, error) {
	var all []Checkout
	if err := entry.Decode(&all); err != nil {
		return nil, err
	}
	includes, merged, only := c.options.Get("git_pillar_includes"), new(py.Dict), c.only
	for i, own := range all {
		if own.Mounted || only != "" && own.Env != only {
			continue
		} else if c.pillarEnvFromSaltEnv { // in Salt that holds for the later checkouts too
			only = own.Env
		}
		root := Root{Env: own.Env, Dirs: []string{own.Dir}}
		for j, other := range all {
			if j != i && other.Env == own.Env && (includes == nil || includes.Truthy()) {
				root.Dirs = append(root.Dirs, other.Dir)
			}
		}
		inner, err := c.treeOf(root).newCompilation(c.ctx, Request{Minion: c.request.Minion, Grains: c.request.Grains, SaltEnv: own.Env, PillarEnv: only}, c.guests)
		if err != nil {
			return nil, err
		}
		data, err := inner.data(nil)
		if err != nil {
			return nil, err
		}
		for i, text := range inner.errors {
			c.fail(text, inner.causes[i])
		}
		c.merge(merged, data)
	}
	return merged, nil
}

// treeOf gives checkouts a tree of their own, so that what was read from an old commit is dropped with it.
func (t *Tree) treeOf(root Root) *Tree {
	key := root.Env + "\x00" + strings.Join(root.Dirs, "\x00")
	t.mu.Lock()
	defer t.mu.Unlock()
	inner, known := t.checkouts.Get(key)
	if !known {
		inner = &Tree{settings: t.settings, roots: []Root{root}, renderer: t.renderer, site: t.site, log: t.log}
		inner.files.renderer = t.renderer
	}
	t.checkouts.Put(key, inner)
	return inner
}

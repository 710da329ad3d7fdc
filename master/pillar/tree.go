package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/saltenv"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Tree is a Source that compiles pillar_roots as Salt does.
type Tree struct {
	settings
	roots  []Root
	groups target.Nodegroups
	log    *slog.Logger
	files  files
	salt   *pool
}

// NewTree checks the configuration. It reads no file and starts no process.
// Call [Tree.Close] when done.
func NewTree(config Config) (*Tree, error) {
	options, err := config.saltOptions()
	if err != nil {
		return nil, err
	}
	log := logs.Limited(config.Logger)
	return &Tree{
		settings: readSettings(options), roots: slices.Clone(config.Roots), groups: config.Nodegroups,
		log: log, salt: newPool(config, options, log),
	}, nil
}

// Close ends the worker processes, and fails the requests that they are working on.
func (t *Tree) Close() error { return t.salt.close() }

// needsSalt is the reason why a pillar is left to Salt's compiler.
type needsSalt string

func (n needsSalt) Error() string { return string(n) }

// Pillar implements Source. A missing or broken file gives a pillar with _errors.
// It is an error if a file needs Salt's compiler and that does not run.
func (t *Tree) Pillar(ctx context.Context, r Request) (payload.Raw, error) {
	r = r.normal()
	c, err := t.newCompilation(r)
	if err != nil {
		return nil, err
	}
	if t.saltOnly == "" {
		var pillar payload.Raw
		if pillar, err = c.compile(); err == nil {
			for _, cause := range c.causes {
				t.log.Error("a pillar has errors", "minion", r.Minion, "error", cause)
			}
			return pillar, nil
		}
	} else {
		err = needsSalt("the option " + t.saltOnly + " is set")
	}
	reason, ok := errors.AsType[needsSalt](err)
	if !ok {
		return nil, err
	}
	pillar, err := t.salt.compile(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("%s, which needs Salt's compiler: %w", string(reason), err)
	}
	return pillar, nil
}

func (t *Tree) newCompilation(r Request) (*compilation, error) {
	c := &compilation{Tree: t, request: r, only: cmp.Or(r.PillarEnv, t.pillarEnv), envs: map[string]*environment{}}
	if r.PillarEnv == "" && t.pillarEnvFromSaltEnv {
		c.only = r.SaltEnv
	}
	var wildcard *Root
	c.add("base", nil)
	for _, root := range t.roots {
		if root.Env == saltenv.Any {
			wildcard = &root
		} else {
			c.add(root.Env, root.Dirs)
		}
	}
	configured := func(env string) bool {
		return env != saltenv.Any && slices.ContainsFunc(t.roots, func(root Root) bool { return root.Env == env })
	}
	// Salt puts these names into paths, and an external pillar may put them into a command.
	for _, env := range []string{r.SaltEnv, r.PillarEnv} {
		if env != "" && !configured(env) && !saltenv.IsFolderName(env) {
			return nil, fmt.Errorf("%.100q is neither a pillar environment nor a plain name", env)
		}
	}
	if env := cmp.Or(c.only, r.SaltEnv, t.saltEnv, "base"); wildcard != nil && !configured(env) {
		dirs := slices.Clone(wildcard.Dirs)
		for i, dir := range dirs {
			dirs[i] = strings.ReplaceAll(dir, saltenv.Any, env)
		}
		c.add(env, dirs)
	}
	return c, nil
}

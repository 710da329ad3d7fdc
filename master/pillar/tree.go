package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"syscall"

	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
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
// It is an error if a file cannot be read, or needs Salt's compiler and that does not run.
func (t *Tree) Pillar(ctx context.Context, r Request) (payload.Raw, error) {
	r = r.normal()
	c, err := t.newCompilation(r)
	if err != nil {
		return nil, classify(err)
	}
	var pillar payload.Raw
	if t.saltOnly != "" {
		err = needsSalt("the option " + t.saltOnly + " is set")
	} else if tooLarge := py.Try(func() { pillar, err = c.compile() }); tooLarge != nil {
		return nil, permanent(tooLarge)
	}
	if reason, ok := errors.AsType[needsSalt](err); ok {
		return t.bySalt(ctx, r, reason)
	} else if err != nil {
		return nil, classify(err)
	}
	for _, cause := range c.causes {
		t.log.Error("a pillar has errors", "minion", r.Minion, "error", cause)
	}
	return pillar, nil
}

func (t *Tree) bySalt(ctx context.Context, r Request, reason error) (payload.Raw, error) {
	// An external pillar may put these names into a command.
	for _, env := range []string{r.SaltEnv, r.PillarEnv} {
		if err := saltenv.CheckName(env); env != "" && !t.configured(env) && err != nil {
			return nil, permanent(err)
		}
	}
	pillar, err := t.salt.compile(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("%s, which needs Salt's compiler: %w", reason.Error(), err)
	}
	return pillar, nil
}

// classify marks the errors of files that will not pass by themselves.
func classify(err error) error {
	for _, lasting := range []error{fs.ErrPermission, fs.ErrInvalid, syscall.EINVAL, saltenv.ErrName, match.ErrTooCostly} {
		if errors.Is(err, lasting) {
			return permanent(err)
		}
	}
	return err
}

func (t *Tree) configured(env string) bool {
	return env != saltenv.Any && slices.ContainsFunc(t.roots, func(root Root) bool { return root.Env == env })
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
	if env := cmp.Or(c.only, r.SaltEnv, t.saltEnv, "base"); wildcard != nil && !t.configured(env) {
		dirs := make([]string, len(wildcard.Dirs))
		for i, pattern := range wildcard.Dirs {
			var err error
			if dirs[i], err = saltenv.Dir(pattern, env); err != nil {
				return nil, err
			}
		}
		c.add(env, dirs)
	}
	return c, nil
}

package gitfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/saltenv"
	"github.com/saltwire/saltwire/master/pillar"
)

const (
	// keepCheckout is how long an unused checkout stays. It is well over the time that one pillar may take.
	keepCheckout = time.Hour
	// maxByHash bounds the checkouts that minions have asked for by naming a commit as their environment.
	maxByHash = 64
	// awaitBranch is how long a pillar waits for a fetch that may bring the branch of its environment.
	awaitBranch = 5 * time.Second
)

// checkouts writes the trees of pillars to disk, where Salt's compiler can read them too.
//
// Each has a folder with the whole tree under "tree". Each remote that uses it has a link
// beside that, which is or contains its mount point and leads to its root.
type checkouts struct {
	dir   string
	log   *slog.Logger
	turns gate.Keyed[plumbing.Hash]

	mu   sync.Mutex
	made map[plumbing.Hash]*checkout
}

type checkout struct {
	used   time.Time
	byHash bool
	links  map[*remote]string // empty where the tree lacks the root
}

func newCheckouts(log *slog.Logger) *checkouts {
	return &checkouts{log: log, made: map[plumbing.Hash]*checkout{}}
}

// pillarOf returns the ref and the environment of a remote's pillar, for a request that names these environments.
func (r *remote) pillarOf(saltEnv, pillarEnv string) (ref, env string) {
	asked := cmp.Or(pillarEnv, saltEnv, "base")
	if ref = r.Branch; ref == saltenv.Any && r.AllEnvs != "" {
		return r.AllEnvs, asked
	} else if ref == saltenv.Any && asked == "base" {
		ref = r.Base
	} else if ref == saltenv.Any {
		ref = asked
	}
	switch {
	case r.Env == saltenv.Any:
		return ref, cmp.Or(pillarEnv, saltEnv, r.Base)
	case r.Env == "" && ref == r.Base:
		return ref, "base"
	}
	return ref, cmp.Or(r.Env, ref)
}

func (c *checkouts) of(remotes []*remote) pillar.Checkouts {
	return func(ctx context.Context, saltEnv, pillarEnv string) (found []pillar.Checkout, err error) {
		for _, r := range remotes {
			ref, env := r.pillarOf(saltEnv, pillarEnv)
			if pillarEnv != "" && env != pillarEnv {
				continue
			}
			dir, err := c.find(ctx, r, ref)
			if err != nil {
				return nil, err
			} else if dir != "" {
				found = append(found, pillar.Checkout{Env: env, Dir: dir, Mounted: folder(r.MountPoint) != ""})
			} else {
				c.log.WarnContext(ctx, "a git remote adds nothing to a pillar, as it lacks the ref or the root", "remote", r.id, "ref", fmt.Sprintf("%.200s", ref), "root", r.Root)
			}
		}
		return found, nil
	}
}

// find returns the folder of a remote's ref, or nothing if there is no such thing.
func (c *checkouts) find(ctx context.Context, r *remote, ref string) (string, error) {
	s, err := r.repo.current(ctx)
	if err != nil {
		return "", err
	}
	kinds := []string{"branch", "tag"}
	if slices.Contains(r.RefTypes, "sha") && (isHex(ref) || isHex(r.Fallback)) {
		kinds = append(kinds, "sha")
	}
	tree, err := r.repo.resolve(s, kinds, ref, r.Fallback)
	if last := r.repo.last.Load(); tree.IsZero() && err == nil && r.Branch == saltenv.Any && (last == nil || last.err == nil) {
		briefly, cancel := context.WithTimeout(ctx, awaitBranch)
		defer cancel()
		r.repo.update(briefly) // it logs its error
		s = r.repo.state.Load()
		tree, err = r.repo.resolve(s, kinds, ref, r.Fallback)
	}
	if tree.IsZero() {
		return "", err
	}
	dir, err := c.use(ctx, r, tree, r.Branch == saltenv.Any && isHex(ref) && s.Refs[branchPrefix+ref]+s.Refs[tagPrefix+ref] == "")
	if err != nil {
		return "", r.repo.fail("cannot be checked out", err)
	}
	return dir, nil
}

func (c *checkouts) use(ctx context.Context, r *remote, tree plumbing.Hash, byHash bool) (dir string, err error) {
	if err := c.turns.Enter(ctx, tree); err != nil {
		return "", err
	}
	defer c.turns.Leave(tree)
	top, others := filepath.Join(c.dir, tree.String()), 0
	c.mu.Lock()
	made := c.made[tree]
	if made != nil {
		made.used = time.Now()
	} else {
		for _, other := range c.made {
			if other.byHash {
				others++
			}
		}
	}
	c.mu.Unlock()
	if made != nil {
		if _, err := os.Stat(top); err != nil { // someone has cleared the cache, and a missing folder would pass for an empty pillar
			made = nil
		}
	}
	if made == nil && byHash && others >= maxByHash {
		return "", fmt.Errorf("minions have named %d commits as their environment within %v", maxByHash, keepCheckout)
	} else if made == nil {
		if err := write(ctx, &r.repo.objects, tree, filepath.Join(top, "tree")); err != nil {
			return "", errors.Join(err, os.RemoveAll(top))
		}
		made = &checkout{time.Now(), byHash, map[*remote]string{}}
		c.mu.Lock()
		c.made[tree] = made
		c.mu.Unlock()
	}
	dir, linked := made.links[r]
	if !linked {
		if dir, err = link(top, len(made.links), r); err == nil {
			made.links[r] = dir
		}
	}
	return dir, err
}

// link gives each remote a folder of its own, since Salt tells them apart by that.
func link(top string, n int, r *remote) (string, error) {
	root := filepath.Join(top, "tree", folder(r.Root))
	if info, err := os.Stat(root); errors.Is(err, os.ErrNotExist) || err == nil && !info.IsDir() {
		return "", nil
	} else if err != nil {
		return "", err
	}
	dir := filepath.Join(top, strconv.Itoa(n))
	at := filepath.Join(dir, folder(r.MountPoint))
	return dir, errors.Join(os.MkdirAll(filepath.Dir(at), 0o700), os.Symlink(root, at))
}

func write(ctx context.Context, o *objects, tree plumbing.Hash, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return o.walk(ctx, tree, "", func(name string, e entry) error {
		switch e.mode {
		case filemode.Dir:
			return root.Mkdir(name, 0o700)
		case filemode.Symlink:
			target, err := o.content(e.hash)
			return cmp.Or(err, root.Symlink(string(target), name))
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, os.FileMode(e.mode)&0o100|0o600)
		if err != nil {
			return err
		}
		return errors.Join(o.copyTo(file, e.hash), file.Close())
	})
}

func (c *checkouts) sweep(ctx context.Context) {
	c.mu.Lock()
	all := slices.Collect(maps.Keys(c.made))
	c.mu.Unlock()
	for _, tree := range all {
		if c.turns.Enter(ctx, tree) != nil {
			return
		}
		c.mu.Lock()
		old := time.Since(c.made[tree].used) > keepCheckout
		if old {
			delete(c.made, tree)
		}
		if c.mu.Unlock(); old {
			if err := os.RemoveAll(filepath.Join(c.dir, tree.String())); err != nil {
				c.log.WarnContext(ctx, "cannot remove an old checkout", "error", err)
			}
		}
		c.turns.Leave(tree)
	}
}

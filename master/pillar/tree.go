package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/internal/saltenv"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/payload"
)

// Tree is a Source that compiles pillar_roots as Salt does.
type Tree struct {
	gitDoor
	settings
	roots    []Root
	timeout  time.Duration
	renderer *sls.Renderer
	site     *sls.SiteFinder
	files    files
	salt     *pool
	// log is for what minions can provoke, and trace for the debug line of each pillar.
	log, trace *slog.Logger

	host   guest.Host
	guests atomic.Pointer[guests]
	mu     sync.Mutex
	stats  Stats
	// successor has the roots and options since the last call of Replace, and earlier those before.
	successor atomic.Pointer[Tree]
	earlier   []*Tree
	// checkouts has the trees of [Tree.treeOf].
	checkouts recent.Map[string, *Tree]
}

// NewTree checks the configuration. It reads no file and starts no process.
// Call [Tree.Close] when done.
func NewTree(config Config) (*Tree, error) {
	options, err := config.saltOptions()
	if err != nil {
		return nil, err
	}
	t := &Tree{
		settings: readSettings(options), roots: slices.Clone(config.Roots), timeout: cmp.Or(config.Timeout, 3*time.Minute),
		renderer: sls.New(options, config.Nodegroups), site: sls.NewSiteFinder(options, extensionsDir(options)),
		log: logs.Limited(config.Logger), trace: logs.OrDiscard(config.Logger),
	}
	t.files.renderer, t.salt = t.renderer, newPool(config, t.timeout, options, t.log)
	t.host.Life, t.host.Log = t.salt.life, t.log
	t.guests.Store(new(guests))
	t.checkouts.Size = 16
	t.gitDoor = private.Hide(func(ctx context.Context, entry int, saltEnv, pillarEnv string) (payload.Raw, error) {
		return t.guests.Load().checkouts(ctx, entry, saltEnv, pillarEnv)
	})
	return t, nil
}

// Close ends the worker processes, and fails the requests that they, or functions of the program, are working on.
func (t *Tree) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range t.earlier {
		_ = other.Close() // it always returns nil
	}
	if next := t.successor.Load(); next != nil {
		_ = next.Close()
	}
	return t.salt.close()
}

// Replace has t use the roots and options of next from now on, and close next with itself. It keeps
// its own functions, externals and counts. Pillars that are under way are finished as they began.
func (t *Tree) Replace(next *Tree) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.successor.Swap(next)
	cmp.Or(last, t).salt.retire()
	if t.earlier = slices.DeleteFunc(t.earlier, func(other *Tree) bool { return other.salt.unused() }); last != nil {
		t.earlier = append(t.earlier, last)
	}
}

// Pillar implements Source. A missing or broken file gives a pillar with _errors. It is an error
// if a file cannot be read, a function of the program fails, or Salt's compiler is needed and does not run.
func (t *Tree) Pillar(ctx context.Context, r Request) (payload.Raw, error) {
	r, guests := r.Normal(), t.guests.Load()
	current := cmp.Or(t.successor.Load(), t)
	var pillar payload.Raw
	git, err := current.checkoutsFor(ctx, r, guests)
	if err == nil {
		pillar, err = current.inGo(ctx, r, guests, git)
	}
	var reason error
	if sls.Unsupported(err) {
		reason = err
		pillar, err = current.bySalt(ctx, r, guests, git, reason)
	}
	if err == nil && len(guests.externals) > 0 {
		pillar, err = t.extend(ctx, r, guests.externals, pillar)
	}
	t.record(ctx, r.Minion, reason, err != nil || pillar.Get("_errors") != nil)
	return pillar, err
}

func (t *Tree) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, t.timeout, tookLonger(t.timeout))
}

type tookLonger time.Duration

func (d tookLonger) Error() string { return "it took longer than " + time.Duration(d).String() }

func (t *Tree) inGo(ctx context.Context, r Request, guests *guests, git []payload.Raw) (pillar payload.Raw, err error) {
	ctx, cancel := t.limit(ctx)
	defer cancel()
	c, err := t.newCompilation(ctx, r, guests)
	if err != nil {
		return nil, classify(err)
	} else if t.saltOnly != "" {
		return nil, py.Decline("the option %s", t.saltOnly)
	} else if len(git) < t.gitEntries {
		return nil, py.Decline("the option ext_pillar")
	}
	if failure := py.Try(func() { pillar, err = c.compile(git) }); failure != nil {
		return nil, permanent(failure) // the data as a whole is too large, or is not data
	} else if err != nil {
		return nil, classify(err)
	}
	for _, cause := range c.causes {
		t.log.ErrorContext(ctx, "a pillar has errors", "minion", r.Minion, "error", cause)
	}
	return pillar, nil
}

func (t *Tree) bySalt(ctx context.Context, r Request, guests *guests, git []payload.Raw, reason error) (payload.Raw, error) {
	if slices.ContainsFunc(t.roots, func(root Root) bool { return root.FS != nil }) {
		return nil, permanent(fmt.Errorf("%s in Go, and Salt's compiler cannot read a root that is an fs.FS", reason.Error()))
	}
	// An external pillar may put these names into a command.
	for _, env := range []string{r.SaltEnv, r.PillarEnv} {
		if err := saltenv.CheckName(env); env != "" && !t.configured(env) && err != nil {
			return nil, permanent(err)
		}
	}
	pillar, err := t.salt.compile(ctx, r, guests, git)
	if err != nil {
		return nil, fmt.Errorf("%s in Go, so the pillar needs Salt's compiler: %w", reason.Error(), err)
	}
	return pillar, nil
}

// classify marks the errors of files that will not pass by themselves.
func classify(err error) error {
	if _, ok := errors.AsType[guestError](err); ok {
		return err
	}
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

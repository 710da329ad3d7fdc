package gitfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/retry"
)

const (
	branchPrefix = "refs/remotes/origin/"
	tagPrefix    = "refs/tags/"

	stateFile    = "refs.json"
	stateVersion = 1
	// maxChanges bounds the packs of a repository. After that many it is fetched whole, into a new folder.
	maxChanges = 100
)

// state is the result of a fetch. It is stored once its objects are, and is never changed.
type state struct {
	Version int
	// Folder numbers the folder with the objects, to which Changes fetches have added.
	Folder, Changes int
	refs
	branches map[string]bool
}

// refs are those of a remote, by their names here.
type refs struct {
	// Refs has the hash of each. That of an annotated tag is the hash of what it points to.
	Refs      map[string]string
	Annotated map[string]bool
}

// repo is the local copy of a remote.
type repo struct {
	source     *remote
	knownHosts []string
	interval   time.Duration
	log        *slog.Logger
	dir        string
	objects    objects

	state    atomic.Pointer[state] // nil until a fetch has succeeded
	fetching gate.Gate
	rounds   atomic.Uint64 // fetches that have begun
	last     atomic.Pointer[outcome]
	tried    chan struct{} // closed when last is set
	markTry  func()
}

type outcome struct {
	round   uint64
	changed bool
	err     error
}

func newRepo(source *remote, knownHosts []string, log *slog.Logger) *repo {
	r := &repo{source: source, knownHosts: knownHosts, interval: source.Interval, log: log, fetching: make(gate.Gate, 1), tried: make(chan struct{})}
	r.markTry = sync.OnceFunc(func() { close(r.tried) })
	return r
}

// open finds what an earlier run has fetched.
func (r *repo) open(dir, hashType string) {
	r.dir = dir
	r.objects.prepare(filepath.Join(dir, "large"), hashType)
	var s state
	text, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err == nil && s.Version == stateVersion {
		r.adopt(&s)
	} else if !errors.Is(err, fs.ErrNotExist) {
		r.log.Warn("the copy of a git remote is unreadable, and is fetched again", "remote", r.source.id, "version", s.Version, "error", err)
	}
}

func (r *repo) adopt(s *state) {
	s.branches = map[string]bool{}
	for name := range s.Refs {
		if rest, found := strings.CutPrefix(name, "refs/remotes/"); found {
			s.branches[rest[strings.IndexByte(rest, '/')+1:]] = true
		}
	}
	r.objects.moveTo(r.folderOf(s))
	r.state.Store(s)
	if err := keepOnly(r.dir, stateFile, strconv.Itoa(s.Folder)); err != nil {
		r.log.Warn("cannot remove an old copy of a git remote", "remote", r.source.id, "error", err)
	}
}

func (r *repo) folderOf(s *state) string { return filepath.Join(r.dir, strconv.Itoa(s.Folder)) }

// fail hides what an error wraps. One that matched fs.ErrNotExist would tell a minion that there is no such file.
func (r *repo) fail(what string, err error) error {
	return errors.New(fmt.Sprintf("the git remote %q %s: ", redact(r.source.URL), what) + strings.ReplaceAll(err.Error(), r.source.URL, redact(r.source.URL)))
}

// current returns the latest state. If there is none, it waits for the first fetch.
func (r *repo) current(ctx context.Context) (*state, error) {
	if s := r.state.Load(); s != nil {
		return s, nil
	}
	select {
	case <-r.tried:
	case <-ctx.Done():
		return nil, fmt.Errorf("the git remote %q is still being fetched: %w", redact(r.source.URL), ctx.Err())
	}
	last := r.last.Load()
	if s := r.state.Load(); s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("nothing has been fetched yet: %w", last.err)
}

func (r *repo) follow(ctx context.Context, policy retry.Policy) {
	for loop := policy.Loop(); ctx.Err() == nil; {
		pause := r.interval
		if err := r.update(ctx).err; err == nil {
			loop.Reset()
		} else if sooner, again := loop.Pause(err); again && (sooner < pause || pause < 0) && r.state.Load() == nil {
			pause = sooner
		}
		if pause < 0 {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// update fetches, unless a fetch that began after this call has ended meanwhile.
func (r *repo) update(ctx context.Context) outcome {
	before := r.rounds.Load()
	if err := r.fetching.Enter(ctx); err != nil {
		return outcome{err: err}
	}
	defer r.fetching.Leave()
	if last := r.last.Load(); last != nil && last.round > before {
		return *last
	}
	o := outcome{round: r.rounds.Add(1)}
	if o.changed, o.err = guest.Contain(ctx, r.log, "a fetch from git", r.renew); o.err != nil && ctx.Err() != nil {
		return outcome{err: ctx.Err()}
	} else if o.err != nil {
		o.err = r.fail("cannot be fetched", o.err)
		r.log.ErrorContext(ctx, "a git remote is not up to date", "error", o.err)
	}
	r.last.Store(&o)
	r.markTry()
	return o
}

func (r *repo) renew(ctx context.Context) (changed bool, err error) {
	old, next := r.state.Load(), state{Version: stateVersion}
	if old != nil {
		next.Folder, next.Changes = old.Folder, old.Changes+1
	}
	var have map[string]string
	afresh := old == nil || old.Changes >= maxChanges || r.objects.damaged.Load()
	if afresh {
		next.Folder, next.Changes = next.Folder+1, 0
		err = os.RemoveAll(r.folderOf(&next))
	} else {
		have = old.Refs
	}
	if err == nil {
		next.refs, err = r.fetch(ctx, r.folderOf(&next), have)
	}
	if changed = old == nil || !maps.Equal(old.Refs, next.Refs) || !maps.Equal(old.Annotated, next.Annotated); err != nil || !changed && !afresh {
		return false, err
	}
	text, _ := json.Marshal(next)
	if err := errors.Join(os.MkdirAll(r.dir, 0o700), atomicfile.WriteSynced(filepath.Join(r.dir, stateFile), text, 0o600)); err != nil {
		return false, err
	}
	r.adopt(&next)
	return changed, nil
}

// resolve returns the tree of the first of some refs that exists. The hash is zero if none does.
func (r *repo) resolve(s *state, kinds []string, refs ...string) (tree plumbing.Hash, err error) {
	for _, ref := range refs {
		for _, kind := range kinds {
			var names []string
			switch kind {
			case "branch":
				names = []string{branchPrefix + ref}
			case "tag":
				names = []string{tagPrefix + ref}
			default: // Salt hands such a one to git, which takes these too. But it finds no tree in an annotated tag.
				names = slices.DeleteFunc([]string{ref, "refs/" + ref, tagPrefix + ref, "refs/remotes/" + ref}, func(name string) bool { return s.Annotated[name] })
			}
			for _, name := range names {
				if hash := s.Refs[name]; hash != "" && tree.IsZero() && err == nil {
					tree, err = r.objects.treeOf(plumbing.NewHash(hash))
				}
			}
			if kind == "sha" && tree.IsZero() && err == nil {
				tree, err = r.objects.treeOfPrefix(ref)
			}
			if err != nil {
				return tree, r.fail("cannot be read", err)
			} else if !tree.IsZero() {
				return tree, nil
			}
		}
	}
	return tree, nil
}

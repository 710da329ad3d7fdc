package gitfs

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/master/fileserver"
)

// files is the fileserver.Source of some remotes.
type files struct {
	remotes  []*remote
	hashType string
	log      *slog.Logger
	listing  gate.Keyed[string]

	mu    sync.Mutex
	lists recent.Map[string, *fileserver.Listing] // by the views that they are made of
}

func newFiles(remotes []*remote, hashType string, log *slog.Logger) *files {
	return &files{remotes: remotes, hashType: hashType, log: log, lists: recent.Map[string, *fileserver.Listing]{Size: 16}}
}

// A view is what one remote gives to one environment. Its tree is zero if that is nothing.
type view struct {
	*remote
	tree        plumbing.Hash
	root, mount string
}

func (r *remote) viewOf(env string) view {
	return view{remote: r, root: folder(cmp.Or(r.Envs[env].Root, r.Root)), mount: folder(cmp.Or(r.Envs[env].MountPoint, r.MountPoint))}
}

func (f *files) treeOf(ctx context.Context, r *remote, env string) (tree plumbing.Hash, err error) {
	ref := r.refOf(env)
	if ref == "" {
		return tree, nil
	}
	s, err := r.repo.current(ctx)
	if err != nil {
		return tree, err
	}
	if tree, err = r.repo.resolve(s, r.RefTypes, ref, r.Fallback); tree.IsZero() || r.Fallback != "" || isHex(env) || r.lists(s, env) {
		return tree, err
	}
	for _, other := range f.remotes { // as in Salt, the environment must be one that some remote makes known
		if !other.exposes(env) {
			continue
		} else if s, failure := other.repo.current(ctx); failure != nil {
			err = failure
		} else if other.lists(s, env) {
			return tree, nil
		}
	}
	return plumbing.ZeroHash, err
}

func (f *files) Envs(ctx context.Context) ([]string, error) {
	envs := map[string]bool{}
	for _, r := range f.remotes {
		s, err := r.repo.current(ctx)
		if err != nil {
			return nil, err
		}
		names := slices.AppendSeq(slices.AppendSeq([]string{"base"}, maps.Keys(r.Envs)), maps.Keys(s.branches))
		for name := range s.Refs {
			if tag, isTag := strings.CutPrefix(name, tagPrefix); isTag {
				names = append(names, tag)
			}
		}
		for _, env := range names {
			if r.lists(s, env) {
				envs[env] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(envs)), nil
}

// file is a file that has been found. It is its own fs.FileInfo.
type file struct {
	blob
	repo  *repo
	clean string
	entry entry
}

func (f file) Name() string     { return path.Base(f.clean) }
func (f file) Size() int64      { return f.size }
func (file) ModTime() time.Time { return time.Time{} }
func (file) IsDir() bool        { return false }
func (file) Sys() any           { return nil }
func (f file) Mode() fs.FileMode {
	if f.entry.mode == filemode.Executable {
		return 0o755
	}
	return 0o644
}

func (f *files) find(ctx context.Context, env, name string) (found file, err error) {
	if found.clean = path.Clean(name); len(name) > maxPath || strings.Contains(name, "../") || !fs.ValidPath(found.clean) {
		return found, fs.ErrNotExist
	}
	for _, r := range f.remotes {
		v := r.viewOf(env)
		within, mounted := strings.CutPrefix(found.clean, strings.TrimPrefix(v.mount+"/", "/"))
		if !mounted {
			continue
		} else if v.tree, err = f.treeOf(ctx, r, env); err != nil {
			return found, err
		} else if v.tree.IsZero() {
			continue
		}
		found.repo = r.repo
		if found.entry, err = r.repo.objects.file(v.tree, path.Join(v.root, within)); found.entry.mode != 0 {
			found.blob, err = r.repo.objects.describe(found.entry.hash)
		}
		if err != nil {
			return found, r.repo.fail("cannot be read", err)
		} else if found.entry.mode != 0 {
			return found, nil
		}
	}
	return found, fs.ErrNotExist
}

func (f *files) Stat(ctx context.Context, env, name string) (fileserver.File, error) {
	found, err := f.find(ctx, env, name)
	return fileserver.File{Name: found.clean, Info: found}, err
}

func (f *files) Hash(ctx context.Context, env, name string) (fileserver.Hash, error) {
	found, err := f.find(ctx, env, name)
	return fileserver.Hash{Type: f.hashType, Sum: found.sum}, err
}

func (f *files) AppendChunk(ctx context.Context, dst []byte, env, name string, offset int64, limit int) ([]byte, string, error) {
	if offset < 0 || limit < 0 {
		return dst, "", fmt.Errorf("%w: a negative offset or limit", fs.ErrInvalid)
	}
	found, err := f.find(ctx, env, name)
	if err != nil {
		return dst, "", err
	}
	size := int(max(0, min(int64(limit), found.size-offset)))
	if dst = slices.Grow(dst, size); size > 0 {
		if err := found.repo.objects.readAt(dst[len(dst):][:size], found.entry.hash, found.size, offset); err != nil {
			return dst, "", found.repo.fail("cannot be read", err)
		}
	}
	return dst[:len(dst)+size], found.clean, nil
}

func (f *files) List(ctx context.Context, env string) (_ *fileserver.Listing, err error) {
	var views []view
	var key []byte
	for _, r := range f.remotes {
		v := r.viewOf(env)
		if v.tree, err = f.treeOf(ctx, r, env); err != nil {
			return nil, err
		} else if !v.tree.IsZero() {
			views, key = append(views, v), append(append(key, v.tree[:]...), v.root+"\x00"+v.mount+"\x00"...)
		}
	}
	if err := f.listing.Enter(ctx, string(key)); err != nil {
		return nil, err
	}
	defer f.listing.Leave(string(key))
	f.mu.Lock()
	list, made := f.lists.Get(string(key))
	if f.mu.Unlock(); !made {
		if list, err = f.list(ctx, views); err != nil {
			return nil, err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lists.Put(string(key), list)
	return list, nil
}

func (f *files) list(ctx context.Context, views []view) (*fileserver.Listing, error) {
	list, links := new(fileserver.Listing), map[string]string{}
	for _, v := range views {
		objects := &v.repo.objects
		top, err := objects.lookUp(v.tree, v.root)
		if top.mode == filemode.Dir {
			if v.mount != "" {
				list.Dirs = append(list.Dirs, v.mount)
			}
			err = objects.walk(ctx, top.hash, v.mount, func(name string, e entry) error {
				if !utf8.ValidString(name) { // one such name in a list would fail every state of every minion
					f.log.WarnContext(ctx, "a file is not served, as its name is not UTF-8; rename it", "remote", v.id, "path", strconv.Quote(name))
				} else if e.mode == filemode.Dir {
					list.Dirs = append(list.Dirs, name)
				} else if list.Files = append(list.Files, name); e.mode == filemode.Symlink {
					target, err := objects.content(e.hash)
					if utf8.Valid(target) {
						links[name] = string(target)
					}
					return err
				}
				return nil
			})
		}
		if err != nil {
			return nil, v.repo.fail("cannot be listed", err)
		}
	}
	for _, names := range []*[]string{&list.Files, &list.Dirs} {
		slices.Sort(*names)
		*names = slices.Clip(slices.Compact(*names))
	}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		list.Links = append(list.Links, fileserver.Link{Name: name, Target: links[name]})
	}
	return list, nil
}

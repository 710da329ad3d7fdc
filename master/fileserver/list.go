package fileserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/filecache"
)

const (
	// maxOtherLists bounds the lists kept for environments that "__env__" serves.
	maxOtherLists = 64
	// maxNames bounds a listing, which links to folders can multiply.
	maxNames = 5_000_000
)

// List implements Source.
func (t *Tree) List(ctx context.Context, env string) (*Listing, error) {
	t = t.current()
	roots, err := t.roots(env)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return new(Listing), nil
	}
	return t.listCache(env).Get(func(watch *filecache.Watch) (*Listing, error) {
		w := walker{tree: t, env: env, watch: watch, links: map[string]string{}}
		for _, root := range roots {
			w.root, w.fsys = root, root.unconfined()
			if err := w.walk(ctx, "."); err != nil {
				return nil, fmt.Errorf("list environment %q: %w", env, err)
			}
		}
		return w.finish(), nil
	})
}

func (t *Tree) listCache(env string) *filecache.Tree[*Listing] {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lists == nil {
		t.lists = map[string]*filecache.Tree[*Listing]{}
	}
	if t.lists[env] == nil {
		if len(t.lists) >= len(t.config.Envs)+maxOtherLists {
			maps.DeleteFunc(t.lists, func(env string, _ *filecache.Tree[*Listing]) bool { return t.config.Envs[env] == nil })
		}
		t.lists[env] = new(filecache.Tree[*Listing])
	}
	return t.lists[env]
}

type walker struct {
	tree  *Tree
	env   string
	watch *filecache.Watch
	root  confined
	fsys  fs.FS
	list  Listing
	links map[string]string
	names int
}

func (w *walker) walk(ctx context.Context, dir string) error {
	_, entries, err := w.watch.ReadDir(w.fsys, dir)
	switch w.names += len(entries); {
	case isAbsent(err):
		return nil
	case dir != "." && errors.Is(err, fs.ErrPermission): // such as lost+found, which Salt passes over too
		w.tree.log.WarnContext(ctx, "a folder's content is not served", "env", w.env, "error", err)
		return nil
	case err != nil:
		return err
	case w.names > maxNames:
		return fmt.Errorf("it has more than %d names", maxNames)
	case len(entries) == 0 && dir != "." && len(w.list.Dirs) > 0 && w.list.Dirs[len(w.list.Dirs)-1] == dir:
		w.list.EmptyDirs = append(w.list.EmptyDirs, dir)
	}
	for _, entry := range entries {
		if err := w.visit(ctx, path.Join(dir, entry.Name()), entry.Type()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *walker) visit(ctx context.Context, name string, mode fs.FileMode) error {
	if !utf8.ValidString(name) { // one such name in a list would fail every state of every minion
		w.tree.log.WarnContext(ctx, "a file is not served, as its name is not UTF-8; rename it", "env", w.env, "path", strconv.Quote(name))
		return nil
	}
	listed, enter := !w.tree.ignored(name), true
	if mode&fs.ModeSymlink != 0 {
		listed = listed && !w.tree.config.HideLinks
		info, err := w.watch.Stat(w.root, name)
		if errors.Is(err, errEscapes) {
			if w.tree.noteEscape(w.env, name, err); !w.tree.config.SkipLinkedDirs {
				return nil
			}
		}
		// A link that is not followed is listed as a file, so that a state can make its like.
		if mode = 0; err == nil {
			mode = info.Mode()
		}
		if target, err := fs.ReadLink(w.fsys, name); err == nil && listed && utf8.ValidString(target) && (w.tree.config.SkipLinkedDirs || w.root.holdsTarget(name, target)) {
			w.links[name] = target
		}
		enter = mode.IsDir() && !w.tree.config.SkipLinkedDirs && !w.isAncestor(name)
	}
	switch {
	case listed && mode.IsDir():
		w.list.Dirs = append(w.list.Dirs, name)
	case listed && mode.IsRegular():
		w.list.Files = append(w.list.Files, name)
	}
	if enter && mode.IsDir() {
		return w.walk(ctx, name)
	}
	return nil
}

// isAncestor reports whether a link leads to a folder that the walk is already in.
func (w *walker) isAncestor(link string) bool {
	target, err := w.root.resolve(link)
	for dir := link; err == nil && dir != "."; {
		dir = path.Dir(dir)
		if resolved, _ := w.root.resolve(dir); resolved == target {
			return true
		}
	}
	return err != nil
}

func (w *walker) finish() *Listing {
	l := w.list
	for _, names := range []*[]string{&l.Files, &l.Dirs, &l.EmptyDirs} {
		slices.Sort(*names)
		*names = slices.Clip(slices.Compact(*names))
	}
	for _, name := range slices.Sorted(maps.Keys(w.links)) {
		l.Links = append(l.Links, Link{name, w.links[name]})
	}
	return &l
}

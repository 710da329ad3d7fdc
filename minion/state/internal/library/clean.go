package library

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

func openRoot(name string) *os.Root {
	root, err := os.OpenRoot(name)
	must(err)
	return root
}

// walk visits all that is in a folder, and goes into those of its folders for which visit returns true. It follows no link.
func walk(root *os.Root, visit func(name string, entry fs.DirEntry) bool) {
	var descend func(dir string)
	descend = func(dir string) {
		f, err := root.Open(dir)
		must(err)
		entries, err := f.ReadDir(-1)
		_ = f.Close()
		must(err)
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, entry := range entries {
			if name := path.Join(dir, entry.Name()); visit(name, entry) && entry.IsDir() {
				descend(name)
			}
		}
	}
	descend(".")
}

// patterns are globs, and regular expressions that start with E@.
type patterns []func(string) bool

func readPatterns(a *args, name string) (all patterns) {
	if !py.Truthy(a.Value(name)) {
		return nil
	}
	for _, pattern := range a.Texts(name) {
		expr, isRegexp := strings.CutPrefix(pattern, "E@")
		if !isRegexp {
			all = append(all, func(s string) bool { return match.Glob(pattern, s) })
			continue
		}
		re, err := match.CompileSearch(expr)
		if err != nil {
			a.Lack("the argument %s: %v", name, err)
			continue
		}
		all = append(all, func(s string) (found bool) {
			must(re.Find(s, func([]match.Span) bool { found = true; return false }))
			return found
		})
	}
	return all
}

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p, func(matches func(string) bool) bool { return matches(name) })
}

// kept are the paths that clean spares, with the folders above them.
type kept map[string]bool

func (k kept) add(name string) {
	for name = path.Clean(name); path.IsAbs(name) && !k[name]; name = path.Dir(name) {
		k[name] = true
	}
}

// mentions is the test of Salt's dry run, which takes any part of a kept path for that path.
func (k kept) mentions(name string) bool {
	if k[name] {
		return true
	}
	for other := range k {
		if strings.Contains(other, name) {
			return true
		}
	}
	return false
}

// byName is the key under which a run keeps its states by their ids and names.
type byName struct{}

// required returns what the file states that a state requires have in its folder.
func required(a *args, dir string) kept {
	index := engine.Shared[map[string][]*compile.Chunk](a.Run, byName{})
	if *index == nil {
		*index = map[string][]*compile.Chunk{}
		for _, c := range a.Run.Chunks {
			(*index)[c.ID], (*index)[c.Name] = append((*index)[c.ID], c), append((*index)[c.Name], c)
		}
	}
	k := kept{}
	for _, item := range a.List(compile.Require) {
		d, ok := item.(*py.Dict)
		if !ok || !d.Has("file") {
			continue
		}
		for _, c := range (*index)[py.Str(d.Get("file"))] {
			switch name := path.Clean(c.Name); {
			case !system.IsDir(name):
				k.add(name)
			case !strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/"):
			case c.Fun == "recurse":
				if t := *engine.Shared[*tree](a.Run, c); t != nil {
					files, folders, _ := t.list()
					for _, name := range append(folders, keysOf(files)...) {
						k.add(name)
					}
				}
			default:
				k.add(name)
				root := openRoot(name)
				walk(root, func(inner string, _ fs.DirEntry) bool { k.add(path.Join(name, inner)); return true })
				_ = root.Close()
			}
		}
	}
	return k
}

// clean removes all in a folder that is neither kept nor excluded, and returns the paths. A dry run lists what is inside a folder too.
func clean(root *os.Root, dir string, k kept, exclude patterns, dry bool) (removed []string) {
	walk(root, func(name string, _ fs.DirEntry) bool {
		full := path.Join(dir, name)
		if k[full] || exclude.match(name) {
			return true
		} else if removed = append(removed, full); !dry {
			must(root.RemoveAll(name))
		}
		return dry
	})
	return removed
}

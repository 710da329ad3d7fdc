package library

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
	"github.com/saltwire/saltwire/minion/state/internal/source"
)

// tree is file.recurse.
type tree struct {
	*args
	// model is what its files have in common.
	model               managedFile
	sources             []source.File
	dir                 string
	clean, includeEmpty bool
	include, exclude    patterns
	maxDepth            py.Value
	// files are those that have been met so far, by their paths here.
	files map[[2]string]*managedFile
}

func recurse(a *args) step {
	t := &tree{
		args: a, model: readManaged(a, "file_mode"), dir: path.Clean(a.Name), clean: a.Flag("clean", false), includeEmpty: a.Flag("include_empty", false),
		include: readPatterns(a, "include_pat"), exclude: readPatterns(a, "exclude_pat"), maxDepth: a.Value("maxdepth"), files: map[[2]string]*managedFile{},
	}
	t.model.makeDirs = true
	a.Only("keep_symlinks", false)
	if _, ok := t.maxDepth.(int64); !ok && t.maxDepth != nil {
		a.Refuse("maxdepth", "a whole number")
	}
	if t.dir != strings.TrimSuffix(a.Name, "/") {
		a.Refuse("name", "a tidy path")
	}
	for _, url := range a.Texts("source") {
		file, ok := t.model.served(strings.TrimRight(url, "/"))
		if t.sources = append(t.sources, file); !ok || strings.ContainsAny(file.Name, "?|") {
			a.Refuse("source", "salt:// URLs")
		}
	}
	if t.sources == nil {
		a.Refuse("source", "salt:// URLs")
	}
	*engine.Shared[*tree](a.Run, a.Chunk) = t
	return step{Apply: t.apply, Check: t.rehearse}
}

func keysOf[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// list returns the files by their paths here, and the folders that are managed. It reports whether any source exists.
func (t *tree) list() (files map[string]source.File, folders []string, found bool) {
	s := t.Run.Source
	i := slices.IndexFunc(t.sources, func(f source.File) bool { return slices.Contains(s.Folders(f.Env, ""), f.Name) })
	if i < 0 {
		return nil, nil, false
	}
	prefix, env := t.sources[i].Name+"/", t.sources[i].Env
	place := func(name string) (string, bool) {
		rest, inside := strings.CutPrefix(name, prefix)
		depth, limited := t.maxDepth.(int64)
		return path.Join(t.dir, rest), inside && fs.ValidPath(rest) && (!limited || int64(strings.Count(rest, "/")) <= depth) &&
			(t.include == nil || t.include.match(rest)) && !t.exclude.match(rest)
	}
	files, above := map[string]source.File{}, kept{}
	for _, name := range s.Files(env, prefix) {
		if dest, ok := place(name); ok {
			files[dest], folders = source.File{Name: name, Env: env}, append(folders, path.Dir(dest))
			above.add(path.Dir(dest))
			s.Want(files[dest])
		}
	}
	for _, name := range s.Folders(env, "") {
		if dest, ok := place(name); ok && t.includeEmpty && !above[dest] {
			folders = append(folders, dest)
		}
	}
	s.Prefetch()
	slices.Sort(folders)
	return files, slices.Compact(folders), true
}

func (t *tree) file(dest string, from source.File) *managedFile {
	url := "salt://" + from.Name + "?saltenv=" + from.Env
	if t.files[[2]string{dest, url}] == nil {
		f := t.model
		f.sources, f.dirMode = []string{url}, ""
		f.setName(dest)
		t.files[[2]string{dest, url}] = &f
	}
	return t.files[[2]string{dest, url}]
}

func (t *tree) rehearse() {
	files, _, _ := t.list()
	for _, dest := range keysOf(files) {
		if strings.ContainsAny(files[dest].Name, `?\`) {
			t.Lack("the name of the file %q is not supported", files[dest].Name)
		}
		t.file(dest, files[dest]).rehearse()
	}
}

// tally gathers the results of a tree's files and folders.
type tally struct {
	result
	notes *py.Dict
}

func (y *tally) note(name string, lines ...string) {
	if old, ok := y.notes.Get(name).(string); ok {
		lines = append([]string{old}, lines...)
	}
	y.notes.Set(name, strings.Join(lines, "\n"))
}

func (y *tally) add(name string, r result) {
	if r.Status == failed || y.Status == succeeded {
		y.Status = r.Status
	}
	if r.Status != succeeded && r.Comment != "" {
		y.note(name, r.Comment)
	}
	if r.Changed() {
		y.result = y.With(name, r.Changes)
	}
}

func (t *tree) apply(dry bool) result {
	x := t.model.withMode(t.model.dirMode)
	if missing := x.missing(); missing != "" && !dry {
		return say(failed, "%s", missing)
	} else if !path.IsAbs(t.dir) {
		return say(failed, notAbsolute, t.Name)
	}
	files, folders, found := t.list()
	if !found {
		return say(failed, "Recurse failed: %v", errNoSource)
	} else if exists(t.dir) && !system.IsDir(t.dir) {
		return say(failed, "The path %s exists and is not a directory", t.Name)
	} else if !dry {
		must(x.makeFolders(t.dir))
	}
	var root *os.Root
	if t.clean && system.IsDir(t.dir) {
		root = openRoot(t.dir)
		defer root.Close()
	}
	y, k := &tally{notes: new(py.Dict)}, kept{}
	// makeWay removes what is of the wrong kind, and reports whether the work on the name can go on.
	makeWay := func(name, plan, deed string) bool {
		if dry {
			y.add(name, say(pending, plan, name))
		} else {
			must(root.RemoveAll(strings.TrimPrefix(name, t.dir+"/")))
			y.add(name, result{}.With("diff", deed))
		}
		return !dry
	}
	for _, name := range folders {
		if k.add(name); !t.clean || !exists(name) || system.IsDir(name) || makeWay(name, "Replacing %s with a directory", "Replaced file with a directory") {
			y.add(name, folder{args: t.args, access: x, name: name, makeDirs: true}.apply(dry))
		}
	}
	for _, name := range keysOf(files) {
		must(t.Run.Ctx.Err())
		if k.add(name); !t.clean || !t.model.replace || !system.IsDir(name) || makeWay(name, "Replacing directory %s with a file", "Replaced directory with a new file") {
			y.add(name, t.file(name, files[name]).apply(dry))
		}
	}
	if root != nil {
		maps.Copy(k, required(t.args, t.dir))
		if removed := clean(root, t.dir, k, t.exclude, dry); removed != nil && dry {
			y.add("removed", say(pending, "%s", strings.Join(removed, "\n")))
		} else if removed != nil {
			y.result = y.With("removed", py.Texts(removed))
		}
	}
	var sections []string
	for name, text := range y.notes.All() {
		sections = append(sections, "\n#### "+py.Str(name)+" ####\n"+py.Str(text))
	}
	if y.Comment = cmp.Or(strings.TrimSpace(strings.Join(sections, "\n")), "Recursively updated "+t.Name); !y.Changed() && y.Status == succeeded {
		y.Comment = "The directory " + t.Name + " is in the correct state"
	}
	return y.result
}

// Package compile turns SLS files into an ordered list of states, as Salt 3008 does.
//
// The merged files are what Salt calls high data: a dict of ids, each with a list of arguments for each
// state module. One state with its arguments is a [Chunk], and Salt calls the list of them the lowstate.
//
// Work on the data panics as package py does, so callers use py.Try. What Salt reports as an error is returned in
// its words. Data that is so malformed that Salt would raise an exception is declined.
package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
)

// The keys that the compiler adds to high data.
const (
	keySLS      = "__sls__"
	keyEnv      = "__env__"
	keyIncluded = "__sls_included_from__"
	keyExtend   = "__extend__"
	keyExclude  = "__exclude__"
)

// maxIncludeDepth is far beyond what Python's stack allows Salt.
const maxIncludeDepth = 1000

// Files are those of all environments, as one minion sees them. The methods panic with a *py.Error if the master fails.
type Files interface {
	// Envs lists the environments, base first.
	Envs() []string
	// Names returns the sorted SLS names of an environment.
	Names(env string) []string
	// Render returns the data of a file. Its error is one that Salt has too.
	Render(env, path, sls string) (data py.Value, found bool, err error)
	// Match reports whether a target of a top file selects the minion.
	Match(t target.Target) bool
}

// Tree gathers high data.
type Tree struct {
	Files
	// AutoOrder numbers the states in the order of the files.
	AutoOrder bool
	Errors    []string

	matches  *py.Dict
	rendered map[[2]string]bool
	numbered int64
}

func (t *Tree) fail(format string, args ...any) {
	t.Errors = append(t.Errors, fmt.Sprintf(format, args...))
}

func malformed(format string, args ...any) *py.Error {
	return py.Decline("malformed data (%s)", fmt.Sprintf(format, args...))
}

func isOwn(key py.Value) bool {
	name, _ := key.(string)
	return strings.HasPrefix(name, "__")
}

func listOf(v py.Value, what string) *py.List {
	list, ok := v.(*py.List)
	if !ok {
		panic(malformed("%s is not a list", what))
	}
	return list
}

// listIn returns the list under a key, which it adds if there is none.
func listIn(d *py.Dict, key py.Value) *py.List {
	if !d.Has(key) {
		d.Set(key, py.NewList())
	}
	return listOf(d.Get(key), py.Str(key))
}

func add(list *py.List, items ...py.Value) {
	py.CheckItems(len(list.Items) + len(items))
	list.Items = append(list.Items, items...)
}

// first returns the first entry of a dict.
func first(d *py.Dict) (key, value py.Value) {
	for key, value := range d.All() {
		return key, value
	}
	panic(malformed("an empty map stands where an entry is needed"))
}

func (t *Tree) hasEnv(env string) bool { return env == "base" || slices.Contains(t.Envs(), env) }

// glob returns the SLS names that a pattern finds.
func (t *Tree) glob(env, pattern string) (found []string) {
	names := t.Names(env)
	if match.IsLiteral(pattern) {
		if _, ok := slices.BinarySearch(names, pattern); ok {
			return []string{pattern}
		}
		return nil
	}
	for _, name := range names {
		if match.Glob(pattern, name) {
			found = append(found, name)
		}
	}
	return found
}

// find renders name.sls, or else name/init.sls. The path is empty if there is neither.
func (t *Tree) find(env, name, as string) (data py.Value, path string, err error) {
	for _, ending := range []string{".sls", "/init.sls"} {
		path = strings.ReplaceAll(name, ".", "/") + ending
		if data, found, err := t.Render(env, path, as); found {
			return data, path, err
		}
	}
	return nil, "", nil
}

// High renders the SLS files that matches lists for each environment, with all that they include.
func (t *Tree) High(matches *py.Dict) *py.Dict {
	t.matches, t.rendered = matches, map[[2]string]bool{}
	high := new(py.Dict)
	for key, patterns := range matches.All() {
		env := py.NeedText(key)
		for _, item := range listOf(patterns, env).Items {
			pattern := py.NeedText(item)
			var names []string
			if t.hasEnv(env) {
				names = t.glob(env, pattern)
			} else if t.hasEnv("__env__") {
				panic(py.Decline("the dynamic environment __env__"))
			} else {
				t.fail("No matching salt environment for environment '%s' found", env)
			}
			if names == nil {
				names = []string{pattern}
			}
			for _, name := range names {
				if !t.rendered[[2]string{env, name}] {
					t.merge(high, t.render(env, name, pattern, 0))
				}
			}
		}
	}
	if high.Has(keyExtend) {
		unique, seen := py.NewList(), py.Bag{}
		for _, ext := range listIn(high, keyExtend).Items {
			for id, body := range py.NeedDict(ext).All() {
				if seen.Add(py.NewTuple(id, body)) {
					add(unique, py.NewDict(id, body))
				}
			}
		}
		high.Set(keyExtend, unique)
	}
	return high
}

func (t *Tree) render(env, name, asked string, depth int) *py.Dict {
	if depth > maxIncludeDepth {
		panic(py.Exceed("includes nest more than %d deep", maxIncludeDepth))
	}
	data, path, err := t.find(env, name, name)
	switch {
	case path == "" && name == asked:
		t.fail("No matching sls found for '%s' in env '%s'", name, env)
	case path == "":
		t.fail("Specified SLS %s in saltenv %s is not available on the salt master or through a configured fileserver", name, env)
	case err != nil:
		t.fail("Rendering SLS '%s:%s' failed: %v", env, name, err)
	}
	t.rendered[[2]string{env, name}] = path != ""
	if !py.Truthy(data) {
		return new(py.Dict)
	}
	file, ok := data.(*py.Dict)
	if !ok {
		t.fail("SLS %s does not render to a dictionary", name)
		return new(py.Dict)
	}
	includes := py.NewList()
	if list, ok := file.Get("include").(*py.List); ok {
		includes = list
		file.Delete("include")
	} else if file.Has("include") {
		t.fail("Include Declaration in SLS %s is not formed as a list", name)
	}
	t.takeExtend(file, env, name)
	if list, ok := file.Delete("exclude"); ok {
		add(listIn(file, keyExclude), listOf(list, "exclude in "+name).Items...)
	}
	t.normalize(file, env, name)
	for _, item := range includes.Items {
		itemEnv, names := t.resolve(item, env, name, strings.HasSuffix(path, "/init.sls"))
		for _, included := range names {
			if t.rendered[[2]string{itemEnv, included}] {
				continue
			}
			inner := t.render(itemEnv, included, asked, depth+1)
			for id, body := range inner.All() {
				if body, ok := body.(*py.Dict); ok && !isOwn(id) {
					add(listIn(body, keyIncluded), name)
				}
			}
			t.merge(file, inner)
		}
	}
	t.number(file)
	return file
}

// resolve returns the SLS names that one item of an include stands for.
func (t *Tree) resolve(item py.Value, env, name string, isInit bool) (itemEnv string, names []string) {
	itemEnv = env
	if d, ok := item.(*py.Dict); ok && d.Len() == 1 {
		key, value := first(d)
		itemEnv, item = py.NeedText(key), value
	}
	pattern, ok := item.(string)
	if !ok {
		panic(malformed("an include of %s is not a name", name))
	}
	if !t.hasEnv(itemEnv) {
		if t.hasEnv("__env__") {
			panic(py.Decline("the dynamic environment __env__"))
		}
		t.fail("Nonexistent saltenv '%s' found in include of '%s' within SLS '%s:%s'", itemEnv, pattern, env, name)
		return "", nil
	}
	if rest := strings.TrimLeft(pattern, "."); rest != pattern {
		parts, levels := strings.Split(name, "."), len(pattern)-len(rest)
		if isInit {
			parts = append(parts, "init")
		}
		if levels > len(parts) {
			t.fail("Attempted relative include of '%s' within SLS '%s:%s' goes beyond top level package ", pattern, env, name)
			return "", nil
		}
		pattern = strings.Join(append(parts[:len(parts)-levels], rest), ".")
	}
	if !t.matches.Has(itemEnv) && t.glob(itemEnv, pattern) == nil {
		t.fail("Unknown include: Specified SLS %s: %s is not available on the salt master in saltenv(s): %[1]s ", itemEnv, pattern)
		return "", nil
	}
	// Salt expands a glob in the including file's environment, even if it names another.
	if names = t.glob(env, pattern); names == nil {
		names = []string{pattern}
	}
	return itemEnv, names
}

func (t *Tree) takeExtend(file *py.Dict, env, name string) {
	value, found := file.Delete("extend")
	ext, ok := value.(*py.Dict)
	if !ok {
		if found {
			t.fail("Extension value in SLS '%s' is not a dictionary", name)
		}
		return
	}
	for id, value := range ext.All() {
		body, ok := value.(*py.Dict)
		if !ok {
			t.fail("Extension name '%s' in SLS '%s' is not a dictionary", py.Str(id), name)
			continue
		}
		stamp(body, env, name)
		splitFunctions(body, nil)
	}
	add(listIn(file, keyExtend), ext)
}

func stamp(body *py.Dict, env, name string) {
	if !body.Has(keySLS) {
		body.Set(keySLS, name)
	}
	if !body.Has(keyEnv) {
		body.Set(keyEnv, env)
	}
}

// splitFunctions turns "file.managed: [...]" into "file: [..., managed]". Unless doubled is nil, it gets a module's second use.
func splitFunctions(body *py.Dict, doubled func()) {
	var seen []string
	for _, key := range body.Keys() {
		args, ok := body.Get(key).(*py.List)
		if !ok || strings.HasPrefix(py.NeedText(key), "_") {
			continue
		}
		parts := strings.Split(py.NeedText(key), ".")
		if len(parts) > 1 && doubled != nil && slices.Contains(seen, parts[0]) {
			doubled()
			continue
		}
		if seen = append(seen, parts[0]); len(parts) > 1 {
			body.Delete(key)
			body.Set(parts[0], args)
			add(args, parts[1])
		}
	}
}

func (t *Tree) normalize(file *py.Dict, env, name string) {
	for id, value := range file.All() {
		short, _ := value.(string)
		if body, ok := value.(*py.Dict); ok {
			splitFunctions(body, func() {
				t.fail("ID '%s' in SLS '%s' contains multiple state declarations of the same type", py.Str(id), name)
			})
			stamp(body, env, name)
		} else if parts := strings.Split(short, "."); len(parts) > 1 {
			file.Set(id, py.NewDict(keySLS, name, keyEnv, env, parts[0], py.NewList(parts[1])))
		} else if id != keyExtend && id != keyExclude {
			t.fail("ID %s in SLS %s is not a dictionary", py.Str(id), name)
		}
	}
}

// number gives an order to each state that has none.
func (t *Tree) number(file *py.Dict) {
	const start = 10000
	for _, value := range file.All() {
		body, ok := value.(*py.Dict)
		if !ok || !t.AutoOrder {
			continue
		}
		for module, value := range body.All() {
			args, ok := value.(*py.List)
			if ok && !strings.HasPrefix(py.Str(module), "_") && !slices.ContainsFunc(args.Items, func(arg py.Value) bool { return keyOf(arg) == "order" }) {
				add(args, py.NewDict("order", start+t.numbered))
				t.numbered++
			}
		}
	}
}

// keyOf returns the name of an argument, or "" for what is none.
func keyOf(arg py.Value) string {
	if d, ok := arg.(*py.Dict); ok && d.Len() > 0 {
		key, _ := first(d)
		return py.Str(key)
	}
	return ""
}

func (t *Tree) merge(into, file *py.Dict) {
	for _, key := range []string{keyExtend, keyExclude} {
		if list, ok := file.Delete(key); ok {
			add(listIn(into, key), listOf(list, key).Items...)
		}
	}
	for id, body := range file.All() {
		if old, ok := into.Lookup(id); ok && !py.Equal(old, body) {
			a, b := py.NeedDict(old), py.NeedDict(body)
			t.fail("Detected conflicting IDs, SLS IDs need to be globally unique.\n    The conflicting ID is '%s' and is found in SLS '%s:%s' and SLS '%s:%s'",
				py.Str(id), py.Str(a.Get(keyEnv)), py.Str(a.Get(keySLS)), py.Str(b.Get(keyEnv)), py.Str(b.Get(keySLS)))
		}
		into.Set(id, body)
	}
}

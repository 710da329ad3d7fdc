package library

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
)

// folder is file.directory, and each folder of file.recurse.
type folder struct {
	*args
	access
	name            string
	fileMode        mode
	makeDirs, clean bool
	// recurse names what is enforced below it.
	recurse []string
	exclude patterns
}

func directory(a *args) step {
	d := folder{
		args: a, access: readAccess(a, "dir_mode"), name: a.Name, fileMode: readMode(a, "file_mode"),
		makeDirs: a.Flag("makedirs", false), clean: a.Flag("clean", false), exclude: readPatterns(a, "exclude_pat"),
	}
	if d.name != "/" {
		d.name = strings.TrimSuffix(d.name, "/")
	}
	d.mode = cmp.Or(d.mode, readMode(a, "mode"))
	d.fileMode = cmp.Or(d.fileMode, d.mode)
	for name, value := range map[string]bool{"force": false, "follow_symlinks": false, "children_only": false, "allow_symlink": true} {
		a.Only(name, value)
	}
	if py.Truthy(a.Value("recurse")) {
		d.recurse = a.Texts("recurse")
	}
	isKnown := func(word string) bool {
		return slices.Contains([]string{"mode", "ignore_files", "silent"}, word) || word == "user" && d.user != nil || word == "group" && d.group != nil ||
			word == "ignore_dirs" && !d.covers("ignore_files")
	}
	if d.recurse != nil && (a.List("recurse") == nil || slices.ContainsFunc(d.recurse, func(word string) bool { return !isKnown(word) })) {
		a.Refuse("recurse", "a list of mode, silent, ignore_files or ignore_dirs, and user and group if those are given")
	}
	if d.clean && d.name != path.Clean(d.name) {
		a.Refuse("name", "a tidy path, where clean is set")
	}
	return step{Apply: d.apply}
}

func (d folder) covers(word string) bool { return slices.Contains(d.recurse, word) }

// covered leaves out what a recurse does not name.
func (d folder) covered() folder {
	if d.recurse == nil {
		return d
	}
	if !d.covers("user") {
		d.user = nil
	}
	if !d.covers("group") {
		d.group = nil
	}
	if !d.covers("mode") {
		d.mode, d.fileMode = "", ""
	}
	return d
}

// below yields what recurse covers, each with what it should have.
func (d folder) below(root *os.Root, yield func(name string, x access)) {
	d = d.covered()
	x := d.access
	walk(root, func(name string, entry fs.DirEntry) bool {
		if isDir := entry.IsDir() || entry.Type() == fs.ModeSymlink && system.IsDir(path.Join(d.name, name)); isDir && !d.covers("ignore_dirs") {
			yield(name, x)
		} else if !isDir && !d.covers("ignore_files") {
			yield(name, x.withMode(d.fileMode))
		}
		return true
	})
}

// foresee returns the changes of a dry run, with which Salt also starts those of a real one. Root is nil for a missing folder.
func (d folder) foresee(root *os.Root) *py.Dict {
	changes := new(py.Dict)
	if !system.IsDir(d.name) {
		return py.NewDict(d.name, py.NewDict("directory", "new"))
	}
	note := func(in place, name, shown string, x access) {
		info, err := in.Lstat(name)
		if must(err); x.differences(info).Len() > 0 {
			changes.Set(shown, x.differences(info))
		}
	}
	if d.recurse != nil {
		d.below(root, func(name string, x access) { note(root, name, path.Join(d.name, name), x) })
	}
	// Here Salt looks at the folder itself only for what recurse names.
	if note(host{}, d.name, d.name, d.covered().access); d.clean {
		kept := required(d.args, d.name)
		walk(root, func(name string, _ fs.DirEntry) bool {
			if full := path.Join(d.name, name); !kept.mentions(full) && !d.exclude.match(name) {
				changes.Set(full, py.NewDict("removed", "Removed due to clean"))
			}
			return true
		})
	}
	return changes
}

func (d folder) apply(dry bool) result {
	switch missing := d.missing(); {
	case missing != "" && !dry:
		return say(failed, "%s", missing)
	case !path.IsAbs(d.name):
		return say(failed, notAbsolute, d.name)
	case isFile(d.name):
		return say(failed, "Specified location %s exists and is a file", d.name)
	}
	var root *os.Root
	if (d.recurse != nil || d.clean) && system.IsDir(d.name) {
		root = openRoot(d.name)
		defer root.Close()
	}
	r := result{Changes: d.foresee(root)}
	switch {
	case !r.Changed():
		return say(succeeded, "The directory %s is in the correct state", d.name)
	case dry:
		var comment strings.Builder
		for name, changes := range r.Changes.All() {
			for key, value := range py.NeedDict(changes).All() {
				fmt.Fprintf(&comment, "%s: %s - %s\n", name, key, py.Str(value))
			}
		}
		r.Status, r.Comment = pending, "The following files will be changed:\n"+comment.String()
		return r
	case !d.makeDirs && !system.IsDir(parentOf(d.name)):
		r.Status, r.Comment = failed, "No directory to create "+d.name+" in"
		return r
	case !system.IsDir(d.name):
		must(d.makeFolders(d.name))
		return r
	}
	if d.enforce(host{}, d.name, &r); d.recurse != nil {
		d.below(root, func(name string, x access) { x.enforce(root, name, &r) })
	}
	if d.covers("silent") {
		r.Changes = py.NewDict("recursion", "Changes silenced")
	}
	if d.clean {
		if removed := clean(root, d.name, required(d.args, d.name), d.exclude, false); removed != nil {
			r.Comment = "Files cleaned from directory " + d.name
			r.Changes.Set("removed", py.Texts(removed))
		}
	}
	r.Comment = cmp.Or(r.Comment, "Directory "+d.name+" updated")
	return r
}

package library

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

const notAbsolute = "Specified file %s is not an absolute path"

func fileStates() table {
	if runtime.GOOS == "windows" {
		return nil
	}
	all := table{}
	for name, prepare := range map[string]func(*args) step{"managed": managed, "directory": directory, "absent": absent, "symlink": symlink, "recurse": recurse} {
		all["file."+name] = engine.Definition{Prepare: func(a *args) step {
			if a.Name == "" || a.Name[0] == '~' || slices.ContainsFunc(strings.Split(a.Name, "/"), func(part string) bool { return part == ".." }) {
				a.Refuse("name", "a path without ~ and ..")
			}
			return prepare(a)
		}}
	}
	return all
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func isLink(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// parentOf is Python's dirname, which does not tidy a path up.
func parentOf(name string) string {
	head := name[:strings.LastIndexByte(name, '/')+1]
	if trimmed := strings.TrimRight(head, "/"); trimmed != "" {
		return trimmed
	}
	return head
}

// must ends a state with an error of the system, as an exception does in Salt.
func must(err error) {
	if err != nil {
		panic(py.Interrupt(err))
	}
}

func absent(a *args) step {
	a.RestDict() // which Salt ignores
	return step{Apply: func(dry bool) result {
		name, kind := a.Name, "File"
		switch clean := path.Clean(name); {
		case !path.IsAbs(name):
			return say(failed, notAbsolute, name)
		case clean == "/":
			return say(failed, `Refusing to make "/" absent`)
		case isFile(name) || isLink(name):
		case !system.IsDir(name):
			return say(succeeded, "File %s is not present", name)
		case isLink(clean): // with a slash at its end, where Salt would empty the folder that it leads to
			return say(failed, "Failed to remove directory %s: it is a link", name)
		default:
			kind = "Directory"
		}
		if dry {
			return say(pending, "%s %s is set for removal", kind, name).With("removed", name)
		} else if err := os.RemoveAll(path.Clean(name)); err != nil {
			return say(failed, "Could not remove '%s': %v", name, err)
		}
		return say(succeeded, "Removed %s %s", strings.ToLower(kind), name).With("removed", name)
	}}
}

type link struct {
	*args
	access
	target          string
	force, makeDirs bool
}

func symlink(a *args) step {
	l := link{a, readAccess(a, "mode"), a.Text("target"), a.Flag("force", false), a.Flag("makedirs", false)}
	if l.target == "" || strings.HasSuffix(a.Name, "/") {
		a.Lack("it needs a target, and a name without a slash at its end")
	}
	for _, name := range []string{"user", "group"} {
		if _, isNumber := a.Data.Get(name).(int64); isNumber {
			a.Refuse(name, "a name")
		}
	}
	// The link is a copy, as the owner that it takes by default may change between two calls.
	return step{Apply: func(dry bool) result { return l.apply(dry) }}
}

// withOwner fills in Salt's defaults, and returns its complaints.
func (l *link) withOwner() (faults []string) {
	if l.user == nil {
		l.user = l.nameOf(users, os.Geteuid())
	}
	user, found := l.find(users, l.user)
	if l.group == nil {
		l.group = l.nameOf(groups, user.GID)
	}
	if !found {
		faults = append(faults, "User "+py.Str(l.user)+" does not exist")
	}
	if _, found := l.find(groups, l.group); !found {
		faults = append(faults, "Group "+py.Str(l.group)+" does not exist")
	}
	if !path.IsAbs(l.Name) {
		faults = append(faults, say(failed, notAbsolute, l.Name).Comment)
	}
	return faults
}

func (l link) apply(dry bool) result {
	name, parent := l.Name, parentOf(l.Name)
	if faults := l.withOwner(); len(faults) > 1 {
		return say(failed, "%s.", strings.Join(faults, ". "))
	} else if faults != nil {
		return say(failed, "%s", faults[0])
	}
	owner, hasParent := py.Str(l.user)+":"+py.Str(l.group), system.IsDir(parent)
	if dry {
		r := l.foresee(owner)
		if !hasParent && l.makeDirs {
			r.Comment += "\n" + parent + " will be created"
		} else if !hasParent {
			r.Comment += "\nDirectory " + parent + " for symlink is not present"
		}
		return r
	} else if !hasParent && !l.makeDirs {
		return say(failed, "Directory %s for symlink is not present", parent)
	}
	must(l.makeFolders(parent))
	uid, gid := l.ids()
	switch old, err := os.Readlink(name); {
	case err == nil && path.Clean(old) == path.Clean(l.target) && l.ownerOf(name) == owner:
		return say(succeeded, "Symlink %s is present and owned by %s", name, owner)
	case err == nil && path.Clean(old) == path.Clean(l.target):
		if os.Lchown(name, uid, gid) != nil {
			return say(failed, "Failed to set ownership of symlink %s to %s", name, owner)
		}
		return say(succeeded, "Set ownership of symlink %s to %s", name, owner).With("ownership", owner)
	case err != nil && exists(name) && !l.force:
		kind := "File system entry"
		if isFile(name) {
			kind = "File"
		} else if system.IsDir(name) {
			kind = "Directory"
		}
		return say(failed, "%s exists where the symlink %s should be", kind, name)
	}
	if err := replaceLink(name, l.target); err != nil {
		return say(failed, "Unable to create new symlink %s -> %s: %v", name, l.target, err)
	}
	r := say(succeeded, "Created new symlink %s -> %s", name, l.target).With("new", name)
	if l.ownerOf(name) != owner && os.Lchown(name, uid, gid) != nil {
		r.Status, r.Comment = failed, r.Comment+", but was unable to set ownership to "+owner
	}
	return r
}

// replaceLink leaves no moment without the name. Like Salt it does not replace a folder.
func replaceLink(name, target string) error {
	if !isLink(name) && system.IsDir(name) {
		return errors.New("[Errno 21] Is a directory: " + py.Repr(name))
	}
	temp := atomicfile.TempName(filepath.Dir(name))
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	defer os.Remove(temp)
	return os.Rename(temp, name)
}

func (l link) ownerOf(name string) string {
	info, err := os.Lstat(name)
	must(err)
	uid, gid := idsOf(info)
	return py.Str(l.nameOf(users, uid)) + ":" + py.Str(l.nameOf(groups, gid))
}

func (l link) foresee(owner string) result {
	switch old, err := os.Readlink(l.Name); {
	case err != nil && !exists(l.Name):
		return say(pending, "Symlink %s to %s is set for creation", l.Name, l.target).With("new", l.Name)
	case err != nil && l.force:
		return say(pending, "The file or directory %s is set for removal to make way for a new symlink targeting %s", l.Name, l.target)
	case err != nil:
		return say(failed, "File or directory exists where the symlink %s should be. Did you mean to use force?", l.Name)
	case old != l.target:
		return say(pending, "Link %s target is set to be changed to %s", l.Name, l.target).With("change", l.Name)
	}
	if now := l.ownerOf(l.Name); now != owner {
		return say(pending, "The symlink %s is present, but the ownership of the symlink would be changed from %s to %s", l.Name, now, owner).With("ownership", now)
	}
	return say(succeeded, "The symlink %s is present", l.Name)
}

package library

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

const (
	hiddenDiff   = "<show_changes=False>"
	correctFile  = "File %s is in the correct state"
	noParent     = "Parent directory not present"
	unmanageable = "Unable to manage file: %v"
)

// managedFile is file.managed, and each file of file.recurse.
type managedFile struct {
	origin
	access
	name                                   string
	dirMode                                mode
	makeDirs, replace, create, showChanges bool
	// checkCmd judges a new content before it takes its place, in a file that ends in checkExt.
	checkCmd, checkExt string
	checkOptions       *py.Dict
}

// readManaged reads the arguments that file.recurse has too.
func readManaged(a *args, modeName string) managedFile {
	f := managedFile{
		origin: origin{args: a}, access: readAccess(a, modeName), dirMode: readMode(a, "dir_mode"), makeDirs: a.Flag("makedirs", false),
		replace: a.Flag("replace", true), create: a.Flag("create", true), showChanges: a.Flag("show_changes", true),
	}
	a.Value("keep_source") // no copy of a source is kept
	a.Only("follow_symlinks", true)
	a.Only("backup", false)
	for _, name := range []string{"backup_mode", "obfuscate_templates"} {
		if optionIsSet(a, name) {
			a.Lack("the option %s is not supported", name)
		}
	}
	f.readTemplate()
	return f
}

// option is the key under which a run keeps whether one is set.
type option string

// optionIsSet also looks into the grains and the pillar, as Salt's config.option does.
func optionIsSet(a *args, name string) bool {
	known := engine.Shared[*bool](a.Run, option(name))
	if *known == nil {
		value, _ := a.Run.Parts.Setting(a.Run.Ctx, name) // it fails only for one that is not set
		*known = new(value.Truthy())
	}
	return **known
}

func (f *managedFile) setName(name string) {
	if f.name = name; f.vars != nil {
		f.own = py.NewDict("name", name, "user", f.user, "group", f.group, "mode", f.mode.value(), "attrs", nil)
	}
}

func managed(a *args) step {
	f := readManaged(a, "mode")
	f.setName(a.Name)
	f.readSources()
	complaint, given := f.readText(), 0
	for _, name := range []string{"contents", "contents_pillar"} {
		if a.Data.Get(name) != nil {
			given++
		}
	}
	if given > 0 && f.sources != nil {
		complaint = "'source' cannot be used in combination with 'contents', 'contents_pillar', or 'contents_grains'"
	} else if given > 1 {
		complaint = "Only one of 'contents', 'contents_pillar', and 'contents_grains' is permitted"
	}
	if f.checkCmd, f.checkExt = a.Text("check_cmd"), a.Text("tmp_ext"); f.checkCmd != "" {
		f.checkOptions = a.CommandOptions()
		f.checkOptions.Delete("python_shell")
	}
	if strings.HasSuffix(a.Name, "/") {
		a.Refuse("name", "a path without a slash at its end")
	}
	if complaint != "" {
		return step{Apply: always(say(failed, "%s", complaint)), OwnCheckCmd: true}
	}
	return step{Apply: f.apply, Check: f.rehearse, OwnCheckCmd: true}
}

func (f *managedFile) apply(dry bool) result {
	old, err := os.Stat(f.name)
	switch missing := f.missing(); {
	case !f.create && !isFile(f.name):
		return say(succeeded, "File %s is not present and is not set for creation", f.name)
	case missing != "" && !dry:
		return say(failed, "%s", missing)
	case !path.IsAbs(f.name):
		return say(failed, notAbsolute, f.name)
	case err == nil && old.IsDir():
		return say(failed, "Specified target %s is a directory", f.name)
	case err == nil && !old.Mode().IsRegular(), err != nil && isLink(f.name):
		return say(failed, unmanageable, f.name+" is neither a regular file nor a link to one")
	case err == nil && (!f.replace || f.sources == nil && f.text == nil || f.sum.Sum != "" && (&content{sum: f.sum}).isIn(f.name)):
		return f.keepContent(old, dry)
	}
	c, err := f.get()
	if _, isWhole := errors.AsType[refusal](err); isWhole && dry {
		return say(failed, "%v", err)
	} else if err != nil {
		return say(failed, unmanageable, err)
	}
	var r result
	switch {
	case dry:
		r, err = f.foresee(old, c)
	case old == nil:
		r, err = f.add(c)
	default:
		r, err = f.update(old, c)
	}
	if m, ok := errors.AsType[mismatch](err); ok && old == nil {
		return say(failed, "%s", m.about(f.name))
	} else if ok {
		return say(failed, "%s. If the 'source_hash' value refers to a remote file with multiple possible matches, then it may be necessary to set 'source_hash_name'.", m.about(f.sources[0]))
	} else if err != nil {
		return say(failed, unmanageable, err)
	}
	return r
}

// real returns the path of the file that the name leads to.
func (f *managedFile) real() string {
	if !isLink(f.name) {
		return f.name
	}
	name, err := filepath.EvalSymlinks(f.name)
	must(err)
	return name
}

func (f *managedFile) keepContent(old fs.FileInfo, dry bool) (r result) {
	if !dry {
		if f.enforce(host{}, f.real(), &r); !r.Changed() && r.Status == succeeded {
			r.Comment = "File " + f.name + " exists with proper permissions. No changes made."
		}
		return r
	}
	r = result{Comment: "File " + f.name + " not updated", Changes: f.enforced().differences(old)}
	if r.Changes.Has("mode") {
		r.Comment = fmt.Sprintf("File %s will be updated with permissions %s from its current state of %s", f.name, f.mode, modeOf(old))
	}
	if r.Changed() {
		r.Status = pending
	}
	return r
}

// write returns a private draft with the content, if there is one.
func write(dir string, c *content) (*draft, error) {
	d, err := newDraft(dir, 0o600)
	if err == nil && c != nil {
		if err = c.write(d); err != nil {
			d.discard()
		}
	}
	return d, err
}

func (f *managedFile) diff(d *draft) string {
	if !f.showChanges {
		return hiddenDiff
	}
	old, err := os.Open(f.name)
	must(err)
	defer old.Close()
	return describeChange(old, d.reader())
}

func (f *managedFile) foresee(old fs.FileInfo, c *content) (result, error) {
	r := say(pending, "The file %s is set to be changed\nNote: No changes made, actual changes may\nbe different due to other states.", f.name)
	if old == nil {
		return r.With("newfile", f.name), nil
	} else if differs := !c.isIn(f.name); differs && !f.showChanges {
		r = r.With("diff", hiddenDiff)
	} else if differs {
		d, err := write(os.TempDir(), c)
		if err != nil {
			return r, err
		}
		defer d.discard()
		r = r.With("diff", f.diff(d))
	}
	for key, value := range f.differences(old).All() {
		r = r.With(py.Str(key), value)
	}
	if !r.Changed() {
		r = say(succeeded, "The file %s is in the correct state", f.name)
	}
	return r, nil
}

func (f *managedFile) update(old fs.FileInfo, c *content) (r result, _ error) {
	name, x := f.real(), f.enforced()
	if c.isIn(name) {
		if f.checkCmd != "" && x.differences(old).Len() > 0 {
			current, err := os.Open(name)
			must(err)
			defer current.Close()
			if r, ok := f.judge(current); !ok {
				return r, nil
			}
		}
		x.enforce(host{}, name, &r)
	} else {
		d, err := write(filepath.Dir(name), c)
		if err != nil {
			return r, err
		}
		defer d.discard()
		if r, ok := f.judge(d.reader()); !ok {
			return r, nil
		}
		r = r.With("diff", f.diff(d))
		r.Changes.Update(x.differences(old))
		uid, gid := x.ids()
		oldUID, oldGID := idsOf(old)
		if err := d.commit(f.Run.Ctx, name, orElse(uid, oldUID), orElse(gid, oldGID), cmp.Or(f.mode, modeOf(old)).bits()); err != nil {
			return r, err
		}
	}
	if r.Changed() {
		r.Comment = "File " + f.name + " updated"
	} else if r.Status == succeeded {
		r.Comment = fmt.Sprintf(correctFile, f.name)
	}
	return r, nil
}

func orElse(id, old int) int {
	if id < 0 {
		return old
	}
	return id
}

// folderMode is dir_mode, or else the file's with the right to search for all who have any.
func (f *managedFile) folderMode() mode {
	if f.dirMode != "" || f.mode == "" {
		return f.dirMode
	}
	digits := []byte("0" + f.mode[1:])
	for i, digit := range digits {
		if digit != '0' {
			digits[i] |= 1
		}
	}
	return mode(digits)
}

func (f *managedFile) add(c *content) (r result, _ error) {
	parent, x := path.Dir(f.name), f.enforced()
	// No folder is made for a content that does not arrive or is rejected.
	dir := parent
	for !system.IsDir(dir) {
		dir = path.Dir(dir)
	}
	if dir != parent && !f.makeDirs && f.checkCmd == "" {
		return say(failed, noParent), nil
	}
	d, err := write(dir, c)
	if err != nil {
		return r, err
	}
	defer d.discard()
	if r, ok := f.judge(d.reader()); !ok {
		return r, nil
	} else if dir != parent && !f.makeDirs {
		return say(failed, noParent), nil
	}
	if early := d; dir != parent {
		if err := x.withMode(f.folderMode()).makeFolders(parent); err != nil {
			return r, err
		} else if d, err = write(parent, &content{write: func(w io.Writer) error { _, err := io.Copy(w, early.reader()); return err }}); err != nil {
			return r, err
		}
		defer d.discard()
	}
	info, err := d.Stat()
	if err != nil {
		return r, err
	}
	final := cmp.Or(f.mode, defaultMode(parent))
	if r = say(succeeded, "File %s updated", f.name).With("diff", "New file"); c == nil {
		r = say(succeeded, "Empty file").With("new", "file "+f.name+" created")
	}
	// Salt starts with a private file, unless it has neither a source nor a mode.
	if r.Changes.Update(x.withMode("").differences(info)); final != "0600" && (f.mode != "" || f.sources != nil) {
		r.Changes.Set("mode", string(final))
	}
	uid, gid := x.ids()
	return r, d.commit(f.Run.Ctx, f.name, uid, gid, final.bits())
}

// defaultMode is what the umask leaves of a new file's in a folder.
func defaultMode(dir string) mode {
	d, err := newDraft(dir, 0o666)
	must(err)
	defer d.discard()
	info, err := d.Stat()
	must(err)
	return modeOf(info)
}

// judge shows a private copy of a content to check_cmd. The result counts if that rejects it.
func (f *managedFile) judge(content io.Reader) (_ result, ok bool) {
	if f.checkCmd == "" {
		return result{}, true
	}
	temp, err := os.CreateTemp("", "__salt.tmp.*"+f.checkExt)
	must(err)
	defer os.Remove(temp.Name())
	_, err = io.Copy(temp, content)
	must(cmp.Or(err, temp.Close()))
	done := py.NeedDict(f.Run.Must(engine.RunAll, py.Args{Pos: []py.Value{f.checkCmd + " " + temp.Name()}, Named: f.checkOptions}))
	r := result{Status: failed, Comment: "check_cmd execution failed", SkipWatch: true}
	for _, stream := range []string{"stdout", "stderr"} {
		if py.Truthy(done.Get(stream)) {
			r.Comment += "\n" + py.Str(done.Get(stream))
		}
	}
	return r, !py.Truthy(done.Get("retcode"))
}

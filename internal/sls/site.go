package sls

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// Site has the parts of Salt that a site's own Python may replace, or that its options turn off.
type Site struct {
	// causes has a file or an option for a kind, such as "modules", and a name. An empty name stands for all.
	causes map[[2]string]string
}

// Replaces returns the file or the option that takes the place of a plug-in, or "". A nil Site has none.
func (s *Site) Replaces(kind, name string) string {
	if s == nil {
		return ""
	} else if cause := s.causes[[2]string{kind, name}]; cause != "" {
		return cause
	}
	return s.causes[[2]string{kind, ""}]
}

func (s *Site) decline(kind, name string) {
	if cause := s.Replaces(kind, name); cause != "" {
		panic(py.Decline("what %s makes of Salt's %s", cause, strings.TrimSpace(kind+" "+name)))
	}
}

// SiteFinder looks into the folders from which Salt loads a site's Python. It is safe for concurrent use.
type SiteFinder struct {
	folders [][2]string // the kind, and the path
	options map[[2]string]string
	found   filecache.Tree[*Site]
}

// NewSiteFinder takes Salt's options, and the folder that extension_modules stands for.
func NewSiteFinder(options payload.Raw, extensions string) *SiteFinder {
	f := &SiteFinder{options: map[[2]string]string{}}
	for kind, option := range map[string]string{
		"modules": "module_dirs", "renderers": "render_dirs", "matchers": "matchers_dirs", "serializers": "serializers_dirs", "utils": "utils_dirs",
	} {
		dirs := append(options.Get(option).Strings(), filepath.Join(extensions, kind))
		for _, dir := range options.Get("module_dirs").Strings() {
			dirs = append(dirs, filepath.Join(dir, kind), filepath.Join(dir, "_"+kind))
		}
		for _, dir := range dirs {
			f.folders = append(f.folders, [2]string{kind, dir})
		}
		for _, option := range []string{"disable_" + kind, "whitelist_" + kind} {
			if options.Get(option).Truthy() {
				f.options[[2]string{kind, ""}] = "the option " + option
			}
		}
	}
	for name := range options.Get("providers").Fields() {
		module, _ := name.Text()
		f.options[[2]string{"modules", module}] = "the option providers"
	}
	return f
}

var (
	// ownName finds the names under which a Python module may offer itself.
	ownName   = regexp.MustCompile(`(?:__virtualname__\s*=|\breturn)\s*\(?\s*["'](\w+)["']`)
	jinjaHook = regexp.MustCompile(`\b(?:jinja_(?:filter|test|global)|Jinja(?:Filter|Test|Global))\s*\(`)
	// virtualCode finds the function that may return such a name, and the assignment that usually holds it.
	virtualCode = regexp.MustCompile(`(?m)^def __virtual__.*\n(?:(?:[ \t#].*)?\r?\n)*(?:[ \t].*)?|^.*__virtualname__\s*=.*`)
)

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// isUnusable reports whether Salt, run by the same user, could not load it either.
func isUnusable(err error) bool { return isAbsent(err) || errors.Is(err, fs.ErrPermission) }

// Find returns what the folders hold now.
func (f *SiteFinder) Find() (*Site, error) {
	return f.found.Get(func(watch *filecache.Watch) (*Site, error) {
		site := &Site{causes: map[[2]string]string{}}
		maps.Copy(site.causes, f.options)
		for _, folder := range f.folders {
			fsys := os.DirFS(folder[1])
			_, entries, err := watch.ReadDir(fsys, ".")
			for i := 0; err == nil && i < len(entries); i++ {
				err = site.note(watch, fsys, folder, entries[i].Name())
			}
			if err != nil && !isUnusable(err) {
				return nil, &fs.PathError{Op: "look for Salt's plug-ins in", Path: folder[1], Err: err}
			}
		}
		return site, nil
	})
}

func (s *Site) note(watch *filecache.Watch, fsys fs.FS, folder [2]string, file string) error {
	kind, cause := folder[0], filepath.Join(folder[1], file)
	name, _, _ := strings.Cut(file, ".")
	if name == "" || name[0] == '_' {
		return nil
	}
	s.causes[[2]string{kind, name}] = cause
	if name == file {
		file = path.Join(file, "__init__.py")
	}
	if _, err := watch.Stat(fsys, file); isAbsent(err) || path.Ext(file) != ".py" {
		return nil
	}
	code, err := fs.ReadFile(fsys, file)
	if isUnusable(err) {
		return nil
	}
	for _, part := range virtualCode.FindAll(code, -1) {
		for _, m := range ownName.FindAllSubmatch(part, -1) {
			s.causes[[2]string{kind, string(m[1])}] = cause
		}
	}
	if jinjaHook.Match(code) {
		s.causes[[2]string{"jinja", ""}] = cause
	}
	return err
}

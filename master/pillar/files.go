package pillar

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// maxIndexes bounds the folders whose names are kept, as "__env__" lets minions name any number.
const maxIndexes = 1024

// files keeps what has been read from the roots.
type files struct {
	documents filecache.Cache[string, *document]

	mu      sync.Mutex
	indexes map[string]*filecache.Tree[[]string]
}

// document is a parsed file. It is shared between requests, and never changed.
type document struct {
	path string
	data py.Value
	// err is a fault in the content, or needsSalt.
	err   error
	asTop func() (topFile, error)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) ||
		errors.Is(err, syscall.ENAMETOOLONG)
}

// read returns the file from the first of dirs that has it, or nil.
func (f *files) read(dirs []string, name string, groups target.Nodegroups) (*document, error) {
	for _, dir := range dirs {
		file := filepath.Join(dir, filepath.FromSlash(name))
		info, err := os.Stat(file)
		if isAbsent(err) || err == nil && !info.Mode().IsRegular() {
			continue
		} else if err != nil {
			return nil, err
		}
		doc, err := f.documents.Get(file, info, func() (*document, error) {
			text, err := textfile.Read(file)
			return parseDocument(file, text, groups), err
		})
		if err != nil {
			return nil, err
		}
		if reason, ok := errors.AsType[needsSalt](doc.err); ok {
			return nil, reason
		}
		return doc, nil
	}
	return nil, nil //nolint:nilnil // A missing file is often no fault.
}

func parseDocument(file string, text []byte, groups target.Nodegroups) *document {
	doc := &document{path: file}
	doc.asTop = sync.OnceValues(func() (topFile, error) { return parseTop(doc, groups) })
	has := func(mark string) bool { return bytes.Contains(text, []byte(mark)) }
	if bytes.HasPrefix(text, []byte("#!")) || has("{{") || has("{%") || has("{#") {
		doc.err = needsSalt(file + " is a template")
		return doc
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = nil // tabs alone are not YAML
	}
	var err error
	if doc.data, err = saltyaml.Parse(string(text), true); errors.Is(err, saltyaml.ErrUnsupported) {
		doc.err = needsSalt(fmt.Sprintf("%s has unusual YAML (%v)", file, err))
	} else if err != nil {
		doc.err = fmt.Errorf("%s: %w", file, err)
	} else if !py.Truthy(doc.data) {
		doc.data = new(py.Dict)
	}
	return doc
}

func (d *document) isMap() bool {
	_, ok := d.data.(*py.Dict)
	return ok
}

// ignoreRules are file_ignore_glob and file_ignore_regex. In a pillar they only
// keep patterns from finding what is in the folders that they name.
type ignoreRules struct {
	globs   []string
	regexps []*match.Regexp
	// unread says that one of the expressions is only for Salt to judge.
	unread bool
}

func readIgnoreRules(options payload.Raw) ignoreRules {
	rules := ignoreRules{globs: options.Get("file_ignore_glob").Strings()}
	if patterns := options.Get("file_ignore_regex"); patterns.Truthy() {
		for _, pattern := range patterns.Strings() {
			re, err := match.CompileSearch(pattern)
			rules.regexps, rules.unread = append(rules.regexps, re), rules.unread || err != nil
		}
	}
	return rules
}

func (r ignoreRules) hides(folder string) (bool, error) {
	if r.unread {
		return false, needsSalt("file_ignore_regex has an unusual expression")
	}
	for _, re := range r.regexps {
		if ok, err := re.TryStart(folder); ok || err != nil {
			return ok, err
		}
	}
	return slices.ContainsFunc(r.globs, func(glob string) bool { return match.Glob(glob, folder) }), nil
}

// names returns the sorted names of the SLS files in dirs.
func (f *files) names(dirs []string, ignore ignoreRules) ([]string, error) {
	key := strings.Join(dirs, "\x00")
	f.mu.Lock()
	if f.indexes[key] == nil {
		if f.indexes == nil || len(f.indexes) >= maxIndexes {
			f.indexes = map[string]*filecache.Tree[[]string]{}
		}
		f.indexes[key] = new(filecache.Tree[[]string])
	}
	index := f.indexes[key]
	f.mu.Unlock()
	return index.Get(func(watch *filecache.Watch) ([]string, error) {
		found := map[string]bool{}
		for _, dir := range dirs {
			if err := ignore.findNames(watch, os.DirFS(dir), ".", nil, found); err != nil {
				return nil, fmt.Errorf("list %s: %w", dir, err)
			}
		}
		return slices.Sorted(maps.Keys(found)), nil
	})
}

func (r ignoreRules) findNames(watch *filecache.Watch, root fs.FS, dir string, parents []fs.FileInfo, found map[string]bool) error {
	info, entries, err := watch.ReadDir(root, dir)
	if isAbsent(err) || path.Base(dir) == "lost+found" {
		return nil
	} else if err != nil {
		return err
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		return nil
	}
	for _, entry := range entries {
		name, isDir := path.Join(dir, entry.Name()), entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := watch.Stat(root, name)
			if err != nil && !isAbsent(err) {
				return err
			}
			isDir = err == nil && info.IsDir()
		}
		if isDir {
			hidden, err := r.hides(entry.Name())
			if err == nil && !hidden && entry.Name() != ".git" {
				err = r.findNames(watch, root, name, append(parents, info), found)
			}
			if err != nil {
				return err
			}
		} else if sls, ok := strings.CutSuffix(name, ".sls"); ok {
			found[strings.ReplaceAll(strings.TrimSuffix(sls, "/init"), "/", ".")] = true
		}
	}
	return nil
}

// environment is the folders of one name, during one request.
type environment struct {
	name string
	dirs []string
	// names lists its SLS files when first asked.
	names func() ([]string, error)
}

func (e *environment) matching(pattern string) ([]string, error) {
	names, err := e.names()
	if match.IsLiteral(pattern) {
		if _, ok := slices.BinarySearch(names, pattern); ok {
			return []string{pattern}, err
		}
		return nil, err
	}
	var matches []string
	for _, name := range names {
		if match.Glob(pattern, name) {
			matches = append(matches, name)
		}
	}
	return matches, err
}

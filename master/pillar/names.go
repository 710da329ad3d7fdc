package pillar

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

const (
	// maxIndexes bounds the folders whose names are kept, as "__env__" lets minions name any number.
	maxIndexes = 1024
	// maxFolderDepth ends a circle of links in a file system that cannot tell its folders apart.
	maxFolderDepth = 100
)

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
		return false, py.Decline("an expression in file_ignore_regex")
	}
	for _, re := range r.regexps {
		if ok, err := re.TryStart(folder); ok || err != nil {
			return ok, err
		}
	}
	return slices.ContainsFunc(r.globs, func(glob string) bool { return match.Glob(glob, folder) }), nil
}

// names returns the sorted names of the SLS files in some folders.
func (f *files) names(folders []folder, ignore ignoreRules) ([]string, error) {
	paths := make([]string, len(folders))
	for i, folder := range folders {
		paths[i] = folder.key("")
	}
	key := strings.Join(paths, "\x00")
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
		for _, folder := range folders {
			if err := ignore.findNames(watch, folder.fsys, ".", nil, found); err != nil {
				return nil, fmt.Errorf("list %s: %w", folder.dir, err)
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
	} else if len(parents) > maxFolderDepth {
		return fmt.Errorf("folders nest deeper than %d: %w", maxFolderDepth, fs.ErrInvalid)
	}
	for _, entry := range entries {
		name, isDir := path.Join(dir, entry.Name()), entry.IsDir()
		if !utf8.ValidString(name) {
			continue // no top file can name it
		} else if entry.Type()&fs.ModeSymlink != 0 {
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
		} else if stem, ok := strings.CutSuffix(name, ".sls"); ok {
			found[strings.ReplaceAll(strings.TrimSuffix(stem, "/init"), "/", ".")] = true
		}
	}
	return nil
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

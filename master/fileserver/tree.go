package fileserver

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/saltenv"
)

// maxName bounds the bytes of a path, as Linux does.
const maxName = 4096

// Config describes a Tree.
type Config struct {
	// Envs maps each environment to its roots. The first root that has a file wins.
	// The environment "__env__" serves all others, with that word in its folders
	// replaced by their names.
	Envs map[string][]Root
	// HashType defaults to "sha256". Minions need the same, or they fetch every file every time.
	HashType string
	// IgnoreRegexps and IgnoreGlobs hide files. As in Salt, lists apply them to
	// the path within the root, and everything else to the path with its root.
	IgnoreRegexps, IgnoreGlobs []string
	// LinkTargets are folders outside the roots that links may lead into.
	LinkTargets []string
	// SkipLinkedDirs lists a link to a folder without the folder's content.
	SkipLinkedDirs bool
	// HideLinks leaves links out of the lists.
	HideLinks bool
	// Logger, which may be nil, is told about links that are not followed.
	Logger *slog.Logger
}

// Tree is a Source of files in folders and file systems.
type Tree struct {
	config  Config
	log     *slog.Logger
	newHash func() hash.Hash
	ignore  []*match.Regexp
	allowed []string // the folders that every link may lead into
	hashes  filecache.Cache[location, string]

	successor atomic.Pointer[Tree]

	mu    sync.Mutex
	lists map[string]*filecache.Tree[*Listing]
}

// FS serves one file system as the environment base.
func FS(fsys fs.FS) *Tree {
	t, _ := NewTree(Config{Envs: map[string][]Root{"base": {{FS: fsys}}}}) // only a nil fsys fails
	return t
}

// NewTree checks the configuration. A root need not exist yet.
func NewTree(config Config) (*Tree, error) {
	config.HashType = cmp.Or(config.HashType, "sha256")
	t := &Tree{config: config, log: logs.Limited(config.Logger), allowed: slices.Clone(config.LinkTargets)}
	var err error
	if t.newHash, err = hashtype.Lookup(config.HashType); err != nil {
		return nil, err
	}
	for _, pattern := range config.IgnoreRegexps {
		re, err := match.CompileSearch(pattern)
		if err != nil {
			return nil, fmt.Errorf("files to ignore: %w", err)
		}
		t.ignore = append(t.ignore, re)
	}
	for env, roots := range config.Envs {
		for _, root := range roots {
			if (root.Dir == "") == (root.FS == nil) {
				return nil, fmt.Errorf("each root of environment %q needs either Dir or FS", env)
			}
			if root.Dir != "" {
				t.allowed = append(t.allowed, root.Dir)
			}
		}
	}
	return t, nil
}

// Replace has t serve what next serves from now on. It is safe while t is in use.
func (t *Tree) Replace(next *Tree) { t.successor.Store(next) }

func (t *Tree) current() *Tree { return cmp.Or(t.successor.Load(), t) }

// Envs implements Source.
func (t *Tree) Envs(context.Context) ([]string, error) {
	t = t.current()
	return slices.Sorted(maps.Keys(t.config.Envs)), nil
}

func (t *Tree) roots(env string) ([]confined, error) {
	roots, named := t.config.Envs[env]
	if !named && env != "" {
		roots = t.config.Envs[saltenv.Any]
	}
	list := make([]confined, len(roots))
	for i, root := range roots {
		if !named {
			var err error
			if root.Dir, err = saltenv.Dir(root.Dir, env); errors.Is(err, saltenv.ErrName) {
				t.log.Warn("an environment is not served", "error", err)
				return nil, nil
			} else if err != nil {
				return nil, err
			}
		}
		list[i] = confined{Root: root, allowed: t.allowed}
	}
	return list, nil
}

func (t *Tree) ignored(name string) bool {
	return slices.ContainsFunc(t.config.IgnoreGlobs, func(glob string) bool { return match.Glob(glob, name) }) ||
		slices.ContainsFunc(t.ignore, func(re *match.Regexp) bool { ok, err := re.TryStart(name); return ok || err != nil })
}

// location names a file by its root's place in an environment.
type location struct {
	env  string
	root int
	name string
}

type found struct {
	File
	root confined
	at   location
}

func (t *Tree) find(env, name string) (found, error) {
	clean := path.Clean(name)
	if len(name) <= maxName && !strings.Contains(name, "../") && !strings.ContainsRune(name, 0) && fs.ValidPath(clean) {
		roots, err := t.roots(env)
		if err != nil {
			return found{}, err
		}
		for i, root := range roots {
			info, err := root.Stat(clean)
			t.noteEscape(env, clean, err)
			if err != nil && !isAbsent(err) {
				return found{}, err
			}
			if err == nil && info.Mode().IsRegular() && !t.ignored(root.Dir+"/"+clean) && (root.FS == nil || !t.ignored(clean)) {
				return found{File{clean, info}, root, location{env, i, clean}}, nil
			}
		}
	}
	return found{}, fs.ErrNotExist
}

func (t *Tree) noteEscape(env, name string, err error) {
	if errors.Is(err, errEscapes) {
		t.log.Warn("a link leads out of the file roots and is not served; to allow it, add its target to saltwire: {link_targets: [...]}",
			"env", env, "path", name)
	}
}

// Stat implements Source.
func (t *Tree) Stat(_ context.Context, env, name string) (File, error) {
	t = t.current()
	f, err := t.find(env, name)
	return f.File, err
}

// Hash implements Source.
func (t *Tree) Hash(_ context.Context, env, name string) (Hash, error) {
	t = t.current()
	f, err := t.find(env, name)
	if err != nil {
		return Hash{}, err
	}
	sum, err := t.hashes.Get(f.at, f.Info, func() (string, error) {
		file, err := f.root.Open(f.Name)
		if err != nil {
			return "", err
		}
		defer file.Close()
		h := t.newHash()
		_, err = io.Copy(h, file)
		return hex.EncodeToString(h.Sum(nil)), err
	})
	if err != nil {
		return Hash{}, err
	}
	return Hash{t.config.HashType, sum}, nil
}

// AppendChunk implements Source. It reads straight into dst, which grows only by what the file has.
func (t *Tree) AppendChunk(_ context.Context, dst []byte, env, name string, offset int64, limit int) ([]byte, string, error) {
	t = t.current()
	if offset < 0 || limit < 0 {
		return dst, "", fmt.Errorf("%w: a negative offset or limit", fs.ErrInvalid)
	}
	f, err := t.find(env, name)
	if err != nil || offset >= f.Info.Size() {
		return dst, f.Name, err
	}
	file, err := f.root.Open(f.Name)
	if err != nil {
		return dst, "", err
	}
	defer file.Close()
	if seeker, ok := file.(io.Seeker); ok {
		_, err = seeker.Seek(offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, file, offset)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return dst, "", err
	}
	size := int(min(int64(limit), f.Info.Size()-offset))
	dst = slices.Grow(dst, size)
	n, err := io.ReadFull(file, dst[len(dst):][:size])
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) { // a file that has shrunk ends sooner
		return dst, "", fmt.Errorf("read %s: %w", f.Name, err)
	}
	return dst[:len(dst)+n], f.Name, nil
}

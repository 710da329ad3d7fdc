package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/filecache"
	"github.com/saltwire/saltwire/internal/saltenv"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/internal/textfile"
)

// folder is one of the roots of an environment.
type folder struct {
	fsys fs.FS
	// dir is its path on disk, or else the name of its environment.
	dir    string
	onDisk bool
}

func (f folder) path(name string) string { return strings.TrimSuffix(f.dir, "/") + "/" + name }

func (f folder) key(name string) string {
	if f.onDisk {
		return f.path(name)
	}
	return "\x00" + f.path(name)
}

// environment is the folders of one name, during one request.
type environment struct {
	name    string
	folders []folder
	// names lists its SLS files when first asked.
	names func() ([]string, error)
}

func (t *Tree) newEnvironment(name string, root Root) (*environment, error) {
	env := &environment{name: name}
	for _, dir := range root.Dirs {
		if root.Env == saltenv.Any {
			var err error
			if dir, err = saltenv.Dir(dir, name); err != nil {
				return nil, err
			}
		}
		env.folders = append(env.folders, folder{os.DirFS(cmp.Or(dir, ".")), dir, true})
	}
	if root.FS != nil {
		env.folders = append(env.folders, folder{root.FS, root.Env, false})
	}
	env.names = sync.OnceValues(func() ([]string, error) { return t.files.names(env.folders, t.ignore) })
	return env, nil
}

// files keeps what has been read from the roots.
type files struct {
	renderer  *sls.Renderer
	documents filecache.Cache[string, *document]

	mu      sync.Mutex
	indexes map[string]*filecache.Tree[[]string]
}

// document is a file. It is shared between requests.
type document struct {
	*sls.File
	// top is kept if it is a top file that is the same for every minion.
	top atomic.Pointer[topFile]
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG)
}

// find returns the first folder that has a file. The information is nil if none has.
func find(folders []folder, name string) (folder, fs.FileInfo, error) {
	for _, f := range folders {
		if info, err := fs.Stat(f.fsys, path.Clean(name)); err == nil && info.Mode().IsRegular() {
			return f, info, nil
		} else if err != nil && !isAbsent(err) {
			return f, nil, fmt.Errorf("in %s: %w", f.dir, err)
		}
	}
	return folder{}, nil, nil
}

// read returns the file from the first folder that has it, or nil.
func (f *files) read(folders []folder, name string) (*document, error) {
	in, info, err := find(folders, name)
	if info == nil {
		return nil, err
	}
	return f.documents.Get(in.key(name), info, func() (*document, error) {
		text, err := fs.ReadFile(in.fsys, path.Clean(name))
		if err == nil && !utf8.Valid(text) { // a byte order mark of UTF-8 stays, as it does in Salt
			text, err = textfile.Decode(text)
		}
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", in.dir, err)
		}
		return &document{File: f.renderer.File(in.path(name), string(text))}, nil
	})
}

// Open implements sls.Files.
func (c *compilation) Open(_ context.Context, env, name string) (*sls.File, error) {
	var doc *document
	var err error
	if e := c.env(env); e != nil {
		doc, err = c.files.read(e.folders, name)
	}
	if doc == nil {
		return nil, err
	}
	return doc.File, nil
}

package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/minion/internal/masters"
)

// FS is minion.Minion.FS.
func (c *Client) FS(ctx context.Context, env string) fs.FS { return tree{c, ctx, c.saltenv(env)} }

// tree is one environment. Salt tells of no sizes or times with its listings, so these cost a request.
type tree struct {
	*Client
	ctx context.Context
	env string
}

func (t tree) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	file, err := t.open(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return file, nil
}

func (t tree) open(name string) (fs.File, error) {
	file := literal(name, t.env)
	if name != "." {
		found, err := masters.Ask(t.ctx, t.Masters, message.FileHashAndStat{File: file.name()})
		if err != nil {
			return nil, err
		} else if found.Hash.Sum != "" {
			content, err := t.reader(t.ctx, file, found.Hash)
			return openFile{info{path.Base(name), found.Stat, false}, content}, err
		}
	}
	entries, err := t.list(name)
	return &openDir{info{name: path.Base(name), dir: true}, entries}, err
}

// list returns the entries of a folder, by name.
func (t tree) list(dir string) (entries []fs.DirEntry, _ error) {
	listing, prefix := message.Listing{SaltEnv: t.env}, ""
	if dir != "." {
		listing.Prefix, prefix = dir, dir+"/"
	}
	files, err := masters.Ask(t.ctx, t.Masters, message.FileList{Listing: listing})
	if err != nil {
		return nil, err
	}
	dirs, err := masters.Ask(t.ctx, t.Masters, message.DirList{Listing: listing})
	if err != nil {
		return nil, err
	}
	isDir := map[string]bool{}
	for i, name := range slices.Concat(files, dirs) {
		if rest, inside := strings.CutPrefix(name, prefix); inside && rest != "." && fs.ValidPath(rest) {
			first, _, deeper := strings.Cut(rest, "/")
			isDir[first] = deeper || i >= len(files)
		}
	}
	if len(isDir) == 0 && dir != "." && !slices.Contains(dirs, dir) {
		return nil, fs.ErrNotExist
	}
	for _, name := range slices.Sorted(maps.Keys(isDir)) {
		entries = append(entries, entry{info{name: name, dir: isDir[name]}, t, prefix + name})
	}
	return entries, nil
}

type info struct {
	name string
	stat []int64 // see [message.Found]
	dir  bool
}

func (i info) field(n int) int64 {
	if n < len(i.stat) {
		return i.stat[n]
	}
	return 0
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.field(6) }
func (i info) ModTime() time.Time { return time.Unix(i.field(8), 0) }
func (i info) IsDir() bool        { return i.dir }
func (info) Sys() any             { return nil }

func (i info) Mode() fs.FileMode {
	if i.dir {
		return fs.ModeDir | 0o555
	}
	return fs.FileMode(i.field(0)).Perm()
}

func (i info) Stat() (fs.FileInfo, error) { return i, nil }
func (info) Close() error                 { return nil }

type entry struct {
	info
	tree tree
	path string
}

func (e entry) Type() fs.FileMode { return e.Mode().Type() }

func (e entry) Info() (fs.FileInfo, error) {
	if e.dir {
		return e.info, nil
	}
	return fs.Stat(e.tree, e.path)
}

type openDir struct {
	info
	entries []fs.DirEntry
}

func (d *openDir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.name, Err: errors.New("it is a folder")}
}

func (d *openDir) ReadDir(n int) (entries []fs.DirEntry, _ error) {
	if n <= 0 {
		n = len(d.entries)
	} else if len(d.entries) == 0 {
		return nil, io.EOF
	}
	n = min(n, len(d.entries))
	entries, d.entries = d.entries[:n:n], d.entries[n:]
	return entries, nil
}

type openFile struct {
	info
	io.Reader
}

package fileserver

import (
	"context"
	"io/fs"
	"slices"
	"sort"
	"strings"

	"github.com/saltwire/saltwire/internal/filestat"
)

// Source is a master's files. It must be safe for concurrent use.
//
// The environment and the name come from a minion unchecked. An error that
// matches [fs.ErrNotExist] tells the minion that there is no such file.
type Source interface {
	// Envs returns the names of the environments.
	Envs(ctx context.Context) ([]string, error)
	Stat(ctx context.Context, env, name string) (File, error)
	Hash(ctx context.Context, env, name string) (Hash, error)
	// AppendChunk appends up to limit bytes of a file from offset on, and none at
	// its end. It also returns the file's clean name.
	AppendChunk(ctx context.Context, dst []byte, env, name string, offset int64, limit int) ([]byte, string, error)
	// List returns an empty Listing for an unknown environment. It may return the
	// same pointer while nothing changes. The caller does not change the Listing.
	List(ctx context.Context, env string) (*Listing, error)
}

// ParsePath reads the path and saltenv of a minion's request. A path may end in
// "?saltenv=name", unless it starts with "|".
func ParsePath(path, saltenv string) (env, name string) {
	if name, literal := strings.CutPrefix(path, "|"); literal {
		return saltenv, name
	}
	name, query, _ := strings.Cut(path, "?")
	query, _, _ = strings.Cut(query, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if value, ok := strings.CutPrefix(parameter, "saltenv="); ok {
			saltenv = value
		}
	}
	return saltenv, name
}

// File is a file that can be served.
type File struct {
	// Name is the clean path within the environment.
	Name string
	Info fs.FileInfo
}

// Stat returns the ten numbers of Python's os.stat, as a minion expects them.
func (f File) Stat() [10]int64 {
	const regular = 0o100000
	mode := regular | int64(f.Info.Mode().Perm())
	for i, flag := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if f.Info.Mode()&flag != 0 {
			mode |= 0o1000 << i
		}
	}
	d := filestat.DetailsOf(f.Info)
	return [10]int64{
		mode, int64(d.Inode), int64(d.Device), int64(d.Links), int64(d.UID), int64(d.GID), f.Info.Size(),
		max(0, d.Accessed.Unix()), max(0, f.Info.ModTime().Unix()), max(0, d.Changed.Unix()),
	}
}

// Hash is the digest of a file.
type Hash struct {
	// Type is a value of Salt's hash_type, and Sum is in lower-case hex.
	Type, Sum string
}

// Listing is the content of an environment. Each list is sorted by name.
type Listing struct {
	Files, Dirs, EmptyDirs []string
	// Links are also among Files or Dirs. One that is followed out of its root is only there.
	Links []Link
}

// Link is a symbolic link, with its target as it is written.
type Link struct{ Name, Target string }

// WithPrefix returns the names that start with prefix, which need not end at a slash.
func (l *Listing) WithPrefix(prefix string) *Listing {
	if prefix = strings.TrimLeft(prefix, "/"); prefix == "" {
		return l
	}
	self := func(name string) string { return name }
	return &Listing{
		Files: span(l.Files, prefix, self), Dirs: span(l.Dirs, prefix, self), EmptyDirs: span(l.EmptyDirs, prefix, self),
		Links: span(l.Links, prefix, func(link Link) string { return link.Name }),
	}
}

func span[T any](sorted []T, prefix string, name func(T) string) []T {
	rest := sorted[sort.Search(len(sorted), func(i int) bool { return name(sorted[i]) >= prefix }):]
	return slices.Clip(rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(name(rest[i]), prefix) })])
}

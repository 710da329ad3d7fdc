// Package filewire stands between a minion's requests for files and a fileserver.Source.
package filewire

import (
	"io/fs"
	"slices"
	"sort"
	"strings"

	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/master/fileserver"
)

// Stat returns the ten numbers of Python's os.stat, as a minion expects them.
func Stat(info fs.FileInfo) [10]int64 {
	const regular = 0o100000
	mode := regular | int64(info.Mode().Perm())
	for i, flag := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if info.Mode()&flag != 0 {
			mode |= 0o1000 << i
		}
	}
	d := filestat.DetailsOf(info)
	return [10]int64{
		mode, int64(d.Inode), int64(d.Device), int64(d.Links), int64(d.UID), int64(d.GID), info.Size(),
		max(0, d.Accessed.Unix()), max(0, info.ModTime().Unix()), max(0, d.Changed.Unix()),
	}
}

// WithPrefix returns the names that start with prefix, which need not end at a slash.
func WithPrefix(l *fileserver.Listing, prefix string) *fileserver.Listing {
	if prefix = strings.TrimLeft(prefix, "/"); prefix == "" {
		return l
	}
	self := func(name string) string { return name }
	return &fileserver.Listing{
		Files: span(l.Files, prefix, self), Dirs: span(l.Dirs, prefix, self), EmptyDirs: span(l.EmptyDirs, prefix, self),
		Links: span(l.Links, prefix, func(link fileserver.Link) string { return link.Name }),
	}
}

func span[T any](sorted []T, prefix string, name func(T) string) []T {
	rest := sorted[sort.Search(len(sorted), func(i int) bool { return name(sorted[i]) >= prefix }):]
	return slices.Clip(rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(name(rest[i]), prefix) })])
}

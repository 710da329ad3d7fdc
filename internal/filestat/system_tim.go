//go:build linux || openbsd

package filestat

import (
	"io/fs"
	"syscall"
	"time"
)

//nolint:unconvert // The widths differ between architectures.
func systemDetails(info fs.FileInfo) (Details, bool) {
	s, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return Details{}, false
	}
	return Details{
		Inode: uint64(s.Ino), Device: uint64(s.Dev), Links: uint64(s.Nlink), UID: s.Uid, GID: s.Gid,
		Accessed: time.Unix(s.Atim.Unix()), Changed: time.Unix(s.Ctim.Unix()),
	}, true
}

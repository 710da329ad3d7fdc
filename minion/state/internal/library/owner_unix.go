//go:build unix

package library

import (
	"io/fs"
	"syscall"
)

func idsOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

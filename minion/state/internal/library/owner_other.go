//go:build !unix

package library

import "io/fs"

func idsOf(fs.FileInfo) (uid, gid int) { return -1, -1 }

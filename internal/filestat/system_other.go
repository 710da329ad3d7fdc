//go:build !(linux || openbsd || darwin || freebsd || netbsd)

package filestat

import "io/fs"

func systemDetails(fs.FileInfo) (Details, bool) { return Details{}, false }

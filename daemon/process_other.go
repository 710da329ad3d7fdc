//go:build !unix

package daemon

import "os"

// become does nothing where a process cannot change its user.
func become(string, ...*os.File) error { return nil }

// lock does nothing where files have no advisory locks.
func lock(*os.File) error { return nil }

func openOwn(path string, flag int, mode os.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag|os.O_CREATE, mode)
}

//go:build unix

package daemon

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// lock keeps the file until it is closed or the process ends.
func lock(f *os.File) error {
	return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// become hands the files to the user, and then the process.
func become(name string, files ...*os.File) error {
	if name == "" || os.Getuid() != 0 {
		return nil
	}
	account, err := user.Lookup(name)
	if err != nil || account.Uid == "0" {
		return err
	}
	names, err := account.GroupIds()
	if err != nil {
		return err
	}
	var groups []int
	for _, text := range append(names, account.Gid, account.Uid) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		groups = append(groups, id)
	}
	gid, uid := groups[len(names)], groups[len(names)+1]
	for _, f := range files {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() { // not /dev/null
			if err := f.Chown(uid, gid); err != nil {
				return err
			}
		}
	}
	return cmp.Or(syscall.Setgroups(groups[:len(names)]), syscall.Setgid(gid), syscall.Setuid(uid), os.Setenv("HOME", account.HomeDir))
}

// openOwn opens or creates a file that root may write and give away. The folder may belong to the user
// whom the process becomes, so a link to a plain file, which that user could have laid, is refused.
func openOwn(path string, flag int, mode os.FileMode) (*os.File, error) {
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/") {
		if os.Getuid() == 0 {
			flag |= syscall.O_NOFOLLOW
		}
	}
	return os.OpenFile(path, flag|os.O_CREATE, mode)
}

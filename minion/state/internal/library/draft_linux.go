package library

import (
	"context"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/saltwire/saltwire/minion/internal/system"
)

// openNameless makes a file that has no name yet, so that nothing is left if the process dies. It returns nil where that cannot be had.
func openNameless(dir string, bits fs.FileMode) *os.File {
	if !system.IsDir("/proc/self/fd") {
		return nil
	}
	f, _ := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, bits)
	return f
}

func giveName(f *os.File, name string) error {
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(f.Fd())), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
}

// relabel gives a new file the context that an enforcing SELinux has for its path.
func relabel(ctx context.Context, name string) {
	if enforce, _ := os.ReadFile("/sys/fs/selinux/enforce"); string(enforce) == "1" {
		_, _ = system.Ask(ctx, "restorecon", name) // as in Salt, the state does not depend on it
	}
}

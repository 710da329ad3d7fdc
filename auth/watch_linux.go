package auth

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/saltwire/saltwire/internal/filestat"
)

// dirWatch tells whether a folder or a file in it has changed. It reads inotify
// in the caller's goroutine: a watcher that runs beside it could lag behind a
// key's removal, and let the next publish go out under the old fleet key.
type dirWatch struct {
	fd    int
	open  bool
	stamp filestat.Stamp
}

func (w *dirWatch) changed(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil {
		w.close()
		return true
	}
	// The stamp shows a folder that was replaced, and changes from other hosts of a network file system.
	stamp := filestat.StampOf(info)
	changed := !w.open || stamp != w.stamp
	w.stamp = stamp
	if !w.open {
		if w.fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
			return true
		}
		w.open = true
	}
	if changed {
		const events = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_DELETE_SELF
		if _, err := unix.InotifyAddWatch(w.fd, dir, events); err != nil {
			w.close()
			return true
		}
	}
	var events [4096]byte
	for {
		if n, _ := unix.Read(w.fd, events[:]); n <= 0 {
			return changed
		}
		changed = true
	}
}

func (w *dirWatch) close() {
	if w.open {
		_ = unix.Close(w.fd)
		w.open = false
	}
}

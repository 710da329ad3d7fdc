//go:build unix

package event

import (
	"errors"

	"golang.org/x/sys/unix"
)

const canPoll = true

// readable reports whether a connection waits on a listening socket.
func readable(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

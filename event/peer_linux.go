package event

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// peerOf names the process at the other end of a Unix socket, which has no address.
func peerOf(conn net.Conn) net.Addr {
	addr := conn.RemoteAddr()
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return addr
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // without credentials the address stands
			if who, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", who.Pid))
				addr = &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("process %d (%s) of user %d", who.Pid, strings.TrimSpace(string(program)), who.Uid)}
			}
		})
	}
	return addr
}

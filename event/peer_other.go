//go:build !linux

package event

import "net"

func peerOf(conn net.Conn) net.Addr { return conn.RemoteAddr() }

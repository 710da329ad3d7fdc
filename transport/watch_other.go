//go:build !linux

package transport

import "net"

// Only Linux has a watch. Elsewhere each resting peer keeps a goroutine.
type watch struct{}

func newWatch() *watch { return nil }

func (*watch) arm(*Peer, *net.TCPConn) bool { return false }

func (*watch) forget(*Peer) {}

func (*watch) close() {}

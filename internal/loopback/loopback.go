// Package loopback tells the hosts whose traffic never leaves this machine.
package loopback

import (
	"net/netip"
	"strings"
)

// Is reports whether a host, given by name or by address, is this machine's loopback. It looks up nothing.
func Is(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

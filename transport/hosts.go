package transport

import (
	"net"
	"sync"

	"github.com/saltwire/saltwire/internal/recent"
)

// maxHosts is how many hosts a Hosts remembers at least.
const maxHosts = 1 << 17

// Hosts remembers where peers have proved themselves. A subscriber on zeromq or ws
// can prove nothing, so a publish server that shares a Hosts with its request
// server goes by the subscriber's address when it is short of room.
//
// The zero value is ready, and it is safe for concurrent use.
type Hosts struct {
	mu    sync.Mutex
	known recent.Map[string, struct{}]
}

func hostOf(addr net.Addr) string {
	host, _, _ := net.SplitHostPort(addr.String())
	return host
}

func (h *Hosts) add(addr net.Addr) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.known.Size = maxHosts
	h.known.Put(hostOf(addr), struct{}{})
}

func (h *Hosts) has(addr net.Addr) bool {
	if h == nil {
		return false
	}
	host := hostOf(addr)
	h.mu.Lock()
	defer h.mu.Unlock()
	_, known := h.known.Get(host)
	return known
}

package transport

import (
	"slices"
)

// Replies of these sizes, such as chunks of files, are worth a buffer that is used again.
const (
	minLent = 256 << 10
	maxLent = 1<<20 + 16<<10
)

// Lend returns an empty buffer with room for a reply of size bytes. If a handler
// returns it, the server uses it again after writing, so nothing else may keep it.
func (p *Peer) Lend(size int) []byte {
	if size < minLent || size > maxLent {
		return make([]byte, 0, size)
	}
	buffer := p.server.replies.Get()
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	p.lent = append(p.lent, buffer)
	return buffer[:0]
}

func (p *Peer) reclaim(reply []byte) {
	if cap(reply) != maxLent {
		return
	}
	buffer := (*[maxLent]byte)(reply[:maxLent])
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	if i := slices.Index(p.lent, buffer); i >= 0 {
		p.lent = slices.Delete(p.lent, i, i+1)
		p.server.replies.Put(buffer)
	}
}

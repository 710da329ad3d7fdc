// Package filecache keeps what was made from a file until the file changes.
package filecache

import (
	"io/fs"
	"sync"

	"github.com/saltwire/saltwire/internal/filestat"
)

// maxEntries bounds a cache whose files come and go.
const maxEntries = 1 << 18

// Cache holds one value for each file. The zero value is ready, and safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	mu    sync.Mutex
	stamp filestat.Stamp
	valid bool
	value V
}

// Get returns the value for the file that info describes. It calls load unless
// the file is as it was before, and only once for callers that come together.
func (c *Cache[K, V]) Get(key K, info fs.FileInfo, load func() (V, error)) (V, error) {
	stamp := filestat.StampOf(info)
	if !stamp.Settled() {
		return load()
	}
	e := c.entry(key)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.valid && e.stamp == stamp {
		return e.value, nil
	}
	value, err := load()
	e.stamp, e.valid, e.value = stamp, err == nil, value
	return value, err
}

func (c *Cache[K, V]) entry(key K) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		if c.entries == nil || len(c.entries) >= maxEntries {
			c.entries = map[K]*entry[V]{}
		}
		e = new(entry[V])
		c.entries[key] = e
	}
	return e
}

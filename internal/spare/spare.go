// Package spare keeps large buffers for their next use.
package spare

import (
	"sync"
	"sync/atomic"
)

// Pool is a sync.Pool that holds on to one value for good. In a small heap each new
// buffer starts a collection, which empties a sync.Pool, so that the next one is new too.
// The zero value is ready.
type Pool[T any] struct {
	kept atomic.Pointer[T]
	more sync.Pool
}

// Get returns a value that was put back, or else a zero one.
func (p *Pool[T]) Get() *T {
	if v := p.kept.Swap(nil); v != nil {
		return v
	}
	if v, ok := p.more.Get().(*T); ok {
		return v
	}
	return new(T)
}

// Put takes a value that the caller is done with.
func (p *Pool[T]) Put(v *T) {
	if !p.kept.CompareAndSwap(nil, v) {
		p.more.Put(v)
	}
}

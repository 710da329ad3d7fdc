// Package queue has a queue that is bounded in bytes.
package queue

import (
	"context"
	"slices"
	"sync"
)

// An Entry knows how many bytes it keeps alive. That must not change while it is queued.
type Entry interface{ Size() int }

// Queue is safe for concurrent use by any number of writers and one reader. The zero value is empty.
type Queue[T Entry] struct {
	mu      sync.Mutex
	entries []T
	bytes   int
	filled  chan struct{} // nil unless the reader waits
}

// Add reports whether there was room within a limit. An empty queue has room for anything.
func (q *Queue[T]) Add(entry T, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) > 0 && q.bytes+entry.Size() > limit {
		return false
	}
	if q.entries, q.bytes = append(q.entries, entry), q.bytes+entry.Size(); q.filled != nil {
		close(q.filled)
		q.filled = nil
	}
	return true
}

// Entries returns them, oldest first. The slice is valid until the next Remove.
func (q *Queue[T]) Entries() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.entries
}

// Await is Entries, but waits for one. It returns none only once ctx has ended.
func (q *Queue[T]) Await(ctx context.Context) []T {
	filled := make(chan struct{})
	q.mu.Lock()
	empty := len(q.entries) == 0
	if empty {
		q.filled = filled
	}
	if q.mu.Unlock(); empty {
		select {
		case <-filled:
		case <-ctx.Done():
		}
	}
	return q.Entries()
}

// Remove drops the entries from i up to j.
func (q *Queue[T]) Remove(i, j int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, entry := range q.entries[i:j] {
		q.bytes -= entry.Size()
	}
	if i > 0 {
		q.entries = slices.Delete(q.entries, i, j)
		return
	}
	clear(q.entries[:j])
	q.entries = q.entries[j:]
}

// Bytes is the sum of the entries' sizes.
func (q *Queue[T]) Bytes() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes
}

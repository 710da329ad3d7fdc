package syndic

import (
	"context"
	"sync"
)

// queue is bounded in bytes, and has one reader. Entries count until they are removed.
type queue[T interface{ size() int }] struct {
	filled chan struct{}

	mu      sync.Mutex
	entries []T
	total   int
}

func newQueue[T interface{ size() int }]() *queue[T] {
	return &queue[T]{filled: make(chan struct{}, 1)}
}

// add reports whether there was room. An empty queue has room for anything.
func (q *queue[T]) add(entry T, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) > 0 && q.total+entry.size() > limit {
		return false
	}
	q.entries, q.total = append(q.entries, entry), q.total+entry.size()
	select {
	case q.filled <- struct{}{}:
	default:
	}
	return true
}

// peek waits for entries. It returns none only once ctx has ended.
func (q *queue[T]) peek(ctx context.Context) []T {
	for {
		q.mu.Lock()
		entries := q.entries
		q.mu.Unlock()
		if len(entries) > 0 || ctx.Err() != nil {
			return entries
		}
		select {
		case <-q.filled:
		case <-ctx.Done():
		}
	}
}

// remove drops the first n entries.
func (q *queue[T]) remove(n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, entry := range q.entries[:n] {
		q.total -= entry.size()
	}
	clear(q.entries[:n])
	q.entries = q.entries[n:]
}

func (q *queue[T]) bytes() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.total
}

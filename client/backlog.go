package client

import (
	"sync"
	"time"
)

// backlog knows how far each syndic has come with the client's publishes. Salt's
// syndic takes them in order and slowly, so a burst can put it minutes behind.
// Probes would then only add to its queue, and time out in it.
type backlog struct {
	mu      sync.Mutex
	syndics map[string]progress
}

// progress says that a syndic was seen to pass on what was published at some time.
type progress struct{ seen, published time.Time }

func (b *backlog) note(syndic string, published time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.syndics == nil {
		b.syndics = map[string]progress{}
	}
	b.syndics[syndic] = progress{time.Now(), published}
}

// holds reports whether a syndic that has lately been at work has yet to reach a publish.
func (b *backlog) holds(published time.Time, lately time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.syndics {
		if p.published.Before(published) && time.Since(p.seen) < lately && p.seen.After(published) {
			return true
		}
	}
	return false
}

package guest

import (
	"context"
	"sync"
	"time"
)

// A Crew counts a role's goroutines. Unlike with a sync.WaitGroup, one can stop waiting for it.
type Crew struct {
	mu   sync.Mutex
	busy int
	idle Done // nil unless someone waits
}

func (c *Crew) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy += n; c.busy == 0 && c.idle != nil {
		close(c.idle)
		c.idle = nil
	}
}

// Go calls f on a goroutine that is counted.
func (c *Crew) Go(f func()) Done {
	done := make(Done)
	c.add(1)
	go func() {
		defer c.add(-1)
		defer close(done)
		f()
	}()
	return done
}

// Every calls f after a first pause and then after each interval, until ctx ends.
// It keeps no goroutine between the calls, which counts with thousands of minions.
func (c *Crew) Every(ctx context.Context, first, interval time.Duration, f func()) {
	c.add(1)
	armed := make(chan func() bool, 1)
	timer := time.AfterFunc(first, func() {
		defer c.add(-1)
		if (<-armed)(); ctx.Err() == nil {
			f()
			c.Every(ctx, interval, interval, f)
		}
	})
	armed <- context.AfterFunc(ctx, func() {
		if timer.Stop() {
			c.add(-1)
		}
	})
}

// Wait reports whether all have ended within some time. It is for one caller.
func (c *Crew) Wait(within time.Duration) bool {
	idle := make(Done)
	c.mu.Lock()
	c.idle = idle
	c.mu.Unlock()
	c.add(0)
	return idle.Within(within)
}

// Done is closed when some work has ended. It is nil if there is nothing to wait for.
type Done chan struct{}

// Within waits for some time at most, and reports whether the work has ended.
func (d Done) Within(patience time.Duration) bool {
	if d == nil {
		return true
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-d:
		return true
	case <-timer.C:
		return false
	}
}

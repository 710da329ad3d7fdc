package transport

import "sync"

// crew is the goroutines of one server or client. It empties their links' queues.
//
// A publish fills thousands of queues at once, and nearly every write ends without waiting.
// So a few goroutines take the links in turn. Since any write may block, another goroutine
// is always on its way while links are left.
type crew struct {
	sync.WaitGroup

	mu      sync.Mutex
	waiting []*link
	called  bool // a goroutine has been started, and has not yet taken a link
}

// flush has l's queue written. It never blocks.
func (c *crew) flush(l *link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, l)
	c.call()
}

func (c *crew) call() {
	if !c.called && len(c.waiting) > 0 {
		c.called = true
		c.Add(1)
		go c.work()
	}
}

func (c *crew) work() {
	defer c.Done()
	c.mu.Lock()
	for c.called = false; len(c.waiting) > 0; c.mu.Lock() {
		l := c.waiting[0]
		c.waiting[0], c.waiting = nil, c.waiting[1:]
		c.call()
		c.mu.Unlock()
		l.flush()
	}
	c.mu.Unlock()
}

package channel

import (
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/reply"
)

const (
	// intakeStall is how long no place may come free before returns stop waiting for one.
	intakeStall = 250 * time.Millisecond
	// intakePatience is about the longest that a return waits while places do come free.
	intakePatience = 3 * time.Second
)

// intake paces the handling of small returns, which a whole fleet sends at once. One that
// waits here has no goroutine, and so costs a quarter of the memory. The intake only saves
// memory: behind a slow store or hook the returns go on without a place, to the limits of those.
type intake struct {
	mu      sync.Mutex
	free    int
	waiting []waiter
	watched bool
	moved   bool // a place has come free since the watch last looked
	jammed  bool // none had, and none has since
}

type waiter struct {
	since time.Time
	start func(placed bool)
}

// pace calls handle, or returns a [reply.Later] that does.
func (in *intake) pace(handle func() ([]byte, error)) ([]byte, error) {
	in.mu.Lock()
	placed, now := in.take()
	if in.mu.Unlock(); now {
		return in.run(placed, handle)
	}
	return nil, in.later(handle)
}

func (in *intake) later(handle func() ([]byte, error)) *reply.Later {
	var placed bool
	return &reply.Later{
		Wait:   func(ready func()) { in.wait(func(got bool) { placed = got; ready() }) },
		Finish: func() ([]byte, error) { return in.run(placed, handle) },
	}
}

func (in *intake) run(placed bool, handle func() ([]byte, error)) ([]byte, error) {
	if placed {
		defer in.leave()
	}
	return handle()
}

// take needs in.mu.
func (in *intake) take() (placed, now bool) {
	if placed = in.free > 0; placed {
		in.free--
	}
	return placed, placed || in.jammed
}

func (in *intake) wait(start func(placed bool)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if placed, now := in.take(); now {
		start(placed)
		return
	}
	if in.waiting = append(in.waiting, waiter{time.Now(), start}); !in.watched {
		in.watched, in.moved = true, false
		time.AfterFunc(intakeStall, in.watch)
	}
}

func (in *intake) leave() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.moved, in.jammed = true, false; len(in.waiting) == 0 {
		in.free++
	} else {
		in.startFirst(true)
	}
}

// startFirst needs in.mu.
func (in *intake) startFirst(placed bool) {
	in.waiting[0].start(placed)
	in.waiting[0], in.waiting = waiter{}, in.waiting[1:]
}

func (in *intake) watch() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.jammed, in.moved = !in.moved, false
	for len(in.waiting) > 0 && (in.jammed || time.Since(in.waiting[0].since) >= intakePatience) {
		in.startFirst(false)
	}
	if in.watched = len(in.waiting) > 0; in.watched {
		time.AfterFunc(intakeStall, in.watch)
	}
}

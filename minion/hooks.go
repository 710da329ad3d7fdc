package minion

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// hookWait is how long the work that follows a hook waits for it.
	hookWait = time.Second
	// hookBytes bounds the calls that wait for one hook, each of which counts taskBytes more than its data.
	hookBytes = 32 << 20
	// manyHooks is how many calls of a hook run at once, where their order does not matter.
	manyHooks = 64
)

// A hook makes the calls of a user's function on goroutines of their own, in their order.
type hook struct {
	minion *Minion
	width  int // how many may run at once

	mu           sync.Mutex
	queue        []hookCall
	bytes, calls int
	started      time.Time // the latest call
	spare        []lease
}

type hookCall struct {
	name string
	size int
	f    func(context.Context)
	done told
}

// A lease is a context that serves one call after another, until one takes too long.
// It outlasts a call, since a hook may hand its work to a goroutine.
type lease struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// told is closed when a call has ended. It is nil if there is nothing to wait for.
type told chan struct{}

func (t told) wait() {
	if t != nil {
		awaitFor(t, hookWait)
	}
}

// post never blocks. The size is that of the data that f keeps alive.
func (h *hook) post(name string, size int, f func(context.Context)) told {
	call := hookCall{name, size + taskBytes, f, make(told)}
	h.mu.Lock()
	full := len(h.queue) > 0 && h.bytes+call.size > hookBytes
	if !full {
		h.queue, h.bytes = append(h.queue, call), h.bytes+call.size
		h.startNext()
	}
	stuck := len(h.queue) > 0 && time.Since(h.started) >= hookWait
	h.mu.Unlock()
	if full {
		h.minion.log.Error(name + " is so far behind that a call is left out")
	}
	if full || stuck {
		return nil
	}
	return call.done
}

// startNext needs h.mu.
func (h *hook) startNext() {
	if len(h.queue) == 0 || h.calls == h.width {
		return
	}
	call := h.queue[0]
	h.started = time.Now()
	h.queue[0], h.queue, h.bytes, h.calls = hookCall{}, h.queue[1:], h.bytes-call.size, h.calls+1
	var l lease
	if last := len(h.spare) - 1; last >= 0 {
		l, h.spare = h.spare[last], h.spare[:last]
	} else {
		l.ctx, l.cancel = context.WithCancelCause(h.minion.running)
	}
	h.minion.work.run(func() { h.run(call, l) })
}

func (h *hook) run(call hookCall, l lease) {
	log := h.minion.log
	late := time.AfterFunc(guestTime, func() {
		l.cancel(fmt.Errorf("%s took over %v: %w", call.name, guestTime, context.DeadlineExceeded))
		log.Warn(call.name+" has not returned", "after", guestTime)
	})
	defer func() {
		close(call.done)
		h.mu.Lock()
		defer h.mu.Unlock()
		if late.Stop() {
			h.spare = append(h.spare, l)
		}
		h.calls--
		h.startNext()
	}()
	defer contain(log, call.name)
	call.f(l.ctx)
}

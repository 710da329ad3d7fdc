package guest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/queue"
)

const (
	// hookWait is how long the work that follows a hook waits for it.
	hookWait = time.Second
	// Many is how many calls of a hook run at once, where their order does not matter.
	Many = 64
	// hookTime is how long a call may take.
	hookTime = time.Minute
	// hookBytes bounds the calls that wait for one hook, each of which counts callBytes more than its data.
	hookBytes, callBytes = 32 << 20, 512
)

// A Hook makes calls whose answer nobody needs, in their order, on goroutines of the host's crew.
type Hook struct {
	Host *Host
	// Width is how many may run at once.
	Width int

	mu      sync.Mutex
	queue   queue.Queue[hookCall]
	calls   int
	started time.Time // the latest call
	spare   []lease
}

type hookCall struct {
	name string
	size int
	f    func(context.Context)
	done Done
	// first, if set, holds the call back. That does not count against its time.
	first func()
}

// Posted is a call that a hook was given. The zero value is none, and needs no waiting.
type Posted struct {
	done Done
	at   time.Time
	// behind says that the hook was stuck on an earlier call.
	behind bool
}

// Await gives the call a second, unless its hook is too far behind for that to help.
func (p Posted) Await() {
	if !p.behind {
		p.done.Within(hookWait)
	}
}

func (c hookCall) Size() int { return c.size + callBytes }

// A lease is a context that serves one call after another, until one takes too long.
// It outlasts a call, since a hook may hand its work to a goroutine.
type lease struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Post never blocks. The size is that of the data that f keeps alive.
func (h *Hook) Post(name string, size int, f func(context.Context)) Posted {
	return h.post(hookCall{name: name, size: size, f: f})
}

// PostAfter is [Hook.Post] for a call that should follow one of another hook. It goes ahead all the
// same a minute after the earlier one was posted, or when patience ends.
func (h *Hook) PostAfter(patience context.Context, earlier Posted, name string, size int, f func(context.Context)) {
	call := hookCall{name: name, size: size, f: f}
	if earlier.done != nil {
		call.first = func() {
			select {
			case <-earlier.done:
			case <-patience.Done():
			case <-time.After(time.Until(earlier.at.Add(hookTime))):
			}
		}
	}
	h.post(call)
}

func (h *Hook) post(call hookCall) Posted {
	call.done = make(Done)
	h.mu.Lock()
	full := !h.queue.Add(call, hookBytes)
	h.startNext()
	now := time.Now()
	stuck := h.queue.Bytes() > 0 && now.Sub(h.started) >= hookWait
	h.mu.Unlock()
	if full {
		h.Host.Log.Error(call.name + " is so far behind that a call is left out")
		return Posted{}
	}
	return Posted{call.done, now, stuck}
}

// startNext needs h.mu.
func (h *Hook) startNext() {
	waiting := h.queue.Entries()
	if len(waiting) == 0 || h.calls == h.Width {
		return
	}
	call := waiting[0]
	h.queue.Remove(0, 1)
	h.started, h.calls = time.Now(), h.calls+1
	var l lease
	if last := len(h.spare) - 1; last >= 0 {
		l, h.spare = h.spare[last], h.spare[:last]
	} else {
		l.ctx, l.cancel = context.WithCancelCause(h.Host.Life)
	}
	h.Host.Crew.Go(func() { h.run(call, l) })
}

func (h *Hook) run(call hookCall, l lease) {
	if call.first != nil {
		call.first()
	}
	late := time.AfterFunc(hookTime, func() {
		l.cancel(fmt.Errorf("%s took over %v: %w", call.name, hookTime, context.DeadlineExceeded))
		h.Host.Log.Warn(call.name+" has not returned", "after", hookTime)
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
	_ = Try(h.Host.Log, call.name, func() error { call.f(l.ctx); return nil })
}

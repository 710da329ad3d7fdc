package guest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/queue"
)

const (
	// HookWait is how long the work that follows a hook waits for it.
	HookWait = time.Second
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
}

func (c hookCall) Size() int { return c.size + callBytes }

// A lease is a context that serves one call after another, until one takes too long.
// It outlasts a call, since a hook may hand its work to a goroutine.
type lease struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Post never blocks. The size is that of the data that f keeps alive. The result is nil if the hook is too far behind to wait for.
func (h *Hook) Post(name string, size int, f func(context.Context)) Done {
	call := hookCall{name, size, f, make(Done)}
	h.mu.Lock()
	full := !h.queue.Add(call, hookBytes)
	h.startNext()
	stuck := h.queue.Bytes() > 0 && time.Since(h.started) >= HookWait
	h.mu.Unlock()
	if full {
		h.Host.Log.Error(name + " is so far behind that a call is left out")
	}
	if full || stuck {
		return nil
	}
	return call.done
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

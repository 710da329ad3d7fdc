package salttest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
)

// Minion is a running minion that follows a script. For a function of your own, pass
// its embedded minion to [minion.Handle]. Its methods are safe for concurrent use.
type Minion struct {
	*minion.Minion
	// Stop ends the minion. Its key stays accepted.
	Stop func()

	mu      sync.Mutex
	replies map[string][]any
	delay   time.Duration
	thawed  chan struct{} // nil unless frozen
	calls   []job.Call
}

// Reply makes a function return these values in turn, whatever its arguments, and the
// last from then on. An error is a failure, and a [minion.Result] sets the return code.
// With no values the script for that function ends.
func (m *Minion) Reply(fun string, values ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replies[fun] = slices.Clone(values)
}

// Delay makes each function take this much longer, but for those of saltutil, so
// that the minion still says that it runs the job.
func (m *Minion) Delay(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.delay = d
}

// Freeze makes the minion silent: it stays connected, but starts no function until [Minion.Thaw].
func (m *Minion) Freeze() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.thawed == nil {
		m.thawed = make(chan struct{})
	}
}

// Thaw ends [Minion.Freeze]. The jobs that came meanwhile run, and return late.
func (m *Minion) Thaw() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.thawed != nil {
		close(m.thawed)
		m.thawed = nil
	}
}

// Calls returns the calls of a function that have reached the minion so far.
func (m *Minion) Calls(fun string) []job.Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.calls), func(call job.Call) bool { return call.Fun != fun })
}

// script puts the script inside the configuration's own middleware.
func (m *Minion) script(cfg *minion.Config) {
	m.replies = map[string][]any{}
	cfg.Middleware = append(slices.Clip(cfg.Middleware), func(next minion.Handler) minion.Handler {
		return func(ctx context.Context, call job.Call) (any, error) {
			if err := m.hold(ctx, call); err != nil {
				return nil, err
			}
			value, scripted := m.nextReply(call.Fun)
			if !scripted {
				return next(ctx, call)
			}
			err, _ := value.(error)
			return value, err
		}
	})
}

func (m *Minion) hold(ctx context.Context, call job.Call) error {
	m.mu.Lock()
	m.calls = append(m.calls, call)
	thawed, delay := m.thawed, m.delay
	m.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-ctx.Done():
		}
	}
	if delay > 0 && !strings.HasPrefix(call.Fun, "saltutil.") {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (m *Minion) nextReply(fun string) (value any, scripted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	values := m.replies[fun]
	if len(values) == 0 {
		return nil, false
	}
	if len(values) > 1 {
		m.replies[fun] = values[1:]
	}
	return values[0], true
}

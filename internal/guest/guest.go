// Package guest calls users' code, which may be slow, stuck or wrong, or may panic.
//
// Each kind of call has a [Lane] of its own, so one kind cannot use up the places of another.
package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
)

// ErrPanic is wrapped by the error of a call that panicked.
var ErrPanic = retry.Mark(errors.New("panic"), retry.Permanent)

// A Host is a role that has guests.
type Host struct {
	// Life ends with the role. Its cause is the error of the calls that come later.
	Life context.Context
	Log  *slog.Logger
	// Unavailable takes the place of [job.ErrUnavailable], which speaks of a master.
	Unavailable error
	// Crew has the goroutines of hooks, and any that the role adds.
	Crew Crew

	mu    sync.Mutex
	lanes []*Lane
}

// A Lane is the places for one kind of call.
type Lane struct {
	host   *Host
	name   string
	limit  time.Duration
	places gate.Gate
	moved  atomic.Int64 // when a call last began or ended, in Unix nanoseconds
}

// Lane returns a lane whose calls end after limit. The name stands in errors, as in "the job store".
func (h *Host) Lane(name string, places int, limit time.Duration) *Lane {
	l := &Lane{host: h, name: name, limit: limit, places: make(gate.Gate, places)}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lanes = append(h.lanes, l)
	return l
}

// Wait waits for the calls that are under way, after the role has ended. If ctx ends first, its error names them.
func (h *Host) Wait(ctx context.Context) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range h.lanes {
		for len(l.places) > 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		if n := len(l.places); n > 0 {
			err = errors.Join(err, fmt.Errorf("%d calls of %s have not returned, though their context has ended", n, l.name))
		}
	}
	return err
}

// Call waits for a place, and calls f with a context that also ends at the lane's limit
// and with the role. It returns when that context ends, even if f does not. Then f keeps
// its place, so a lane bounds the goroutines that a stuck guest can cost.
//
// A call that gets no place or no answer in time fails with [job.ErrUnavailable].
func Call[T any](ctx context.Context, l *Lane, f func(context.Context) (T, error)) (T, error) {
	return call(ctx, l, f, nil)
}

// call gives a value that comes too late to discard, if that is set.
func call[T any](ctx context.Context, l *Lane, f func(context.Context) (T, error), discard func(T) error) (value T, err error) {
	if err := l.enter(ctx); err != nil {
		return value, err
	}
	limited, cancel := l.bound(ctx)
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		r := result{err: fmt.Errorf("%w in %s: it ended its goroutine", ErrPanic, l.name)}
		defer func() { l.leave(); done <- r }()
		r.value, r.err = Contain(limited, l.host.Log, l.name, f)
	}()
	defer cancel()
	select {
	case r := <-done:
		if r.err == nil || limited.Err() == nil {
			return r.value, r.err
		}
	case <-limited.Done():
		if discard != nil {
			go func() {
				if late := <-done; late.err == nil {
					_ = Try(l.host.Log, l.name, func() error { return discard(late.value) })
				}
			}()
		}
	}
	return value, l.ended(ctx)
}

// Here is [Call] on the caller's goroutine, for this module's own code on a busy path. The caller waits for f however long that takes.
func Here[T any](ctx context.Context, l *Lane, f func(context.Context) (T, error)) (value T, err error) {
	if err := l.enter(ctx); err != nil {
		return value, err
	}
	defer l.leave()
	return Contain(ctx, l.host.Log, l.name, f)
}

// Do is [Call] for a function without a result.
func Do(ctx context.Context, l *Lane, f func(context.Context) error) error {
	_, err := Call(ctx, l, func(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) })
	return err
}

// Go calls f beside its caller if a place is free at once, and otherwise fails with
// [job.ErrOverloaded]. The context keeps the values of ctx but not its end. The channel closes when f has returned.
func Go(ctx context.Context, l *Lane, f func(context.Context)) (Done, error) {
	if l.host.Life.Err() != nil {
		return nil, context.Cause(l.host.Life)
	} else if !l.places.TryEnter() {
		return nil, fmt.Errorf("%w: %d calls of %s are under way", job.ErrOverloaded, cap(l.places), l.name)
	}
	ctx, cancel := l.bound(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer func() { cancel(); l.leave(); close(done) }()
		_, _ = Contain(ctx, l.host.Log, l.name, func(ctx context.Context) (struct{}, error) { f(ctx); return struct{}{}, nil })
	}()
	return done, nil
}

// Contain calls f here, and turns its panic into a log record and an error.
func Contain[T any](ctx context.Context, log *slog.Logger, name string, f func(context.Context) (T, error)) (value T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.ErrorContext(ctx, "panic", "in", name, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = fmt.Errorf("%w: %v", ErrPanic, cause)
		}
	}()
	return f(ctx)
}

func (l *Lane) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(ctx, l.limit)
	stop := context.AfterFunc(l.host.Life, cancel)
	return ctx, func() { stop(); cancel() }
}

func (l *Lane) enter(ctx context.Context) error {
	if ctx.Err() != nil || l.host.Life.Err() != nil {
		return l.ended(ctx)
	}
	if !l.places.TryEnter() {
		if time.Since(time.Unix(0, l.moved.Load())) > l.limit { // all have outlasted their contexts
			return fmt.Errorf("%w: %s is stuck", cmp.Or(l.host.Unavailable, job.ErrUnavailable), l.name)
		}
		waiting, cancel := l.bound(ctx)
		defer cancel()
		if l.places.Enter(waiting) != nil {
			return l.ended(ctx)
		}
	}
	l.moved.Store(time.Now().UnixNano())
	return nil
}

func (l *Lane) leave() {
	l.moved.Store(time.Now().UnixNano())
	l.places.Leave()
}

// ended says why a call's context has ended.
func (l *Lane) ended(ctx context.Context) error {
	switch {
	case l.host.Life.Err() != nil:
		return context.Cause(l.host.Life)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%w: %s gave no answer within %v", cmp.Or(l.host.Unavailable, job.ErrUnavailable), l.name, l.limit)
}
